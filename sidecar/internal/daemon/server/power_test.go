package server

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// budgets counts the requests that reach the node.
type budgets struct{ set int }

func (*budgets) Limits() api.Power { return api.Power{} }

func (b *budgets) SetBudget(api.BudgetRequest) (api.Power, error) {
	b.set++
	return api.Power{}, nil
}

func TestOnlyRootsClearRequestSetsABudget(t *testing.T) {
	for _, c := range []struct {
		viewer api.Viewer
		body   string
		want   int
	}{
		{api.Root, `{"watts": 1000}`, http.StatusOK},
		{api.Root, `{"percent": 80, "until": "2100-01-01T00:00:00Z", "dry_run": true}`, http.StatusOK},
		{api.Root, `{"off": true}`, http.StatusOK},
		{api.Root, `{}`, http.StatusBadRequest},
		{api.Root, `{"watts": 1000, "dryrun": true}`, http.StatusBadRequest},
		{api.Root, `{"watts": 1000, "percent": 80}`, http.StatusBadRequest},
		{api.Root, `{"watts": 1e300}`, http.StatusBadRequest},
		{api.Root, `{"watts": 1000, "off": true}`, http.StatusBadRequest},
		{api.Viewer{UID: 1000}, `{"off": true}`, http.StatusForbidden},
		{api.Viewer{UID: 1000, Admin: true}, `{"watts": 1000}`, http.StatusForbidden},
	} {
		node := &budgets{}
		mux := http.NewServeMux()
		powerRoutes(mux, node)
		ctx := context.WithValue(t.Context(), callerKey{}, caller{Viewer: c.viewer})
		request := httptest.NewRequestWithContext(ctx, http.MethodPost, "/v1/power/limit", strings.NewReader(c.body))
		answer := httptest.NewRecorder()
		mux.ServeHTTP(answer, request)
		if answer.Code != c.want || (node.set > 0) != (c.want == http.StatusOK) {
			t.Errorf("%s from %+v gave %d, and set %d: %s", c.body, c.viewer, answer.Code, node.set, answer.Body)
		}
	}
}
