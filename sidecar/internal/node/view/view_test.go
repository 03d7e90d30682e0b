package view

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
	"github.com/stepwatt/stepwatt/sidecar/internal/governor"
	"github.com/stepwatt/stepwatt/sidecar/internal/node/accounting/accountingtest"
	"github.com/stepwatt/stepwatt/sidecar/internal/node/admission"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

var (
	owner    = api.Viewer{UID: 1000}
	stranger = api.Viewer{UID: 1001}
)

// fixture is a view of a node whose GPU draws 100 W, and on which the governor is enforced.
type fixture struct {
	*View
	node *accountingtest.Node
}

func newFixture() fixture {
	n := accountingtest.NewNode()
	settings := admission.Settings{Mode: admission.Enforce, Policy: governor.DefaultPolicy()}
	options := admission.Options{Settings: settings, Accountant: n.Accountant, Sensors: n, Now: n.Now}
	return fixture{New(n.Accountant, admission.New(options), n, n.Now), n}
}

// start brings a step of this user's through the gate, on one die.
func (f fixture) start(user api.Viewer, job uint32, step slurm.Step, die int, option string) *accountingtest.Plugin {
	p := f.node.Spawn(job, step, die)
	p.Spank.UID = user.UID
	p.Spank.Option = option
	p.Register()
	f.admission.Decide(p.Step, f.node.Now()+time.Second, &admission.Observation{})
	p.Launch()
	return p
}

func (f fixture) fullStatus(viewer api.Viewer) api.Status {
	status, running := f.Status(viewer)
	AddRunning(&status, slices.Collect(running))
	return status
}

func TestAUserDoesNotSeeAnotherUsersJobInTheStatus(t *testing.T) {
	f := newFixture()
	f.start(owner, 1, 0, 0, "")
	f.start(owner, 1, 1, 0, "")
	f.start(stranger, 2, 0, 1, "")
	for viewer, want := range map[api.Viewer]struct{ jobs, steps, hidden int }{
		owner: {1, 2, 1}, stranger: {1, 1, 2}, api.Root: {2, 3, 0}, api.Nobody: {0, 0, 3},
	} {
		status := f.fullStatus(viewer)
		if len(status.Jobs) != want.jobs || len(status.Steps) != want.steps || status.OtherSteps != want.hidden {
			t.Errorf("%+v sees %+v, want %+v", viewer, status, want)
		}
	}
}

func TestAUserDoesNotSeeAnotherUsersRecords(t *testing.T) {
	f := newFixture()
	f.start(owner, 1, 0, 0, "")
	f.start(stranger, 2, 0, 1, "")
	for viewer, want := range map[api.Viewer]int{owner: 2, api.Root: 2, stranger: 0, api.Nobody: 0} {
		records := slices.Collect(f.RunningRecords(viewer, api.JobName{ID: 1}, nil))
		if len(records) != want {
			t.Errorf("%+v sees %d records, want %d", viewer, len(records), want)
		}
	}
}

func TestAUserOnlyCountsAnotherUsersStepsAtTheGate(t *testing.T) {
	f := newFixture()
	f.start(owner, 1, 0, 0, "gpu-mem=30G")
	f.start(stranger, 2, 0, 0, "gpu-mem=20G")
	type counts struct{ reserved, otherReserved, waiting, otherWaiting, recent int }
	for viewer, want := range map[api.Viewer]counts{
		owner: {1, 0, 0, 1, 1}, stranger: {0, 1, 1, 0, 1}, api.Root: {1, 0, 1, 0, 2}, api.Nobody: {0, 1, 0, 1, 0},
	} {
		s, _ := f.Governor(viewer)
		got := counts{len(s.Reservations), s.OtherReservations, len(s.Queue), s.OtherWaiters, len(s.Recent)}
		if got != want {
			t.Errorf("%+v sees %+v, want %+v", viewer, got, want)
		}
	}
}

func TestTheStatusHasEachStepsShareUpToNow(t *testing.T) {
	f := newFixture() // idle for a minute
	f.start(owner, 1, 0, 0, "")
	f.start(stranger, 2, 0, 1, "")
	f.node.Pass(4 * time.Second)
	status := f.fullStatus(owner)
	step := status.Steps[0]
	if *step.Joules != 200 || *step.Watts != 50 || !step.End.IsZero() {
		t.Errorf("the step has %g J and %g W, and ends at %s", *step.Joules, *step.Watts, step.End)
	}
	g := status.GPUs[0]
	if g.Joules != 6400 || g.JobJoules != 400 || g.UnallocatedJoules != 6000 || !g.Allocated {
		t.Errorf("got %+v", g)
	}
}

func TestAStepThatEndsWhileOthersAreCopiedIsLeftOut(t *testing.T) {
	f := newFixture()
	f.start(owner, 1, 0, 0, "")
	second := f.start(owner, 1, 1, 0, "")
	var steps []string
	for running := range f.RunningRecords(owner, api.JobName{ID: 1}, nil) {
		if steps == nil {
			second.End()
		}
		steps = append(steps, running.Brief().Step)
	}
	if !slices.Equal(steps, []string{"0", ""}) { // the last is the job
		t.Errorf("got %q", steps)
	}
}

func TestSlurmdIsToldAllThatTheGPUsHaveUsed(t *testing.T) {
	f := newFixture() // idle for a minute
	f.start(owner, 1, 0, 0, "")
	f.node.Pass(4 * time.Second)
	reply := f.NodeReply()
	if reply.Microjoules != 6400e6 || reply.MeanMilliwatts != 100e3 || *reply.Milliwatts != 100e3 {
		t.Errorf("got %+v", reply)
	}
}

func TestOnlyAStepThatRanAndWantsOnePrintsASummary(t *testing.T) {
	for _, c := range []struct {
		step            slurm.Step
		option          string
		byDefault, want bool
	}{
		{0, "", false, false},
		{0, "", true, true},
		{0, "summary", false, true},
		{0, "gpu-mem=99G", true, false}, // it is refused
		{slurm.Extern, "", true, false},
	} {
		f := newFixture()
		p := f.start(owner, 1, c.step, 0, c.option)
		if f.WantsSummary(p.Step, c.byDefault) != c.want {
			t.Errorf("%+v is wrong", c)
		}
	}
}

func TestAScriptPrintsItsJobsSummaryAndItsSrunsNone(t *testing.T) {
	f := newFixture()
	script := f.start(owner, 7, slurm.Batch, 0, "")
	environment := f.GateReply(script.Step, nil, true).Environment
	if !slices.Equal(environment, []string{"SLURM_STEPWATT_SUMMARY=7"}) {
		t.Fatalf("the script gets %q", environment)
	}
	srun := f.node.Spawn(7, 0, 0)
	srun.Spank.Variables = map[string]string{"SLURM_STEPWATT_SUMMARY": "7"}
	srun.Register()
	if f.WantsSummary(srun.Step, true) {
		t.Error("its srun prints one too")
	}
	f.node.Pass(3 * time.Second)
	script.Read()
	summary := strings.Join(f.Summary(script.Step, tariff.Tariff{}, true), "\n")
	if !strings.Contains(summary, "300 J") {
		t.Errorf("got %q", summary)
	}
}
