package power

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

var errShared = errors.New("another job shares this GPU's sensor, and must not be slowed")

// describe says how far the devices have followed a plan.
func describe(g goal, p plan) State {
	state := State{Enabled: g.Enabled, Budget: p.budget, BudgetUntil: p.until}
	var total units.Power
	for _, t := range p.targets {
		total += t.atMost()
		x := Sensor{
			ID: t.id, Baseline: t.Baseline, Floor: t.floor(), Limit: t.Last, CeilingMHz: t.ceilingMHz,
			Problem: text(cmp.Or(t.readErr, t.writeErr, t.clockErr)), Caps: map[uint32][]api.Cap{},
		}
		if t.Last < t.Baseline {
			x.By = t.by
		}
		for id, job := range t.demand.jobs {
			caps := slices.Concat(t.powerCaps(g, job), t.clockCaps(g, job))
			if len(caps) > 0 {
				x.Caps[id] = caps
			}
		}
		state.Sensors = append(state.Sensors, x)
	}
	if p.budget > 0 {
		state.Over = max(total-p.budget, 0)
	}
	return state
}

func (s State) hasProblem() bool {
	return slices.ContainsFunc(s.Sensors, func(x Sensor) bool { return x.Problem != "" })
}

func text(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// powerCaps gives what became of a job's cap, and any lower limit that holds for another reason.
func (t target) powerCaps(g goal, job jobRequest) (caps []api.Cap) {
	own := api.Cap{Sensor: t.id, By: originOf(job.isDefault), BaselineWatts: watts(t.Baseline)}
	own.AskedWatts = watts(job.asked)
	own.Problem = text(t.capProblem(g, job))

	switch {
	case t.Last == t.Baseline:
	case job.hasCap && t.by != api.CapByBudget && t.Last >= t.wanted:
		own.Watts = watts(t.Last)
	default:
		other := api.Cap{Sensor: t.id, Watts: watts(t.Last), BaselineWatts: watts(t.Baseline)}
		other.By = cmp.Or(t.by, api.CapByJob)
		if t.Last < t.limit && t.writeErr != nil {
			other.Problem = "an earlier limit is still in force: " + t.writeErr.Error()
		}
		caps = append(caps, other)
	}
	if own.Watts != nil || own.Problem != "" {
		caps = append(caps, own)
	}
	return caps
}

// capProblem says why a job does not have the cap that it asked for. Of a default, which the user did not ask for,
// only a failure is told.
func (t target) capProblem(g goal, job jobRequest) error {
	failure := cmp.Or(t.readErr, t.writeErr)
	switch {
	case !job.hasCap || (job.isDefault && !g.Enabled):
		return nil
	case g.whyNoCaps() != nil:
		return g.whyNoCaps()
	case failure != nil && (t.Last == 0 || t.Last > t.wanted):
		return failure
	case job.isDefault:
		return nil
	case job.asked > t.Baseline:
		return fmt.Errorf("%s is above the GPU's own limit of %s", spell(job.asked), spell(t.Baseline))
	case t.Last > job.granted:
		return errShared
	case job.asked < job.granted:
		return fmt.Errorf("%s is below the least cap, which is %s", spell(job.asked), spell(job.granted))
	default:
		return nil
	}
}

// clockCaps gives what became of a job's bound on slowdown.
func (t target) clockCaps(g goal, job jobRequest) []api.Cap {
	if job.slowdownPercent == 0 {
		return nil
	}
	c := api.Cap{Sensor: t.id, By: api.CapByJob, SlowdownPercent: job.slowdownPercent, CeilingMHz: t.ceilingMHz}
	c.Problem = text(t.clockProblem(g, job))
	return []api.Cap{c}
}

func (t target) clockProblem(g goal, job jobRequest) error {
	failure := cmp.Or(g.whyNoCeiling(t.demand), t.clockErr)
	switch {
	case failure != nil:
		return failure
	case t.slowdownPercent < job.slowdownPercent:
		return errShared
	case t.ceilingMHz != 0:
		return nil
	case t.readErr != nil:
		return t.readErr
	default:
		return fmt.Errorf("the GPU has no lower clock that is within %g%% of its top clock", job.slowdownPercent)
	}
}
