package server

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// A user's marks have a budget of their own, so that a job that marks too much does not shut its owner out of the
// other routes. Each mark takes a token. Each request takes some too, and one for each markTokenTime that it lasts.
const (
	marksRoute        = "/v1/marks"
	marksPerSecond    = 5000
	marksAtOnce       = 10000
	markRequestTokens = 10
	markTokenTime     = 40 * time.Microsecond
	mostTimeTokens    = 500 // so that a stall of the machine does not use up the budget
)

// Marker takes the marks of phases. The kernel says which user and which process they come from.
type Marker interface {
	MarkPhases(uid uint32, pid int, marks []api.PhaseMark) (api.MarksTaken, error)
	Marked(uid uint32, pid int, id string) (result api.Marked, found bool, err error)
}

// ServeMarks serves the routes of marks alone, until the context ends.
func ServeMarks(ctx context.Context, listener *net.UnixListener, marker Marker) error {
	mux := http.NewServeMux()
	markRoutes(mux, marker)
	users := &userListener{UnixListener: listener, users: map[uint32]*user{}}
	identify := func(conn net.Conn) caller { return conn.(*userConn).caller(-1) }
	return serveHTTP(ctx, users, mux, zap.NewNop(), identify)
}

func isForMarks(r *http.Request) bool {
	posts := r.Method == http.MethodPost && r.URL.Path == marksRoute
	id, asks := strings.CutPrefix(r.URL.Path, marksRoute+"/")
	return posts || (asks && r.Method == http.MethodGet && id != "" && !strings.Contains(id, "/"))
}

func markRoutes(mux *http.ServeMux, marker Marker) {
	mux.Handle("POST "+marksRoute, limitMarks(func(r *http.Request, body []byte) (any, error) {
		if len(body) > maxBodyBytes {
			return nil, api.Refusal{Status: http.StatusBadRequest, Reason: "a request of marks has at most 16 KiB"}
		}
		marks, err := api.ParseMarks(body)
		if err != nil {
			return nil, api.Refusal{Status: http.StatusBadRequest, Reason: err.Error()}
		}
		c := callerOf(r)
		c.markTokens.ReserveN(time.Now(), len(marks))
		return marker.MarkPhases(c.UID, c.pid, marks)
	}))
	mux.Handle("GET "+marksRoute+"/{id}", limitMarks(func(r *http.Request, _ []byte) (any, error) {
		c := callerOf(r)
		result, found, err := marker.Marked(c.UID, c.pid, r.PathValue("id"))
		if err == nil && !found {
			err = api.Refusal{Status: http.StatusNotFound, Reason: "this process has no recent phase with that id"}
		}
		return result, err
	}))
}

// limitMarks serves a user's requests one at a time, and root's too, as far as the budget goes. The body is read and
// the answer is sent out of turn.
func limitMarks(answer func(r *http.Request, body []byte) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(io.LimitReader(r.Body, maxBodyBytes+1)) // what is cut short is no JSON
		var result any
		var err error
		served := callerOf(r).withMarkTokens(func() { result, err = answer(r, body) })
		if !served {
			refuseTooMany(w, "your jobs on this node have marked too often in the last seconds")
			return
		}
		jsonHandler(func(*http.Request) (any, error) { return result, err })(w, r)
	}
}

// withMarkTokens returns false, having done nothing, if the user has too few.
func (u *user) withMarkTokens(work func()) bool {
	u.marking.Lock()
	defer u.marking.Unlock()
	began := time.Now()
	if !u.markTokens.AllowN(began, markRequestTokens) {
		return false
	}
	work()
	u.markTokens.ReserveN(time.Now(), min(mostTimeTokens, int(time.Since(began)/markTokenTime)))
	return true
}
