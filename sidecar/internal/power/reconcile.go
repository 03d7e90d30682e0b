package power

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

// retryRefusedAfter spaces the routine tries of a GPU that refuses a lower limit, as the kernel logs each refusal.
const retryRefusedAfter = 10 * time.Second

// reconciler brings the GPUs into line with a goal. Its methods must not overlap.
type reconciler struct {
	gpus    Devices
	save    func(Journal) error
	forEach func(count int, do func(i int))

	devices []*device
	budget  units.Power // that of the last plan
	settled bool
}

// inParallel keeps a GPU that is slow or hangs from delaying the others.
func inParallel(count int, do func(i int)) {
	var running sync.WaitGroup
	for i := range count {
		running.Go(func() { do(i) })
	}
	running.Wait()
}

// adopt takes over from whoever wrote the journal.
func (r *reconciler) adopt(journal Journal) {
	r.devices, r.budget = nil, journal.Budget
	r.findDevices() // first, so that they keep the order in which they were found
	for _, id := range slices.Sorted(maps.Keys(journal.GPUs)) {
		r.device(id).Entry = journal.GPUs[id]
	}
}

func (r *reconciler) device(id string) *device {
	for _, d := range r.devices {
		if d.id == id {
			return d
		}
	}
	d := &device{id: id}
	r.devices = append(r.devices, d)
	return d
}

// findDevices keeps a GPU that is missing, as it may come back with the limit that we gave it.
func (r *reconciler) findDevices() {
	found, replaced := r.gpus.GPUs()
	r.devices = slices.DeleteFunc(r.devices, func(d *device) bool { return slices.Contains(replaced, d.id) })
	for _, info := range found {
		d := r.device(info.ID)
		d.Vendor, d.highest = info.Vendor, info.MaxPowerLimit
	}
}

// journal has each GPU that is changed. Under a budget it has them all, so that one that is missing after a restart
// still counts.
func (r *reconciler) journal() Journal {
	journal := Journal{Budget: r.budget, Settled: r.settled, GPUs: map[string]Entry{}}
	for _, d := range r.devices {
		if d.Changed() || (r.budget > 0 && d.Baseline > 0) {
			journal.GPUs[d.id] = d.Entry
		}
	}
	return journal
}

// pass is the one routine that writes to the GPUs. It reads every limit, lowers those that are too high, and only
// then raises those that are too low.
func (r *reconciler) pass(g goal) State {
	r.settled = false
	r.findDevices()
	r.forEach(len(r.devices), func(i int) { r.devices[i].read(r.gpus) })
	for _, d := range r.devices {
		d.Steps = askingSteps(g.holders[d.id])
	}

	p, stuck, lowered := r.lower(g)
	var low []target
	for _, t := range p.targets {
		switch {
		case stuck[t.device] || t.readErr != nil:
		case t.limit == t.Last:
			t.Next, t.writeErr = 0, nil
		case t.limit > t.Last && lowered:
			low = append(low, t)
		}
	}
	// A GPU that cannot be raised keeps its share, or each pass would move that to the others and back.
	r.write(low)
	r.setCeilings(p.targets)

	p = planFor(g, r.devices, stuck)
	for _, t := range p.targets {
		t.by = cmp.Or(t.origin(), t.by)
	}
	state := describe(g, p)
	r.settled = g.unattended && !state.hasProblem()
	_ = r.save(r.journal()) // the one on disk already covers every write
	return state
}

func askingSteps(holders []Holder) (steps []string) {
	for _, holder := range holders {
		if holder.Asks() {
			steps = append(steps, holder.Step)
		}
	}
	slices.Sort(steps)
	return steps
}

// lower plans and writes until no limit is above its target, and reports whether it got there. A GPU that fails is
// stuck for this pass, and the next round takes from the others what it would have given up.
func (r *reconciler) lower(g goal) (p plan, stuck map[*device]bool, done bool) {
	stuck = map[*device]bool{}
	for range len(r.devices) + 3 {
		p = planFor(g, r.devices, stuck)
		r.budget = p.budget
		high := slices.DeleteFunc(slices.Clone(p.targets), func(t target) bool { return t.limit >= t.Last })
		if len(high) == 0 {
			return p, stuck, true
		}
		due := slices.DeleteFunc(slices.Clone(high), func(t target) bool {
			return g.routine && t.writeErr != nil && g.now.Sub(t.refusedAt) < retryRefusedAfter
		})
		r.write(due)
		for _, t := range due {
			if t.writeErr != nil && t.readErr == nil {
				t.refusedAt = g.now
			}
		}
		for _, t := range high {
			stuck[t.device] = t.writeErr != nil
		}
	}
	return p, stuck, false
}

// write journals these limits, and then sets them. Without the journal, it only returns GPUs to their baselines: a
// limit that the journal does not know is taken for the baseline, which these are.
func (r *reconciler) write(targets []target) {
	if len(targets) == 0 {
		return
	}
	before := make([]units.Power, len(targets))
	for i, t := range targets {
		before[i], t.Next = t.Next, t.limit
		t.MayBeClamped = t.limits.Clamps
	}
	saveErr := r.save(r.journal())
	r.forEach(len(targets), func(i int) {
		t := targets[i]
		if saveErr != nil && t.limit != t.Baseline {
			t.Next, t.MayBeClamped, t.writeErr = before[i], false, unjournalled(saveErr)
			return
		}
		t.write(r.gpus)
	})
}

func unjournalled(err error) error { return fmt.Errorf("the journal cannot be written: %w", err) }

// setCeilings unlocks only the clocks that the journal has as locked, so an admin's own lock is otherwise left alone.
func (r *reconciler) setCeilings(targets []target) {
	var changing []target
	for _, t := range targets {
		if t.slowdownPercent > 0 || t.ClocksLocked {
			changing = append(changing, t)
		} else {
			t.clockErr = nil
		}
	}
	r.forEach(len(changing), func(i int) {
		t := changing[i]
		if t.slowdownPercent > 0 && t.clocks == nil && t.readErr == nil {
			t.readClocks(r.gpus)
		}
	})

	wasLocked := make([]bool, len(changing))
	for i, t := range changing {
		wasLocked[i] = t.ClocksLocked
		t.ClocksLocked = t.ClocksLocked || t.needsLock()
	}
	var saveErr error
	if slices.ContainsFunc(changing, target.needsLock) {
		saveErr = r.save(r.journal())
	}
	r.forEach(len(changing), func(i int) {
		t := changing[i]
		switch {
		case t.ceiling() == 0 && t.ClocksLocked:
			t.unlockClocks(r.gpus)
		case !t.needsLock():
		case saveErr != nil && !wasLocked[i]:
			t.ClocksLocked, t.clockErr = false, unjournalled(saveErr)
		default:
			refused := t.lockClocks(r.gpus, t.ceiling())
			t.ClocksLocked = wasLocked[i] || !refused
		}
	})
}

// ceiling is the one that the device should have, or 0.
func (t target) ceiling() int { return ceilingFor(t.clocks, t.slowdownPercent) }

func (t target) needsLock() bool {
	return t.readErr == nil && t.ceiling() != 0 && (t.ceiling() != t.ceilingMHz || t.mayBeReset)
}

// preview gives the state that a pass would leave if no write failed that has not already. It does no I/O.
func (r *reconciler) preview(g goal) State {
	var copies []*device
	stuck := map[*device]bool{}
	for _, d := range r.devices {
		copied := new(*d)
		copies = append(copies, copied)
		stuck[copied] = d.writeErr != nil
	}
	p := planFor(g, copies, stuck)
	for _, t := range p.targets {
		if t.readErr == nil {
			t.Last = t.limit
		}
		t.by = cmp.Or(t.origin(), t.by)
	}
	return describe(g, p)
}

// origin says who asked for the limit that the device has. It is "" if nobody does now.
func (t target) origin() api.CapOrigin {
	switch {
	case t.readErr != nil || t.Last == t.Baseline || (t.writeErr != nil && t.Last < t.limit):
		return ""
	case t.Last < t.wanted || t.wanted == t.Baseline:
		return api.CapByBudget
	default:
		return originOf(t.demand.isDefault)
	}
}

func originOf(isDefault bool) api.CapOrigin {
	if isDefault {
		return api.CapByPartition
	}
	return api.CapByJob
}
