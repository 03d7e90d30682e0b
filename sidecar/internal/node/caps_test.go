package node

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/sensor"
	"github.com/stepwatt/stepwatt/sidecar/internal/power"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
	"github.com/stepwatt/stepwatt/sidecar/wire"
)

// limitedGPU has a power limit that can be set, from 100 W up.
type limitedGPU struct {
	*fakeGPU
	watts   atomic.Int64
	writing sync.Mutex // a test holds it to make a write hang
}

func (g *limitedGPU) limit() units.Power { return units.Power(g.watts.Load()) * units.Watt }

func (g *limitedGPU) Settings() gpu.Settings               { return gpu.Settings{PowerLimit: g.limit()} }
func (g *limitedGPU) PowerLimit(bool) (units.Power, error) { return g.limit(), nil }
func (g *limitedGPU) LimitRange() gpu.LimitRange           { return gpu.LimitRange{Least: 100 * units.Watt} }

func (g *limitedGPU) SetPowerLimit(limit units.Power) error {
	g.writing.Lock()
	defer g.writing.Unlock()
	g.watts.Store(int64(limit / units.Watt))
	return nil
}

// capRig is a rig whose GPUs have baselines of 400 W, and whose controller runs.
type capRig struct {
	*rig

	limited    []*limitedGPU
	stopLimits func()
}

func (*capRig) Name() string   { return "fake" }
func (*capRig) Release() error { return nil }

func (c *capRig) Discover() (sensors []sensor.Sensor, err error) {
	for _, g := range c.limited {
		sensors = append(sensors, g)
	}
	return sensors, nil
}

func newCapRig(t *testing.T, settings PowerSettings) *capRig {
	r := newRig(t, t.TempDir())
	r.kill()
	c := &capRig{rig: r}
	for _, g := range r.gpus {
		limited := &limitedGPU{fakeGPU: g}
		limited.watts.Store(400)
		c.limited = append(c.limited, limited)
	}
	r.adjust = func(options *Options) {
		options.Backends = []sensor.Backend{c}
		options.Power = settings
		options.RunDir, options.StateDir = r.dir, r.dir
	}
	c.startWithLimits()
	t.Cleanup(c.stopWithLimits)
	return c
}

func (c *capRig) startWithLimits() {
	c.start()
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { c.limits.Run(ctx) })
	c.stopLimits = func() {
		cancel()
		running.Wait()
	}
	c.limits.Refresh()
}

func (c *capRig) stopWithLimits() {
	c.stopLimits()
	c.kill()
}

var capsEnabled = PowerSettings{Settings: power.Settings{Enabled: true}}

// gated is a step on all of its job's GPUs that has yet to call, and whose tasks are at the gate.
func (c *capRig) gated(job uint32, step slurm.Step, gpus, option string, prolog ...string) *fakeStepd {
	s := c.spawn(job, step, gpus, gpus, prolog...)
	s.step.Spank.SetOption(option)
	s.held = step != slurm.Extern
	return s
}

func (c *capRig) begin(job uint32, step slurm.Step, gpus, option string, prolog ...string) *fakeStepd {
	s := c.gated(job, step, gpus, option, prolog...)
	s.call(wire.OpBegin)
	s.call(wire.OpLaunch)
	return s
}

func (c *capRig) watts() string {
	return fmt.Sprintf("%d/%d/%d", c.limited[0].watts.Load(), c.limited[1].watts.Load(), c.limited[2].watts.Load())
}

func (c *capRig) limitsAre(t *testing.T, want string) {
	t.Helper()
	if c.watts() != want {
		t.Fatalf("the limits are %s, not %s", c.watts(), want)
	}
}

// settle waits for any pass that the node has asked for. It asks for none itself.
func (c *capRig) settle(t *testing.T, want string) {
	t.Helper()
	for expiry := time.Now().Add(time.Minute); c.watts() != want && time.Now().Before(expiry); {
		time.Sleep(time.Millisecond)
	}
	c.limitsAre(t, want)
	c.limits.Refresh() // the records follow at the end of the pass
}

// capsHeld lists the caps of a step's record, or with "", of its job's.
func (c *capRig) capsHeld(job uint32, step string) string {
	var texts []string
	records := c.records(job, true)
	record := records[slices.IndexFunc(records, func(u api.Usage) bool { return u.Step == step })]
	for _, held := range record.Caps {
		if held.Watts != nil {
			texts = append(texts, fmt.Sprintf("%g W by %s for %.0f s", *held.Watts, held.By, held.Seconds))
		}
	}
	return strings.Join(texts, ", ")
}

func TestRecordsSayWhichCapHeldForHowLong(t *testing.T) {
	c := newCapRig(t, capsEnabled)
	script := c.begin(1, slurm.Batch, "0", "power-cap=70%")
	c.limitsAre(t, "280/400/400")
	c.run(2 * time.Second)
	step := c.begin(1, 0, "0", "power-cap=200")
	c.limitsAre(t, "200/400/400")
	c.run(3 * time.Second)
	step.end()
	c.settle(t, "280/400/400")
	step = c.begin(1, 1, "0", "")
	c.run(4 * time.Second)
	step.end()
	script.end()
	c.settle(t, "400/400/400")

	for step, want := range map[string]string{
		"0": "200 W by job for 3 s",
		"1": "280 W by job for 4 s",
		"":  "280 W by job for 6 s, 200 W by job for 3 s",
	} {
		if got := c.capsHeld(1, step); got != want {
			t.Errorf("step %q had %q, not %q", step, got, want)
		}
	}
}

func TestACapOutlastsARestartButTheOutageIsNotCounted(t *testing.T) {
	c := newCapRig(t, capsEnabled)
	step := c.begin(1, 0, "1", "power-cap=250")
	c.run(5 * time.Second)
	step.call(wire.OpRead)
	c.stop() // the state is saved with the cap in force, as before a crash
	c.stopWithLimits()
	c.limitsAre(t, "400/400/400")
	c.pass(time.Minute)

	c.startWithLimits()
	c.limitsAre(t, "400/250/400")
	step.call(wire.OpBegin)
	c.run(2 * time.Second)
	step.end()
	if got := c.capsHeld(1, "0"); got != "250 W by job for 7 s" {
		t.Errorf("got %q", got)
	}
}

func TestAJobsCapEndsWhenItsScriptsSlurmstepdIsKilled(t *testing.T) {
	c := newCapRig(t, capsEnabled)
	const option = "SLURM_STEPWATT_JOB_OPTION=power-cap=250"
	c.begin(1, slurm.Extern, "0", "", option)
	c.settle(t, "250/400/400")
	script := c.begin(1, slurm.Batch, "0", "power-cap=250", option)
	script.gone = true
	c.run(time.Second)
	c.settle(t, "400/400/400")
}

func TestAnSrunThatSetOffThePrologCapsNoLaterStep(t *testing.T) {
	c := newCapRig(t, capsEnabled)
	const option = "SLURM_STEPWATT_JOB_OPTION=power-cap=250"
	first := c.begin(1, 0, "0", "power-cap=250", option)
	c.begin(1, 1, "0", "", option)
	c.limitsAre(t, "250/400/400")
	first.end()
	c.settle(t, "400/400/400")
}

func TestAPartitionsCapIsOnlyADefault(t *testing.T) {
	settings := capsEnabled
	settings.Partitions = map[string]power.Amount{"green": {Percent: 50}}
	c := newCapRig(t, settings)
	c.begin(1, slurm.Batch, "0", "", "SLURM_JOB_PARTITION=green")
	c.begin(2, slurm.Batch, "1", "power-cap=300", "SLURM_JOB_PARTITION=green")
	c.begin(3, slurm.Batch, "2,3", "", "SLURM_JOB_PARTITION=main")
	c.limitsAre(t, "200/300/400")
}

func TestAHungWriteHoldsOnlyItsOwnStep(t *testing.T) {
	c := newCapRig(t, capsEnabled)
	other := c.begin(2, 0, "1", "")
	capped := c.gated(1, 0, "0", "power-cap=250")
	c.limited[0].writing.Lock()
	orders := make(chan *wire.Gate, 2)
	go func() {
		request := wire.Request{Version: 1, Op: wire.OpBegin, At: c.now(), Step: &capped.step}
		request.GateUntil = c.now() + time.Second
		orders <- c.Serve(capped.pid, request, func(reply wire.Reply) { orders <- reply.Gate }).Gate
	}()
	if first := <-orders; first.Wait == 0 {
		t.Errorf("with the limits at %s, the tasks were told %+v", c.watts(), first)
	}
	other.call(wire.OpRead) // it would hang if the write were made under the node's lock

	c.limited[0].writing.Unlock()
	if verdict := <-orders; verdict.Wait != 0 || verdict.Refused || !verdict.TookLimits {
		t.Errorf("got %+v", verdict)
	}
	c.settle(t, "250/400/400")
}

func TestALaunchWithNoCapNeedsNoPass(t *testing.T) {
	c := newCapRig(t, capsEnabled)
	c.begin(1, 0, "0", "power-cap=250")
	c.limits.Refresh()
	plain := c.begin(2, 0, "1", "watts=250")

	c.mu.Lock()
	defer c.mu.Unlock()
	step := c.accounting.Ledger().Find(slurm.Stepd{PID: plain.pid})
	if ticket := c.notifyLimitsLocked(step); ticket != 0 {
		t.Errorf("it would wait for pass %d", ticket)
	}
}

func TestTheGovernorAndTheSnapshotHaveTheBaseline(t *testing.T) {
	settings := capsEnabled
	settings.NodeCap = 600 * units.Watt
	c := newCapRig(t, settings)
	c.limitsAre(t, "100/100/100")
	step := c.begin(1, 0, "0", "")
	c.limitsAre(t, "400/100/100")
	c.begin(2, 0, "1", "")
	c.limitsAre(t, "250/250/100")
	c.run(2 * time.Second)
	c.refreshForViewer()

	for _, key := range []string{"gpu0/0", "gpu1/0"} {
		if limit := c.admission.GPUs()[key].Limit; limit != 400*units.Watt {
			t.Errorf("the governor takes %s to have %g W", key, limit.Watts())
		}
	}
	step.end()
	described := c.records(1, true)[0].Sensors[0].GPU
	if described.AtStart.PowerLimitWatts != 400 || described.AtEnd.PowerLimitWatts != 400 {
		t.Errorf("got %+v", described)
	}
	if shown := c.Status(api.Root).GPUs[2].PowerLimitWatts; *shown != 100 {
		t.Errorf("the status has %g W for a GPU at its floor", *shown)
	}
}

func TestTheBudgetStarvesNoGPUThatAJobMayHold(t *testing.T) {
	settings := capsEnabled
	settings.NodeCap = 900 * units.Watt
	c := newCapRig(t, settings)
	c.begin(1, 0, "0", "power-cap=200")
	c.limitsAre(t, "200/100/100")

	unidentified := c.begin(2, 0, "9", "power-cap=150")
	c.limitsAre(t, "200/350/350")
	unidentified.end()
	c.settle(t, "200/100/100")
}

func TestAUserIsWarnedOnceOfACapThatIsNotAsAsked(t *testing.T) {
	c := newCapRig(t, capsEnabled)
	script := c.begin(1, slurm.Batch, "0,1", "power-cap=50,slowdown=10")
	want := []string{"power-cap=50 became 100 W on 2 GPUs of n1: ", "slowdown=10 is not in force on 2 GPUs of n1: "}
	if !slices.EqualFunc(script.verdict.Warnings, want, strings.HasPrefix) {
		t.Errorf("got %q", script.verdict.Warnings)
	}
	for i, option := range []string{"power-cap=50,slowdown=10", ""} {
		step := c.begin(1, slurm.Step(i), "0,1", option)
		if step.verdict.Warnings != nil {
			t.Errorf("an srun with %q was told %q", option, step.verdict.Warnings)
		}
	}
}
