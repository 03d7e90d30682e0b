package view

import (
	"iter"
	"slices"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/measure/sampler"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/ledger"
)

// Running is a copy of a running step's or job's record, which can be used without the node's lock.
type Running struct {
	Record     ledger.Record
	milliwatts *int64 // of its GPUs
	hostPower  *units.Power
}

// Brief is the record as the status lists it.
func (r Running) Brief() api.Usage { return r.asRunning(r.Record.Brief()) }

// Usage is all of the record.
func (r Running) Usage() api.Usage { return r.asRunning(r.Record.Usage()) }

// asRunning gives the usage its present power, and no end.
func (r Running) asRunning(usage api.Usage) api.Usage {
	if r.milliwatts != nil {
		usage.Watts = new(float64(*r.milliwatts) / 1000)
	}
	if r.hostPower != nil && usage.Host != nil {
		usage.Host.Watts = new(r.hostPower.Watts())
	}
	usage.End = time.Time{}
	return usage
}

// RunningRecords yields the wanted records of the running job with this name, if the viewer may see it.
func (v *View) RunningRecords(viewer api.Viewer, name api.JobName, wanted api.Steps) iter.Seq[Running] {
	var jobs []*ledger.Job
	for _, job := range v.ledger.Jobs {
		record := ledger.Record{JobInfo: job.JobInfo, Snapshot: job.Snapshot}
		if viewer.Sees(job.UID) && record.Is(name) {
			jobs = append(jobs, job)
		}
	}
	if len(jobs) == 0 {
		return slices.Values([]Running(nil))
	}
	reports := v.sensors.Reports()
	unbooked := v.accountant.UnbookedWithPortions()
	return v.copyRunning(jobs, wanted, reports, unbooked, true)
}

// AllRunningRecords yields the record of every running step and job.
func (v *View) AllRunningRecords() iter.Seq[Running] {
	jobs := slices.Clone(v.ledger.Jobs)
	return v.copyRunning(jobs, nil, v.sensors.Reports(), v.accountant.UnbookedWithPortions(), true)
}

// copyRunning yields each job's steps, and then the job. The node's state may change between any two, and
// whatever has ended by its turn is left out.
func (v *View) copyRunning(
	jobs []*ledger.Job, wanted api.Steps, reports []sampler.Report, unbooked map[string]ledger.Unbooked,
	withPhases bool,
) iter.Seq[Running] {
	portion := func(holder *ledger.Holder, sensor string) int64 { return unbooked[sensor].Portions[holder] }
	now := v.now()
	withPower := func(record ledger.Record, job *ledger.Job, step *ledger.Step) Running {
		running := Running{Record: record, milliwatts: powerShare(job.Billed(step), reports, portion).Milliwatts}
		power, known := v.ledger.HostPower(job, step, now)
		if known {
			running.hostPower = &power
		}
		return running
	}
	steps := make([][]*ledger.Step, len(jobs))
	for i, job := range jobs {
		steps[i] = slices.Clone(job.Steps)
	}
	return func(yield func(Running) bool) {
		for i, job := range jobs {
			for _, step := range steps[i] {
				ended := v.ledger.Find(step.Stepd) != step
				if ended || !wanted.Has(step.ID.String()) {
					continue
				}
				record := v.ledger.Preview(step, now, unbooked)
				if withPhases {
					v.ledger.AddPhases(&record, step)
				}
				if !yield(withPower(record, job, step)) {
					return
				}
			}
			if len(job.Steps) == 0 || !wanted.Has(api.JobItself) {
				continue
			}
			record := v.ledger.PreviewJob(job, now, unbooked)
			if !yield(withPower(record, job, nil)) {
				return
			}
		}
	}
}
