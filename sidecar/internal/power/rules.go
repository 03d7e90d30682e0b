package power

import (
	"cmp"
	"maps"
	"slices"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu"
)

// floorPercent is the floor of a GPU that names no least limit, as a share of its default limit.
const floorPercent = 40

// Limits are written in whole watts, because amdgpu drops the rest, and the write would then not read back.
func roundDown(power units.Power) units.Power { return power / units.Watt * units.Watt }

func roundUp(power units.Power) units.Power { return roundDown(power + units.Watt - 1) }

// leastLimit is the lowest limit that a GPU is ever given, if its baseline is no lower.
func leastLimit(limits gpu.LimitRange, baseline units.Power) units.Power {
	if limits.Least > 0 {
		return roundUp(limits.Least)
	}
	return roundUp(cmp.Or(limits.Default, baseline) * floorPercent / 100)
}

// jobRequest is what the steps of one job ask of one sensor, taken together.
type jobRequest struct {
	hasCap          bool
	isDefault       bool
	asked           units.Power // 0 for a percentage of a baseline that is unknown
	granted         units.Power // asked, within what the sensor and the site allow; the baseline if there is no cap
	slowdownPercent float64
}

// add takes in one step's request. The lowest cap and the lowest ceiling win, and any cap wins over a default.
func (j *jobRequest) add(r Request, baseline units.Power) {
	j.slowdownPercent = max(j.slowdownPercent, r.SlowdownPercent)
	if r.Cap.IsZero() {
		return
	}
	asked := r.Cap.Of(baseline)
	replacesDefault := j.isDefault && !r.Default
	isLower := j.isDefault == r.Default && asked < j.asked
	if !j.hasCap || replacesDefault || isLower {
		j.hasCap, j.isDefault, j.asked = true, r.Default, asked
	}
}

// demand is what all the jobs on one sensor ask of it.
type demand struct {
	jobs      map[uint32]jobRequest
	ownClocks bool
	// limit is the highest that any job is granted, so that no job slows another. isDefault is that job's.
	limit     units.Power
	isDefault bool
	// slowdownPercent is the least that any job accepts, for the same reason.
	slowdownPercent float64
}

// demandOf combines the requests on a sensor. least is the lowest cap that a job may have.
func demandOf(holders []Holder, least, baseline units.Power) demand {
	d := demand{jobs: map[uint32]jobRequest{}, limit: baseline}
	for _, holder := range holders {
		job := d.jobs[holder.Job]
		job.add(holder.Request, baseline)
		d.jobs[holder.Job] = job
		d.ownClocks = d.ownClocks || holder.OwnClocks
	}
	for i, id := range slices.Sorted(maps.Keys(d.jobs)) {
		job := d.jobs[id]
		job.granted = baseline
		if job.hasCap && job.asked < baseline {
			job.granted = min(max(roundDown(job.asked), least), baseline)
		}
		d.jobs[id] = job
		if i == 0 || job.granted > d.limit {
			d.limit, d.isDefault = job.granted, job.isDefault
		}
		if i == 0 || job.slowdownPercent < d.slowdownPercent {
			d.slowdownPercent = job.slowdownPercent
		}
	}
	return d
}

// ceilingFor is the lowest of the ascending clocks at which work takes at most this much longer than at the top clock.
// It is 0 if that is the top clock.
func ceilingFor(clocks []int, slowdownPercent float64) int {
	for i := 0; i < len(clocks)-1; i++ {
		top := clocks[len(clocks)-1]
		if float64(clocks[i])*(100+slowdownPercent) >= float64(top)*100 {
			return clocks[i]
		}
	}
	return 0
}

// share is one sensor's part in the split of a budget. One whose limit cannot be changed has floor equal to wanted.
type share struct {
	floor, wanted units.Power
	allocated     bool
}

// split gives each sensor's limit under a budget, which is 0 for none. If the wanted limits do not fit, each sensor
// gets its floor, and the allocated ones share the rest equally, each up to its wanted limit.
func split(budget units.Power, shares []share) []units.Power {
	limits := make([]units.Power, len(shares))
	var total units.Power
	for i, s := range shares {
		limits[i] = s.wanted
		total += s.wanted
	}
	if budget == 0 || total <= budget {
		return limits
	}

	left := budget
	var sharing []int
	for i, s := range shares {
		limits[i] = s.floor
		left -= s.floor
		if s.allocated {
			sharing = append(sharing, i)
		}
	}
	left = max(left, 0)
	room := func(i int) units.Power { return shares[i].wanted - shares[i].floor }
	slices.SortStableFunc(sharing, func(a, b int) int { return cmp.Compare(room(a), room(b)) })
	for len(sharing) > 0 && room(sharing[0]) <= left/units.Power(len(sharing)) {
		limits[sharing[0]] = shares[sharing[0]].wanted
		left -= room(sharing[0])
		sharing = sharing[1:]
	}
	for _, i := range sharing {
		limits[i] += roundDown(left / units.Power(len(sharing)))
	}
	return limits
}
