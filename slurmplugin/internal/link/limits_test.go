package link

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/wire"
)

// warnedTasks give the warnings with which they start.
type warnedTasks chan string

func (warnedTasks) Hold(string, time.Duration) {}
func (t warnedTasks) Open(verdict wire.Gate)   { t <- strings.Join(verdict.Warnings, "; ") }

func TestTasksAreWarnedIfNoSidecarHasTakenTheirCap(t *testing.T) {
	const warning = "power-cap=250 is not in force as the step starts"
	for name, c := range map[string]struct{ reply, want string }{
		"no sidecar":          {"", warning},
		"an older sidecar":    {`{"version":1,"gate":{"batch":4}}`, warning},
		"one that took it":    {`{"version":1,"gate":{"took_limits":true}}`, ""},
		"one that refuses it": {`{"version":1,"gate":{"refused":true,"message":"no"}}`, ""},
	} {
		path := filepath.Join(t.TempDir(), "s")
		if c.reply != "" {
			listen(t, path).replies <- c.reply
		}
		step := newStep(t, path)
		step.Describe(wire.Step{Began: wire.Now(), Spank: &wire.Spank{Limits: "power-cap=250"}})
		held := make(warnedTasks, 1)
		step.Begin(held)
		if got, _, _ := strings.Cut(<-held, ":"); got != c.want {
			t.Errorf("with %s, got %q", name, got)
		}
	}
}
