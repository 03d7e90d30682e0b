package server

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/stepwatt/stepwatt/sidecar/wire"
)

const (
	writeLimit  = 5 * time.Second
	acceptPause = 100 * time.Millisecond // after running out of descriptors or memory
)

// PluginHandler answers a request from the process with this id. It may later call push, once, which
// does not block.
type PluginHandler func(pid int, request wire.Request, push func(wire.Reply)) wire.Reply

// ServePlugins answers plugins until the context ends. Requests in progress are answered first.
func ServePlugins(ctx context.Context, listener *net.UnixListener, handle PluginHandler, log *zap.Logger) {
	var sessions sync.WaitGroup
	defer sessions.Wait()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for {
		conn, err := listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			log.Error("accepting a plugin", zap.Error(err))
			time.Sleep(acceptPause)
			continue
		}
		sessions.Go(func() { servePlugin(ctx, conn, handle, log) })
	}
}

func servePlugin(ctx context.Context, conn *net.UnixConn, handle PluginHandler, log *zap.Logger) {
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.SetReadDeadline(time.Now()) })()
	cred, err := peer(conn)
	if err != nil {
		log.Error("identifying a plugin", zap.Error(err))
		return
	}

	var writing sync.Mutex
	send := func(reply wire.Reply) error {
		writing.Lock()
		defer writing.Unlock()
		_ = conn.SetWriteDeadline(time.Now().Add(writeLimit))
		return wire.Write(conn, reply)
	}
	push := func(reply wire.Reply) { go func() { _ = send(reply) }() }

	var refusal string // the last one logged
	for reader := wire.NewReader(conn); ; {
		var request wire.Request
		if err := reader.Read(&request); err != nil {
			if errors.Is(err, wire.ErrMalformed) {
				log.Warn("hanging up on a plugin", zap.Int32("pid", cred.Pid), zap.Error(err))
			}
			return
		}
		reply := handle(int(cred.Pid), request, push)
		if reply.Error != "" && reply.Error != refusal {
			refusal = reply.Error
			log.Warn("refused a plugin's request", zap.Int32("pid", cred.Pid), zap.String("cause", refusal))
		}
		if send(reply) != nil {
			return
		}
	}
}
