package server

import (
	"encoding/json"
	"net/http"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// Limiter shows the GPUs' power limits, and sets the node's budget.
type Limiter interface {
	Limits() api.Power
	SetBudget(api.BudgetRequest) (api.Power, error)
}

func powerRoutes(mux *http.ServeMux, node Limiter) {
	setBudget := func(r *http.Request) (any, error) {
		if viewerOf(r).UID != 0 { // being in the admin group is not enough
			return nil, api.Refusal{Status: http.StatusForbidden, Reason: "only root may set the node's budget"}
		}
		var request api.BudgetRequest
		if err := decodeBody(r, &request); err != nil {
			return nil, err
		}
		if err := request.Check(); err != nil {
			return nil, api.Refusal{Status: http.StatusBadRequest, Reason: err.Error()}
		}
		limits, err := node.SetBudget(request)
		if err != nil {
			return nil, api.Refusal{Status: http.StatusConflict, Reason: err.Error()}
		}
		return limits, nil
	}
	mux.Handle("GET /v1/power", jsonHandler(func(*http.Request) (any, error) { return node.Limits(), nil }))
	mux.Handle("POST /v1/power/limit", http.MaxBytesHandler(jsonHandler(setBudget), maxBodyBytes))
}

// decodeBody refuses any field that the request does not have.
func decodeBody(r *http.Request, request any) error {
	body := json.NewDecoder(r.Body)
	body.DisallowUnknownFields()
	if err := body.Decode(request); err != nil {
		reason := "the request must be JSON of up to 16 KiB: " + err.Error()
		return api.Refusal{Status: http.StatusBadRequest, Reason: reason}
	}
	return nil
}
