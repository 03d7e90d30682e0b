package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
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
	Governor(uid uint32) (state api.Governor, changed <-chan struct{})
	Try(uid uint32, claim string) ([]api.Trial, error)
	Pause() error
	Resume()
}

type uidKey struct{}

func uidOf(r *http.Request) uint32 { return r.Context().Value(uidKey{}).(uint32) }

// ServeStatus serves HTTP until the context ends.
func ServeStatus(ctx context.Context, listener *net.UnixListener, node Node, log *zap.Logger) error {
	server := &http.Server{
		Handler:           routes(node),
		ReadHeaderTimeout: 5 * time.Second, WriteTimeout: (longestPoll + 10) * time.Second, IdleTimeout: 30 * time.Second, MaxHeaderBytes: 8 << 10,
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
	mux.HandleFunc("GET /v1/governor", func(w http.ResponseWriter, r *http.Request) { pollGovernor(w, r, node) })
	mux.HandleFunc("GET /v1/governor/try", func(w http.ResponseWriter, r *http.Request) {
		if trials, err := node.Try(uidOf(r), r.FormValue("claim")); err != nil {
			respond(w, http.StatusBadRequest, api.Error{Error: err.Error()})
		} else {
			respond(w, http.StatusOK, trials)
		}
	})
	mux.Handle("POST /v1/pause", command(node, node.Pause))
	mux.Handle("POST /v1/resume", command(node, func() error { node.Resume(); return nil }))
	return mux
}

const longestPoll = 60 // seconds

// pollGovernor answers once the generation differs from ?generation, or after ?wait seconds.
func pollGovernor(w http.ResponseWriter, r *http.Request, node Node) {
	state, changed := node.Governor(uidOf(r))
	if r.FormValue("generation") != "" {
		seen, seenErr := strconv.ParseUint(r.FormValue("generation"), 10, 64)
		seconds, waitErr := strconv.ParseUint(cmp.Or(r.FormValue("wait"), "30"), 10, 64)
		if seenErr != nil || waitErr != nil || seconds > longestPoll {
			respond(w, http.StatusBadRequest, api.Error{Error: fmt.Sprintf("generation is a whole number, and wait one of seconds up to %d", longestPoll)})
			return
		}
		if seen == state.Generation {
			select {
			case <-changed:
			case <-time.After(time.Duration(seconds) * time.Second):
			case <-r.Context().Done():
			}
			state, _ = node.Governor(uidOf(r))
		}
	}
	respond(w, http.StatusOK, state)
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
