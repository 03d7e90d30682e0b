package node

import (
	"testing"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
	"github.com/stepwatt/stepwatt/sidecar/wire"
)

// readyMark runs the node until it has one.
func readyMark(n func() *Node, run func(time.Duration)) api.Mark {
	for {
		mark, ready := n().Mark()
		if ready {
			return mark
		}
		run(tick)
	}
}

func TestAMarkAfterACrashHasTheTimeThatTheCountersRecovered(t *testing.T) {
	r := newRig(t, t.TempDir())
	defer func() { r.kill() }()
	r.run(5 * time.Second)
	before, _ := r.Mark()
	step := r.launch(1, slurm.Extern, "0", "")
	r.run(20 * time.Second)
	billed := step.end()
	r.run(time.Minute) // an idle node saves nothing
	r.kill()
	r.pass(time.Minute)
	r.start()
	after := readyMark(func() *Node { return r.Node }, r.run)

	measured := (after.GPUs.Measured - before.GPUs.Measured) / time.Duration(after.GPUs.Sensors)
	if (measured - 140*time.Second).Abs() > 3*time.Second {
		t.Errorf("it has %v of 140 s", measured)
	}
	total := after.GPUs.Total - before.GPUs.Total
	if total.Over(measured)/units.Watt < 298 || total.Over(measured)/units.Watt > 301 {
		t.Errorf("it has %v J in %v, at 300 W", total.Joules(), measured)
	}
	if after.GPUs.Jobs != billed || after.Host != (api.Booked{}) {
		t.Errorf("got %+v, for a job of %d", after, billed)
	}
}

func TestAMarkLeavesOutWhatALostLedgerHad(t *testing.T) {
	h := newHostRig(t, t.TempDir(), api.NodeBasis)
	defer func() { h.kill() }()
	step := h.launchOn(1, slurm.Extern, 16, "0")
	h.run(time.Minute)
	step.call(wire.OpRead)
	before, _ := h.Mark()
	h.kill()
	h.deleteState()
	h.start()
	step.call(wire.OpRead)
	h.run(3 * time.Second)
	after := readyMark(func() *Node { return h.Node }, h.run)

	groups := map[string][2]api.Booked{"GPUs": {before.GPUs, after.GPUs}, "host": {before.Host, after.Host}}
	for name, marks := range groups {
		first, second := marks[0], marks[1]
		if first.Sensors != 3 || second.Total <= 0 || second.Total > first.Total/10 || second.Jobs > second.Total {
			t.Errorf("the %s had %+v, and then %+v", name, first, second)
		}
	}
}
