package server

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// What one user may ask of the status socket, so that they cannot take the descriptors, the CPU or the
// node's lock from plugins.
const (
	maxConnsPerUser = 32
	// Up to maxOpenConns, a user's further connections are told why they are refused. Beyond it they are closed.
	maxOpenConns = 4 * maxConnsPerUser
	// A user's requests are served one at a time. Each takes a token, and one more for each tokenTime that it lasts.
	tokensPerSecond = 50
	tokensAtOnce    = 200
	tokenTime       = time.Millisecond
	// heldBytes of a list are gathered before any is sent.
	heldBytes = 64 << 10
	// slowClient is how long a list may wait for its client, in all, before the user's next list starts beside it.
	slowClient = 20 * time.Millisecond
	// refusalDelay slows down a client that asks again at once.
	refusalDelay = 250 * time.Millisecond
)

// limitPerUser refuses requests beyond a user's limits. Root's requests take no tokens and wait for no turn.
// Marks have limits of their own.
func limitPerUser(handler http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := callerOf(r)
		if c.excess {
			refuseTooMany(w, fmt.Sprintf("you have %d connections to the sidecar already: close some", maxConnsPerUser))
			return
		}
		if c.UID == 0 || isForMarks(r) {
			handler.ServeHTTP(w, r)
			return
		}
		// The body is read before the turn and the answer is sent after it, so that a slow client holds no turn.
		body, _ := io.ReadAll(io.LimitReader(r.Body, maxBodyBytes+1))
		r.Body = io.NopCloser(bytes.NewReader(body))
		t := &turn{ResponseWriter: w, user: c.user, list: strings.HasPrefix(r.URL.Path, jobsRoute)}
		served := t.serve(handler, r)
		if !served {
			refuseTooMany(w, "you have asked the sidecar too much in the last seconds: wait a moment")
			return
		}
		_, _ = t.held.WriteTo(w)
	}
}

func refuseTooMany(w http.ResponseWriter, reason string) {
	time.Sleep(refusalDelay)
	w.Header().Set("Connection", "close")
	w.Header().Set("Retry-After", "1")
	respond(w, http.StatusTooManyRequests, api.Error{Error: reason})
}

// turn is one request of a user's, whose requests are served one at a time. It gathers the answer in memory.
type turn struct {
	http.ResponseWriter
	user      *user
	list      bool         // the answer lists a job's records, which may be too many to gather
	admitNext func()       // lets the user's next list start; it may be called again
	held      bytes.Buffer // written by the handler, but not sent yet
	began     time.Time
	waited    time.Duration // the time spent in outOfTurn, which costs no tokens
	paid      int           // the tokens taken so far, not counting the first
}

// serve waits for the turn and runs the handler. It returns false, having done nothing, if the user has no token.
func (t *turn) serve(handler http.Handler, r *http.Request) (served bool) {
	if t.list {
		t.user.listing.Lock()
		t.admitNext = sync.OnceFunc(t.user.listing.Unlock)
		defer t.admitNext()
	}
	t.user.serving.Lock()
	defer t.user.serving.Unlock()
	gotToken := t.user.tokens.Allow()
	if !gotToken {
		return false
	}
	t.began = time.Now()
	defer t.pay()
	handler.ServeHTTP(t, r)
	return true
}

// pay takes the tokens for the time so far. If the user has too few, their later requests are refused for a while.
func (t *turn) pay() {
	worked := time.Since(t.began) - t.waited
	due := min(tokensAtOnce, int(worked/tokenTime))
	if due > t.paid {
		t.user.tokens.ReserveN(time.Now(), due-t.paid)
		t.paid = due
	}
}

// Write gathers the answer. Only a list is sent before it is complete, whenever more than heldBytes are gathered.
func (t *turn) Write(p []byte) (n int, err error) {
	t.held.Write(p)
	if !t.list || t.held.Len() <= heldBytes {
		return len(p), nil
	}
	t.pay()
	if t.paid == tokensAtOnce {
		t.admitNext()
	}
	slowTimer := time.AfterFunc(slowClient-t.waited, t.admitNext)
	defer slowTimer.Stop()
	outOfTurn(t, func() { _, err = t.held.WriteTo(t.ResponseWriter) })
	return len(p), err
}

// outOfTurn lets a request wait for something without holding up its user's other requests, or paying for the time.
func outOfTurn(w http.ResponseWriter, wait func()) {
	t, limited := w.(*turn)
	if limited {
		t.user.serving.Unlock()
		defer func(began time.Time) {
			t.user.serving.Lock()
			t.waited += time.Since(began)
		}(time.Now())
	}
	wait()
}
