package ledger

import (
	"math"
	"slices"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/meter"
	"github.com/stepwatt/stepwatt/sidecar/internal/units"
)

// Whole is all of a sensor, in the unit of Portion.
const Whole = 1_000_000

// lateness is longer than a meter takes to make good what a failing counter left out.
const lateness = time.Minute

// Book gives a sensor's usage to those who held any part of it throughout. Someone who arrived well
// into the span gets a gap instead: nothing says how much of the energy came after them.
func (l *Ledger) Book(sensor string, usage meter.Usage) {
	account := l.account(sensor)
	account.Total += usage.Energy
	account.Unallocated += usage.Energy

	account.Departed = slices.DeleteFunc(account.Departed, func(d Departure) bool { return d.Until < usage.From-lateness })

	since := min(usage.From+Prompt, usage.To-1)
	for _, s := range l.split(sensor, usage.Energy, since, l.absentees(sensor, since, usage.To)) {
		s.tab.Figure.Energy += s.amount
		s.tab.Figure.Whole += usage.Energy
		s.tab.Figure.Add(usage.Quality)
		s.tab.Figure.Estimated = s.tab.Figure.Estimated || s.estimated
		s.tab.Figure.ByActivity = s.tab.Figure.ByActivity || s.byActivity
		s.tab.Through = max(s.tab.Through, usage.To)
		if s.ofJob {
			account.Unallocated -= s.amount
			account.Jobs += s.amount
		}
	}
	for _, job := range l.Jobs {
		job.Tabs[sensor].skipTo(usage.To)
		for _, step := range job.Steps {
			step.Tabs[sensor].skipTo(usage.To)
		}
	}
}

// absentees stand in for the jobs that shared a span but cannot be charged for it, having left or been
// registered late. Their share is unallocated, and no burden on their neighbours.
func (l *Ledger) absentees(sensor string, since, to time.Duration) (jobs []*Job) {
	add := func(parts []Holding, share int) {
		jobs = append(jobs, &Job{Share: share, Holder: Holder{Tabs: map[string]*Tab{sensor: {Parts: parts}}}})
	}
	for _, d := range l.account(sensor).Departed {
		if d.Since < to && d.Until > since {
			add(d.Parts, d.Share)
		}
	}
	for _, job := range l.Jobs {
		if tab := job.Tabs[sensor]; tab.heldBy(math.MaxInt64) && !tab.heldBy(since) && job.Began < to-Prompt {
			add(tab.Parts, job.Share)
		}
	}
	return jobs
}

func (t *Tab) skipTo(at time.Duration) {
	if t.heldBy(at) && at > t.Through {
		t.Figure.Gap += at - t.Through
		t.Through = at
	}
}

func (t *Tab) heldBy(at time.Duration) bool {
	return t != nil && len(t.Parts) > 0 && !t.Suspended && t.Since <= at
}

// SetActivity says how busy each job has lately kept a sensor's GPU.
func (l *Ledger) SetActivity(sensor string, activity map[*Job]int) {
	l.account(sensor).activity = activity
}

// Portion is the share of a sensor that now goes to the holder, out of Whole.
func (l *Ledger) Portion(h *Holder, sensor string) int64 {
	for _, s := range l.split(sensor, Whole, math.MaxInt64, nil) {
		if s.tab == h.Tabs[sensor] {
			return int64(s.amount)
		}
	}
	return 0
}

type slice struct {
	holder                       *Holder
	tab                          *Tab
	amount                       units.Energy
	ofJob, estimated, byActivity bool
}

// split divides an amount among those who have held the sensor since the given time. With no absentees,
// the jobs' slices add up to the amount exactly.
func (l *Ledger) split(sensor string, amount units.Energy, since time.Duration, absentees []*Job) []slice {
	jobs := slices.DeleteFunc(slices.Clone(l.Jobs), func(j *Job) bool { return !j.Tabs[sensor].heldBy(since) })
	present := len(jobs)
	jobs = append(jobs, absentees...)
	weights := activityWeights(jobs, l.account(sensor).activity)
	byActivity := weights != nil && len(jobs) > 1
	if weights == nil {
		weights = shareWeights(jobs, sensor)
	}
	var remaining int64
	for _, weight := range weights {
		remaining += weight
	}

	var result []slice
	for i, job := range jobs[:present] {
		own := slice{
			holder: &job.Holder, tab: job.Tabs[sensor], amount: units.Scale(amount, weights[i], remaining),
			ofJob: true, estimated: len(jobs) > 1, byActivity: byActivity,
		}
		amount, remaining = amount-own.amount, remaining-weights[i]
		result = append(append(result, own), splitAmongSteps(job, sensor, own, since)...)
	}
	return result
}

// activityWeights is nil unless every job has shown some activity.
func activityWeights(jobs []*Job, activity map[*Job]int) []int64 {
	var weights []int64
	for _, job := range jobs {
		if activity[job] <= 0 {
			return nil
		}
		weights = append(weights, int64(activity[job]))
	}
	return weights
}

// shareWeights weighs each part by its size, and divides it among its jobs by their shards or MPS
// percentages, or if any has none, equally.
func shareWeights(jobs []*Job, sensor string) []int64 {
	type tenancy struct{ jobs, shares, withShare int64 }
	parts := map[int]tenancy{}
	for _, job := range jobs {
		for _, part := range job.Tabs[sensor].Parts {
			t := parts[part.Index]
			parts[part.Index] = tenancy{t.jobs + 1, t.shares + int64(job.Share), t.withShare + int64(min(job.Share, 1))}
		}
	}
	weights := make([]int64, len(jobs))
	for i, job := range jobs {
		for _, part := range job.Tabs[sensor].Parts {
			num, den := int64(1), parts[part.Index].jobs
			if t := parts[part.Index]; t.withShare == t.jobs {
				num, den = int64(job.Share), t.shares
			}
			weights[i] += max(1, int64(part.Size)*Whole*num/den)
		}
	}
	return weights
}

// splitAmongSteps divides a job's slice among the parts that its numbered steps use. Steps on one part
// each see all of it, and the batch and interactive steps see all that the job does.
func splitAmongSteps(job *Job, sensor string, ofJob slice, since time.Duration) []slice {
	inUse := map[int]int64{}
	for _, step := range job.Steps {
		if tab := step.Tabs[sensor]; tab.heldBy(since) && step.ID.Numbered() {
			for _, part := range tab.Parts {
				inUse[part.Index] = int64(part.Size)
			}
		}
	}
	var total int64
	for _, size := range inUse {
		total += size
	}

	var result []slice
	for _, step := range job.Steps {
		tab := step.Tabs[sensor]
		if !tab.heldBy(since) {
			continue
		}
		s := slice{holder: &step.Holder, tab: tab, amount: ofJob.amount, estimated: ofJob.estimated, byActivity: ofJob.byActivity}
		if size := tab.Size(); step.ID.Numbered() && size < total {
			s.amount, s.estimated = units.Scale(s.amount, size, total), true
		}
		result = append(result, s)
	}
	return result
}

// Size is the sum of the sizes of the parts held.
func (t *Tab) Size() (size int64) {
	for _, part := range t.Parts {
		size += int64(part.Size)
	}
	return size
}
