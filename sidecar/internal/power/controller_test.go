package power

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu"
)

func TestNothingIsWrittenUntilCapsAreEnabled(t *testing.T) {
	n := newNode(t)
	n.wanted, n.runDir = Settings{AllowSlowdown: true, NodeCap: 500 * watt}, t.TempDir()
	n.restart()
	n.begin("1.0", Request{Cap: Amount{Percent: 50}, SlowdownPercent: 10}, 0)
	off := "nothing by job: " + ErrDisabled.Error()
	n.wantRecord(1, 0, off+"; "+off)
	_, err := n.SetBudget(budgetOf(1000), false)
	n.want("the budget's error", err, ErrDisabled)
	n.must(n.Pause())
	n.must(n.stopPost())

	n.wantWrites("")
	files, _ := os.ReadDir(n.runDir)
	n.want("files in the run directory", len(files), 0)
}

// busyNode has a cap, a ceiling and a budget in force.
func busyNode(t *testing.T) *testNode {
	n := newNode(t)
	n.configure(Settings{Enabled: true, AllowSlowdown: true})
	n.adminSets(3, 300*watt)
	n.begin("1.0", Request{Cap: Amount{Percent: 50}, SlowdownPercent: 10}, 0)
	n.limitTo(budgetOf(1000))
	n.wantLimits("200/100/100/100")
	n.wantCeilings("1290/0/0/0")
	return n
}

func TestTurningCapsOffLiftsEverythingForGood(t *testing.T) {
	for name, apply := range map[string]func(*testNode){
		"a reload":  func(n *testNode) { n.configure(n.wanted) },
		"a restart": (*testNode).restart,
		"a stop":    func(n *testNode) { n.must(n.stopPost()) },
	} {
		t.Run(name, func(t *testing.T) {
			n := busyNode(t)
			n.wanted.Enabled = false
			apply(n)
			n.wantLimits("400/400/400/300")
			n.wantCeilings("0/0/0/0")
			n.wantNoJournal()

			n.wanted.Enabled = true
			n.restart()
			n.wantLimits("200/400/400/300")
		})
	}
}

func TestAPauseLiftsCapsAndSplitsTheBudget(t *testing.T) {
	n := busyNode(t)
	n.must(n.Pause())
	n.wantLimits("250/250/250/250")
	n.wantCeilings("0/0/0/0")
	n.Resume()
	n.wantLimits("200/100/100/100")
	n.wantCeilings("1290/0/0/0")
}

func TestAPauseIsAProblemOnlyWhenALimitShouldChange(t *testing.T) {
	n := busyNode(t)
	n.must(n.Pause())
	n.released = true
	n.want("a problem", n.Refresh().hasProblem(), false)
	n.want("the problem", n.limitTo(Budget{}).Sensors[0].Problem, "setting 400 W: the sidecar is paused")

	n.adminSets(1, 350*watt) // as a driver's reload would
	n.released = false
	n.Resume()
	n.wantLimits("200/350/400/300")
	n.want("a problem", n.State().hasProblem(), false)
}

func TestACapThatCannotBeLiftedIsNamedAndLiftedLater(t *testing.T) {
	for _, fault := range []fault{refuses, ignores, lost} {
		n := newNode(t)
		n.begin("1.0", capOf(250), 0, 1)
		n.fail(1, fault)
		for _, err := range []error{n.Pause(), n.stopPost()} {
			if err == nil || !strings.HasPrefix(err.Error(), "gpu1 is still limited: ") {
				t.Fatalf("with fault %d: %v", fault, err)
			}
		}
		n.wantLimits("400/250/400/400")
		n.fail(1, works)
		n.must(n.stopPost())
		n.wantLimits("400/400/400/400")
	}
}

func TestAJobIsToldOfACapThatAnEarlierOneLeft(t *testing.T) {
	n := newNode(t)
	n.begin("1.0", capOf(250), 0)
	n.fail(0, refuses)
	n.end("1.0")
	n.begin("2.0", Request{}, 0)
	n.wantRecord(2, 0, "250 W by job: an earlier limit is still in force: the GPU refused 400 W: simulated fault")
}

func TestOnlyOneProcessIsInCharge(t *testing.T) {
	n := busyNode(t)
	n.takeWrites()
	options := n.surroundings()
	options.Settings = Settings{}
	_, err := Restore(options)
	n.want("the error", err, ErrBusy)
	n.wantWrites("")
	n.restart()
	n.want("the budget", n.State().Budget.Watts(), 1000.0)
}

func TestWithNoJournalLimitsOnlyReturnToTheirBaselines(t *testing.T) {
	n := newNode(t)
	n.configure(Settings{Enabled: true, AllowSlowdown: true})
	n.begin("1.0", capOf(250), 0)
	n.takeWrites()
	n.must(os.Mkdir(JournalPath(n.runDir)+".new", 0o700))

	n.begin("2.0", Request{Cap: Amount{Percent: 50}, SlowdownPercent: 10}, 1)
	x, _ := n.State().Sensor("gpu1")
	n.want("the problem is the journal", strings.HasPrefix(x.Problem, "the journal cannot be written"), true)
	n.end("1.0")
	n.wantWrites("0:400W")
}

func TestADamagedJournalIsKeptAndRaisesNothing(t *testing.T) {
	n := newNode(t)
	n.begin("1.0", capOf(250), 0)
	n.must(os.WriteFile(JournalPath(n.runDir), []byte(`{"gpus":`), 0o600))
	clear(n.steps)
	n.restart()
	n.wantLimits("250/400/400/400")
	_, err := os.Stat(DamagedPath(n.runDir))
	n.must(err)
	n.begin("2.0", capOf(250), 1)
	n.wantLimits("250/250/400/400")
}

func TestOnlyRootCanReadTheFiles(t *testing.T) {
	n := busyNode(t)
	for _, path := range []string{
		JournalPath(n.runDir), filepath.Join(n.runDir, lockName), filepath.Join(n.stateDir, budgetName),
	} {
		info, err := os.Stat(path)
		n.must(err)
		n.want(path, info.Mode().Perm(), os.FileMode(0o600))
	}
}

func TestWithinAJobTheLowestCapWinsAndAnyBeatsTheDefault(t *testing.T) {
	n := newNode(t, 400)
	n.configure(Settings{Enabled: true, LeastCap: Amount{Percent: 50}})
	n.begin("1.extern", Request{Cap: Amount{Percent: 60}, Default: true}, 0)
	n.wantRecord(1, 0, "240 W by partition")
	n.begin("1.0", capOf(300), 0)
	n.wantRecord(1, 0, "300 W by job")
	n.begin("1.1", capOf(150), 0)
	n.wantRecord(1, 0, "200 W by job: 150 W is below the least cap, which is 200 W")
	n.end("1.1")
	n.wantLimits("300")
	n.end("1.0")
	n.wantLimits("240")
}

func TestAGPUThatNamesNoLeastLimitHasAFloorOf40Percent(t *testing.T) {
	n := newNode(t, 600)
	n.gpus[0].limits = gpu.LimitRange{Default: 750 * watt}
	n.begin("1.0", capOf(1), 0)
	n.wantLimits("300")
}

func TestALimitAtWhichTheGPUStopsIsNotTakenForTheAdmins(t *testing.T) {
	n := newNode(t, 400)
	n.gpus[0].stopsAt = 180 * watt
	n.begin("1.0", capOf(150), 0)
	n.wantRecord(1, 0, "180 W by job: the GPU was set to 150 W, but reads 180 W")
	n.restart()
	n.end("1.0")
	n.wantLimits("400")
}

// newClampingNode has one GPU of 400 W, which goes no lower than 180 W and does not say so.
func newClampingNode(t *testing.T) *testNode {
	n := newNode(t, 400)
	n.gpus[0].limits, n.gpus[0].stopsAt = gpu.LimitRange{Default: 400 * watt, Clamps: true}, 180*watt
	return n
}

func TestAClampedLimitIsLiftedThoughItWasNeverReadBack(t *testing.T) {
	for moment := range 2 {
		n := newClampingNode(t)
		n.want("crashed", n.crashIn(moment, func() { n.begin("1.0", capOf(170), 0) }), true)
		n.must(n.stopPost())
		n.wantLimits("400")
		n.wantNoJournal()
	}

	n := newClampingNode(t)
	n.fail(0, late)
	n.begin("1.0", capOf(170), 0)
	n.wantLimits("180")
	n.fail(0, works)
	n.end("1.0")
	n.wantLimits("400")
}

func TestAnAdminsLimitIsNotTakenForAClampOnceTheWriteHasBeenReadBack(t *testing.T) {
	for _, fault := range []fault{works, refuses, ignores} {
		n := newClampingNode(t)
		n.fail(0, fault)
		n.begin("1.0", capOf(170), 0)
		n.kill()
		n.fail(0, works)
		n.adminSets(0, 300*watt)
		n.must(n.stopPost())
		n.wantLimits("300")
	}
}

func TestASuspendedGPUIsWokenOnlyToBeWritten(t *testing.T) {
	n := newNode(t, 400)
	n.begin("1.0", capOf(250), 0)
	n.gpus[0].suspended = true
	n.want("the problem", n.Refresh().Sensors[0].Problem, "")
	n.want("suspended", n.gpus[0].suspended, true)
	n.end("1.0")
	n.wantLimits("400")
}

func TestAnAdminsClockLockIsLeftAloneUnlessSlowdownIsAllowed(t *testing.T) {
	n := newNode(t, 400)
	n.gpus[0].ceilingMHz = 1200
	n.begin("1.0", Request{SlowdownPercent: 10}, 0)
	n.wantRecord(1, 0, "nothing by job: "+errNoSlowdown.Error())
	n.must(n.stopPost())
	n.wantWrites("")
}

func TestTheLowerOfTheTwoBudgetsHolds(t *testing.T) {
	n := newNode(t)
	n.begin("1.0", Request{}, 0, 1, 2, 3)
	n.configure(Settings{Enabled: true, NodeCap: 1400 * watt})
	n.limitTo(budgetOf(1500))
	n.wantLimits("350/350/350/350")
	n.limitTo(Budget{Amount: Amount{Percent: 80}})
	n.Refresh()
	n.wantLimits("320/320/320/320")
	n.limitTo(Budget{})
	n.wantLimits("350/350/350/350")
}

func TestADryRunAndABadBudgetChangeNothing(t *testing.T) {
	n := newNode(t, 400, 400)
	n.begin("1.0", Request{}, 0)
	state, err := n.SetBudget(budgetOf(450), true)
	n.must(err)
	n.want("the limits", [2]float64{state.Sensors[0].Limit.Watts(), state.Sensors[1].Limit.Watts()},
		[2]float64{350, 100})
	for _, bad := range []Budget{
		budgetOf(-1), {Amount: Amount{Power: 1}}, {Amount: Amount{Percent: 101}}, {Amount{Percent: 80}, n.now},
	} {
		if _, err := n.SetBudget(bad, false); err == nil {
			t.Errorf("%+v was taken", bad)
		}
	}
	n.restart()
	n.wantWrites("")
}

func TestAStepThatCanChangeNoLimitWaitsForNoPass(t *testing.T) {
	n := newNode(t)
	n.begin("1.0", capOf(250), 0)
	n.want("the ticket for another GPU", n.Notify(false, "gpu1"), Ticket(0))
	n.want("the capped GPU needs a pass", n.Notify(false, "gpu0") != 0, true)
	n.limitTo(budgetOf(2000))
	n.want("any GPU needs one under a budget", n.Notify(false, "gpu1") != 0, true)
}

func TestRunFollowsStepsAndAdminsAndLiftsCapsAsItStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go n.Run(ctx)
		synctest.Wait()

		n.steps["1.0"] = step{Holder{1, "1.0", capOf(250)}, []int{0, 1}}
		n.want("the pass was made", n.Await(n.Notify(true), time.Second), true)
		n.wantLimits("250/250/400/400")
		n.adminSets(0, 350*watt)
		time.Sleep(passEvery + time.Millisecond)
		n.wantLimits("250/250/400/400")

		stop()
		synctest.Wait()
		n.wantLimits("350/400/400/400")
		n.wantNoJournal()
		_, err := n.SetBudget(budgetOf(1000), false)
		n.want("the error", errors.Is(err, errStopped), true)
	})
}

func TestAGPUThatRefusesIsTriedEveryTenSeconds(t *testing.T) {
	n := newNode(t, 400)
	n.fail(0, refuses)
	n.begin("1.0", capOf(250), 0)
	n.wantWrites("0:250W")
	n.fail(0, works)
	n.Refresh()
	n.wantWrites("")
	n.now = n.now.Add(retryRefusedAfter)
	n.Refresh()
	n.wantRecord(1, 0, "250 W by job")
}

func FuzzJournal(f *testing.F) {
	f.Add([]byte(`{"gpus":{"gpu0":{"baseline_milliwatts":400000,"last_milliwatts":250000,"clocks_locked":true}}}`))
	f.Add([]byte(`{"gpus":{"gpu0":{"baseline_milliwatts":200000,"last_milliwatts":250000}}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		journal, err := parseJournal(text)
		if err != nil {
			return
		}
		devices := newDevices(250)
		r := reconciler{gpus: devices, save: func(Journal) error { return nil }, forEach: inTurn}
		r.adopt(journal)
		r.pass(goal{})
		limit := devices.gpus[0].limit
		if limit != 250*watt && limit != journal.GPUs["gpu0"].Baseline || limit < 250*watt {
			t.Errorf("it was restored to %g W", limit.Watts())
		}
	})
}

func FuzzBudget(f *testing.F) {
	f.Add([]byte(`{"amount":{"percent":80},"until":"2026-07-01T18:00:00Z"}`))
	f.Add([]byte(`{"amount":{"milliwatts":-5}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		budget, err := parseBudget(text)
		if err != nil {
			return
		}
		got, _ := lowerBudget(1000*watt, budget, 1600*watt)
		if got < watt || got > 1000*watt {
			t.Errorf("under a configured 1,000 W, the budget is %g W", got.Watts())
		}
	})
}
