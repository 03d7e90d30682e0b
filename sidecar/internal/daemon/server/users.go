package server

import (
	"net"
	"net/http"
	"slices"
	"sync"

	"golang.org/x/time/rate"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// userListener learns which user opened each connection, and counts each user's connections.
type userListener struct {
	*net.UnixListener
	mu    sync.Mutex
	users map[uint32]*user
}

// user is what all of one user's connections share.
type user struct {
	conns   int        // includes those that are being refused; the listener's lock guards it
	serving sync.Mutex // held by the request whose turn it is
	// listing is held by a request for a list, and is taken before serving. A list releases serving while it is being
	// sent, so this makes the user's next list wait until this one's tokens are taken or its client proves slow.
	listing sync.Mutex
	tokens  *rate.Limiter

	marking    sync.Mutex // held by the request about marks whose turn it is
	markTokens *rate.Limiter
}

// userConn is a connection to the status socket, with what the kernel says of the process that opened it.
type userConn struct {
	net.Conn
	*user
	uid     uint32
	pid     int
	groups  []int  // the primary group and the supplementary ones
	excess  bool   // the user had maxConnsPerUser connections already
	release func() // takes it out of the user's count; it may be called again
}

func (l *userListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptUnix()
		if err != nil {
			return nil, err
		}
		cred, err := peer(conn)
		if err != nil {
			_ = conn.Close()
			continue
		}
		u, conns := l.count(cred.Uid, +1)
		c := &userConn{
			Conn:    conn,
			user:    u,
			uid:     cred.Uid,
			pid:     int(cred.Pid),
			groups:  append(peerGroups(conn), int(cred.Gid)),
			excess:  conns > maxConnsPerUser,
			release: sync.OnceFunc(func() { l.count(cred.Uid, -1) }),
		}
		if conns <= maxOpenConns {
			return c, nil
		}
		_ = c.Close()
	}
}

// count changes a user's number of connections, and returns the user and the new number.
func (l *userListener) count(uid uint32, change int) (*user, int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.users[uid] == nil {
		l.users[uid] = newUser()
	}
	l.users[uid].conns += change
	return l.users[uid], l.users[uid].conns
}

func newUser() *user {
	return &user{
		tokens:     rate.NewLimiter(tokensPerSecond, tokensAtOnce),
		markTokens: rate.NewLimiter(marksPerSecond, marksAtOnce),
	}
}

func (c *userConn) Close() error {
	c.release()
	return c.Conn.Close()
}

// caller says who is asking. Root and the members of the admin group may see every job.
func (c *userConn) caller(adminGroup int) caller {
	admin := c.uid == 0 || slices.Contains(c.groups, adminGroup)
	return caller{Viewer: api.Viewer{UID: c.uid, Admin: admin}, user: c.user, pid: c.pid, excess: c.excess}
}

// caller is who sent a request.
type caller struct {
	api.Viewer
	*user
	pid    int // of the process that connected
	excess bool
}

type callerKey struct{}

func callerOf(r *http.Request) caller { return r.Context().Value(callerKey{}).(caller) }

func viewerOf(r *http.Request) api.Viewer { return callerOf(r).Viewer }
