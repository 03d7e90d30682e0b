package cli

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/daemon/server"
)

// pickyMarker answers a mark by its name.
type pickyMarker struct{ server.Marker }

func (pickyMarker) MarkPhases(_ uint32, _ int, marks []api.PhaseMark) (api.MarksTaken, error) {
	switch marks[0].Name {
	case "forbidden":
		return api.MarksTaken{}, api.Refusal{Status: http.StatusForbidden, Reason: "in no step"}
	case "surplus":
		return api.MarksTaken{Refused: "too many names"}, nil
	}
	return api.MarksTaken{}, nil
}

func TestAMarkFailsOnlyIfItIsWrong(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	listener, err := server.Listen(socket, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = server.ServeMarks(t.Context(), listener, pickyMarker{}) }()
	t.Setenv(api.SocketVariable, socket)
	for _, c := range []struct {
		args   string
		status int
		said   string
	}{
		{"train --count a=1e6,b=2", 0, ""},
		{"--end", 0, ""},
		{"surplus", 0, "too many names"},
		{"train --socket " + socket + ".d/none", 0, "no sidecar is listening"},
		{"forbidden", 1, "in no step"},
		{"", 1, "usage"},
		{"train --end", 1, "not both"},
		{"train --count samples", 1, "NAME=NUMBER"},
		{"train --count samples=NaN", 1, "from 0"},
		{"--end --count samples=1", 1, "starts their phase"},
	} {
		var said strings.Builder
		status := Run(strings.Fields("mark "+c.args), &said, &said)
		if status != c.status || !strings.Contains(said.String(), c.said) || (c.said == "") != (said.Len() == 0) {
			t.Errorf("mark %s: got %d and %q", c.args, status, &said)
		}
	}
}
