package cli

import (
	"strings"
	"testing"

	"github.com/stepwatt/stepwatt/sidecar/internal/api/render"
)

func TestManyDifferingArgumentsAreWrappedAndKeptWhole(t *testing.T) {
	many := strings.Repeat("--data some/long/path ", 30) + "--last"
	rows := argumentRows(render.Difference{What: "Arguments", A: "-", B: many})
	var lines []string
	for _, row := range rows {
		lines = append(lines, row[3])
		if len(row[3]) > sideWidth {
			t.Errorf("%q is too wide", row[3])
		}
	}
	if strings.Join(lines, " ") != many || rows[0][0] != "Arguments" || rows[0][2] != "-" || rows[1][2] != "" {
		t.Errorf("got %q", rows)
	}
}
