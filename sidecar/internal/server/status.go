package server

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// Node is what the status socket shows and controls.
type Node interface {
	Status(uid uint32) api.Status
	Records(uid, job uint32) ([]api.Usage, error)
	Pause() error
	Resume()
}

type uidKey struct{}

func uidOf(r *http.Request) uint32 { return r.Context().Value(uidKey{}).(uint32) }

// ServeStatus serves HTTP until the context ends.
func ServeStatus(ctx context.Context, listener *net.UnixListener, node Node, log *zap.Logger) error {
	server := &http.Server{
		Handler:     routes(node),
		ReadTimeout: 5 * time.Second, WriteTimeout: 20 * time.Second, IdleTimeout: 30 * time.Second, MaxHeaderBytes: 8 << 10,
		ErrorLog: zap.NewStdLog(log),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, uidKey{}, conn.(*userConn).uid)
		},
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(&userListener{UnixListener: listener, open: map[uint32]int{}}); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func routes(node Node) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v1/status", func(w http.ResponseWriter, r *http.Request) {
		respond(w, http.StatusOK, node.Status(uidOf(r)))
	})
	mux.HandleFunc("GET /v1/jobs/{id}", func(w http.ResponseWriter, r *http.Request) {
		job, err := strconv.ParseUint(r.PathValue("id"), 10, 32)
		if err != nil {
			respond(w, http.StatusBadRequest, api.Error{Error: "a job id is a number, as in sacct's JobIDRaw"})
		} else if records, err := node.Records(uidOf(r), uint32(job)); err != nil {
			respond(w, http.StatusServiceUnavailable, api.Error{Error: err.Error()})
		} else {
			respond(w, http.StatusOK, records)
		}
	})
	mux.Handle("POST /v1/pause", command(node, node.Pause))
	mux.Handle("POST /v1/resume", command(node, func() error { node.Resume(); return nil }))
	return mux
}

// command lets root act, and answers with the status that results.
func command(node Node, act func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if uidOf(r) != 0 {
			respond(w, http.StatusForbidden, api.Error{Error: "only root may do that"})
		} else if err := act(); err != nil {
			respond(w, http.StatusConflict, api.Error{Error: err.Error()})
		} else {
			respond(w, http.StatusOK, node.Status(0))
		}
	}
}

func respond(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has gone
}
