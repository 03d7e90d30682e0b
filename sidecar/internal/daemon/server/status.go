package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"go.uber.org/zap"
	"golang.org/x/net/netutil"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
	"github.com/stepwatt/stepwatt/sidecar/internal/daemon/metrics"
)

// Node is what the status socket shows and controls.
type Node interface {
	Status(api.Viewer) api.Status
	Records(viewer api.Viewer, name api.JobName, live bool, take func(api.Usage)) error
	Governor(api.Viewer) (state api.Governor, changed <-chan struct{})
	LastGovernor(api.Viewer) (state api.Governor, changed <-chan struct{})
	Try(uid uint32, claim string) ([]api.Trial, error)
	Pause() error
	Resume()
}

// ServeStatus serves HTTP until the context ends. adminGroup gives the ID of the group that may see every job, or -1.
func ServeStatus(
	ctx context.Context, listener *net.UnixListener, node Node, profiler Profiler, adminGroup func() int,
	log *zap.Logger,
) error {
	users := &userListener{UnixListener: listener, users: map[uint32]*user{}}
	identify := func(conn net.Conn) caller { return conn.(*userConn).caller(adminGroup()) }
	return serveHTTP(ctx, users, routes(node, profiler), log, identify)
}

// ServeMetrics serves /metrics alone, to whoever can reach the listener, as if they were this viewer.
func ServeMetrics(ctx context.Context, listener net.Listener, node Node, viewer api.Viewer, log *zap.Logger) error {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", scrape(node))
	everyone := caller{Viewer: viewer, user: newUser()}
	limited := netutil.LimitListener(listener, maxConnsPerUser)
	return serveHTTP(ctx, limited, mux, log, func(net.Conn) caller { return everyone })
}

// serveHTTP serves until the context ends. It calls identify once for each connection.
func serveHTTP(
	ctx context.Context, listener net.Listener, handler http.Handler, log *zap.Logger, identify func(net.Conn) caller,
) error {
	const requestLimit = (longestPoll + 10) * time.Second
	server := &http.Server{
		Handler:           limitPerUser(handler),
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       requestLimit,
		WriteTimeout:      requestLimit,
		IdleTimeout:       30 * time.Second,
		MaxHeaderBytes:    4 << 10, // net/http allows 4 KiB more
		ErrorLog:          zap.NewStdLog(log),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, callerKey{}, identify(conn))
		},
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func scrape(node Node) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		governor, _ := node.LastGovernor(viewerOf(r))
		metrics.Serve(w, r, node.Status(viewerOf(r)), governor)
	}
}

func routes(node Node, profiler Profiler) http.Handler {
	mux := http.NewServeMux()
	traceRoutes(mux, profiler)
	marker, takesMarks := node.(Marker)
	if takesMarks {
		markRoutes(mux, marker)
	}
	mux.HandleFunc("GET /v1/status", func(w http.ResponseWriter, r *http.Request) {
		respond(w, http.StatusOK, node.Status(viewerOf(r)))
	})
	mux.HandleFunc("GET "+jobsRoute+"{id}", func(w http.ResponseWriter, r *http.Request) { listRecords(w, r, node) })
	steps, findsSteps := node.(StepFinder)
	if findsSteps {
		mux.HandleFunc("GET "+jobsRoute+"{id}/steps", func(w http.ResponseWriter, r *http.Request) {
			listSteps(w, r, steps)
		})
	}
	limiter, hasLimits := node.(Limiter)
	if hasLimits {
		powerRoutes(mux, limiter)
	}
	mux.HandleFunc("GET /v1/governor", func(w http.ResponseWriter, r *http.Request) { pollGovernor(w, r, node) })
	mux.HandleFunc("GET /v1/governor/try", func(w http.ResponseWriter, r *http.Request) {
		trials, err := node.Try(viewerOf(r).UID, r.FormValue("claim"))
		if err != nil {
			respond(w, http.StatusBadRequest, api.Error{Error: err.Error()})
			return
		}
		respond(w, http.StatusOK, trials)
	})
	mux.Handle("GET /metrics", scrape(node))
	resume := func() error {
		node.Resume()
		return nil
	}
	mux.Handle("POST /v1/pause", rootOnly(node, node.Pause))
	mux.Handle("POST /v1/resume", rootOnly(node, resume))
	return mux
}

const longestPoll = 60 // seconds

// pollGovernor answers once the generation differs from ?generation, or after ?wait seconds.
func pollGovernor(w http.ResponseWriter, r *http.Request, node Node) {
	state, changed := node.Governor(viewerOf(r))
	if r.FormValue("generation") != "" {
		seen, seenErr := strconv.ParseUint(r.FormValue("generation"), 10, 64)
		seconds, waitErr := strconv.ParseUint(cmp.Or(r.FormValue("wait"), "30"), 10, 64)
		if seenErr != nil || waitErr != nil || seconds > longestPoll {
			reason := fmt.Sprintf("generation is a whole number, and wait one of seconds up to %d", longestPoll)
			respond(w, http.StatusBadRequest, api.Error{Error: reason})
			return
		}
		if seen == state.Generation {
			outOfTurn(w, func() {
				select {
				case <-changed:
				case <-time.After(time.Duration(seconds) * time.Second):
				case <-r.Context().Done():
				}
			})
			state, _ = node.Governor(viewerOf(r))
		}
	}
	respond(w, http.StatusOK, state)
}

// rootOnly lets root act, and answers with the status that results. Being in the admin group is not enough.
func rootOnly(node Node, act func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if viewerOf(r).UID != 0 {
			respond(w, http.StatusForbidden, api.Error{Error: "only root may do that"})
			return
		}
		if err := act(); err != nil {
			respond(w, http.StatusConflict, api.Error{Error: err.Error()})
			return
		}
		respond(w, http.StatusOK, node.Status(api.Root))
	}
}

func respond(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = term.JSON(w, body) // fails only if the client has gone
}
