package power

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

// testNode is a controller with fake GPUs and real files. Its methods make their passes at once.
type testNode struct {
	*Controller
	*fakeDevices
	t                *testing.T
	runDir, stateDir string
	wanted           Settings
	steps            map[string]step
	now              time.Time
}

// newNode has caps enabled, and four GPUs of 400 W unless it is given other baselines.
func newNode(t *testing.T, baselines ...units.Power) *testNode {
	if baselines == nil {
		baselines = []units.Power{400, 400, 400, 400}
	}
	n := &testNode{fakeDevices: newDevices(baselines...), t: t, runDir: t.TempDir(), stateDir: t.TempDir()}
	n.wanted, n.steps = Settings{Enabled: true}, map[string]step{}
	n.now = time.Date(2026, 7, 1, 13, 0, 0, 0, time.UTC)
	n.Controller = New(n.surroundings())
	t.Cleanup(n.kill)
	return n
}

func (n *testNode) surroundings() Options {
	return Options{
		Settings: n.wanted, Devices: n.fakeDevices, RunDir: n.runDir, StateDir: n.stateDir, Log: zap.NewNop(),
		Holders: func() Holders { return holdersOf(n.steps) }, Now: func() time.Time { return n.now },
	}
}

// kill ends the sidecar with no last pass.
func (n *testNode) kill() { n.file.close() }

func (n *testNode) restart() {
	n.kill()
	n.Controller = New(n.surroundings())
	n.Refresh()
}

// stopPost is what the unit runs once the sidecar has gone.
func (n *testNode) stopPost() error {
	n.kill()
	options := n.surroundings()
	options.Holders = nil
	_, err := Restore(options)
	return err
}

func (n *testNode) configure(settings Settings) {
	n.wanted = settings
	n.Configure(settings)
	n.Refresh()
}

// begin starts the step of this name, such as 12.0.
func (n *testNode) begin(name string, request Request, gpus ...int) {
	holder := Holder{Step: name, Request: request}
	_, _ = fmt.Sscanf(name, "%d.", &holder.Job)
	n.steps[name] = step{holder, gpus}
	n.Notify(request.Asks())
	n.Refresh()
}

func (n *testNode) end(name string) {
	delete(n.steps, name)
	n.Notify(false)
	n.Refresh()
}

func (n *testNode) limitTo(budget Budget) State {
	n.t.Helper()
	state, err := n.SetBudget(budget, false)
	n.must(err)
	return state
}

func budgetOf(watts units.Power) Budget { return Budget{Amount: Amount{Power: watts * watt}} }

func (n *testNode) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n *testNode) want(what string, got, want any) {
	n.t.Helper()
	if got != want {
		n.t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func (n *testNode) wantLimits(want string) {
	n.t.Helper()
	n.want("the limits", n.show(func(g fakeGPU) any { return g.limit.Watts() }), want)
}

func (n *testNode) wantCeilings(want string) {
	n.t.Helper()
	n.want("the ceilings", n.show(func(g fakeGPU) any { return g.ceilingMHz }), want)
}

func (n *testNode) wantWrites(want string) {
	n.t.Helper()
	n.want("the writes", n.takeWrites(), want)
}

func (n *testNode) wantNoJournal() {
	n.t.Helper()
	text, err := os.ReadFile(JournalPath(n.runDir))
	if !errors.Is(err, fs.ErrNotExist) {
		n.t.Fatalf("the journal is still there: %s, %v", text, err)
	}
}

// wantRecord checks what a job is told of one GPU.
func (n *testNode) wantRecord(job uint32, i int, want string) {
	n.t.Helper()
	x, _ := n.State().Sensor(gpuID(i))
	var caps []string
	for _, c := range x.Caps[job] {
		caps = append(caps, spellCap(c))
	}
	n.want("the record", strings.Join(caps, "; "), want)
}

func spellCap(c api.Cap) string {
	held := "nothing"
	if c.Watts != nil {
		held = fmt.Sprint(*c.Watts, " W")
	} else if c.CeilingMHz != 0 {
		held = fmt.Sprint(c.CeilingMHz, " MHz")
	}
	return strings.TrimSuffix(fmt.Sprintf("%s by %s: %s", held, c.By, c.Problem), ": ")
}

// crashIn kills the sidecar during an action, at that one of the moments before and after its writes, counting from 0.
// The action runs on, and all that it did after that moment is undone. It reports whether the moment came.
func (n *testNode) crashIn(moment int, action func()) (crashed bool) {
	var gpus []fakeGPU
	var journal []byte
	before, after := n.before, n.after
	counting := func(check func(write)) func(write) {
		return func(w write) {
			if check != nil {
				check(w)
			}
			if moment == 0 {
				crashed, gpus = true, slices.Clone(n.gpus)
				journal, _ = os.ReadFile(JournalPath(n.runDir))
			}
			moment--
		}
	}
	n.before, n.after = counting(before), counting(after)
	action()
	n.before, n.after = before, after
	if !crashed {
		return false
	}
	n.kill()
	n.gpus = gpus
	n.must(os.RemoveAll(JournalPath(n.runDir)))
	if journal != nil {
		n.must(os.WriteFile(JournalPath(n.runDir), journal, 0o600))
	}
	return true
}
