package server

import (
	"net"
	"sync"
)

// maxConnsPerUser keeps one user from taking the descriptors that plugins need.
const maxConnsPerUser = 32

// userListener learns whose each connection is, and hangs up on a user who has too many.
type userListener struct {
	*net.UnixListener
	mu   sync.Mutex
	open map[uint32]int
}

type userConn struct {
	net.Conn
	uid     uint32
	groups  []int
	release func()
}

func (l *userListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptUnix()
		if err != nil {
			return nil, err
		}
		if cred, err := peer(conn); err == nil && l.count(cred.Uid, +1) {
			return &userConn{conn, cred.Uid, append(peerGroups(conn), int(cred.Gid)), sync.OnceFunc(func() { l.count(cred.Uid, -1) })}, nil
		}
		_ = conn.Close()
	}
}

func (l *userListener) count(uid uint32, change int) (allowed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open[uid]+change > maxConnsPerUser {
		return false
	}
	l.open[uid] += change
	return true
}

func (c *userConn) Close() error {
	c.release()
	return c.Conn.Close()
}
