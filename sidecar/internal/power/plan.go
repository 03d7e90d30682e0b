package power

import (
	"cmp"
	"errors"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

// ErrDisabled means that the site has not allowed any write to a GPU.
var ErrDisabled = errors.New("power caps are off on this node: they need enabled = true under [power]")

var (
	errUnattended = errors.New("the sidecar is paused or stopped")
	errNoSlowdown = errors.New("slowdown is off on this node: it needs allow_slowdown = true under [power]")
	errOwnClocks  = errors.New("the GPU's clocks are left to --gpu-freq or GpuFreqDef")
)

// goal is what a pass is to bring about.
type goal struct {
	Settings
	holders Holders
	budget  Budget
	// unattended is set if nobody will follow the jobs from now on. Their caps are lifted, as nobody would lift them
	// later, and every GPU counts as allocated, as any may become so.
	unattended bool
	now        time.Time
	routine    bool // only the passing of time has brought this pass about
}

// whyNoCaps says why no job's request is followed, if none is.
func (g goal) whyNoCaps() error {
	switch {
	case !g.Enabled:
		return ErrDisabled
	case g.unattended:
		return errUnattended
	default:
		return nil
	}
}

// whyNoCeiling says why a sensor gets no ceiling whatever its jobs ask, if it gets none.
func (g goal) whyNoCeiling(d demand) error {
	switch {
	case g.whyNoCaps() != nil:
		return g.whyNoCaps()
	case !g.AllowSlowdown:
		return errNoSlowdown
	case d.ownClocks:
		return errOwnClocks
	default:
		return nil
	}
}

// leastCap is the lowest cap that a job may have on a device.
func (g goal) leastCap(d *device) units.Power {
	return max(d.floor(), roundUp(g.LeastCap.Of(d.Baseline)))
}

// target is what one device should be set to.
type target struct {
	*device
	demand          demand
	wanted          units.Power // the limit but for the budget
	limit           units.Power
	slowdownPercent float64
}

// plan is what all of the devices should be set to.
type plan struct {
	targets []target
	budget  units.Power
	until   time.Time
}

// planFor applies the rules. It does no I/O. A device that is stuck, or cannot be read, keeps its limit.
func planFor(g goal, devices []*device, stuck map[*device]bool) plan {
	var p plan
	var shares []share
	var baselines units.Power
	for _, d := range devices {
		holders := g.holders[d.id]
		t := target{device: d, demand: demandOf(holders, g.leastCap(d), d.Baseline), wanted: d.Baseline}
		if g.whyNoCaps() == nil {
			t.wanted = t.demand.limit
		}
		if g.whyNoCeiling(t.demand) == nil {
			t.slowdownPercent = t.demand.slowdownPercent
		}
		s := share{floor: d.floor(), wanted: t.wanted, allocated: g.unattended || len(holders) > 0}
		if stuck[d] || d.readErr != nil {
			s = share{floor: d.atMost(), wanted: d.atMost()}
		}
		p.targets = append(p.targets, t)
		shares = append(shares, s)
		baselines += cmp.Or(d.Baseline, d.highest)
	}
	if g.Enabled {
		p.budget, p.until = lowerBudget(g.NodeCap, g.budget, baselines)
	}
	for i, limit := range split(p.budget, shares) {
		p.targets[i].limit = limit
	}
	return p
}
