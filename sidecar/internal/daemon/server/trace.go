package server

import (
	"errors"
	"net/http"
	"strconv"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// Profiler takes requests for traces.
type Profiler interface {
	Processes(api.Viewer) ([]api.Process, error)
	Request(api.Viewer, api.TraceRequest) (api.Trace, error)
	Trace(viewer api.Viewer, id string, end bool, written ...int) (api.Trace, error)
}

const maxBodyBytes = 16 << 10

func traceRoutes(mux *http.ServeMux, profiler Profiler) {
	listProcesses := func(r *http.Request) (any, error) { return profiler.Processes(viewerOf(r)) }
	showTrace := func(r *http.Request) (any, error) { return profiler.Trace(viewerOf(r), r.PathValue("id"), false) }
	endTrace := func(r *http.Request) (any, error) {
		var written []int
		for _, text := range r.URL.Query()["written"] {
			pid, _ := strconv.Atoi(text) // what is not a number gives 0, which matches no process
			written = append(written, pid)
		}
		return profiler.Trace(viewerOf(r), r.PathValue("id"), true, written...)
	}
	startTrace := func(r *http.Request) (any, error) {
		var request api.TraceRequest
		if err := decodeBody(r, &request); err != nil {
			return nil, err
		}
		return profiler.Request(viewerOf(r), request)
	}
	mux.Handle("GET /v1/processes", jsonHandler(listProcesses))
	mux.Handle("GET /v1/traces/{id}", jsonHandler(showTrace))
	mux.Handle("DELETE /v1/traces/{id}", jsonHandler(endTrace))
	mux.Handle("POST /v1/traces", http.MaxBytesHandler(jsonHandler(startTrace), maxBodyBytes))
}

// jsonHandler sends what the function returns. An api.Refusal chooses its own status, and any other error gives 503.
func jsonHandler(answer func(*http.Request) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := answer(r)
		refusal, refused := errors.AsType[api.Refusal](err)
		switch {
		case refused:
			respond(w, refusal.Status, api.Error{Error: refusal.Reason})
		case err != nil:
			respond(w, http.StatusServiceUnavailable, api.Error{Error: err.Error()})
		default:
			respond(w, http.StatusOK, body)
		}
	}
}
