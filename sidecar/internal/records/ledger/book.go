package ledger

import (
	"slices"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/measure/meter"
)

// maxBookingDelay is how long a Departure is kept. It is longer than a meter takes to report the energy that a failing
// counter left out.
const maxBookingDelay = time.Minute

// Book charges a sensor's usage to those who held any part of it throughout the span. One that arrived well into the
// span gets a gap instead, since nothing says how much of the energy came after it.
func (l *Ledger) Book(sensor string, usage meter.Usage) {
	account := l.account(sensor)
	account.Total += usage.Energy
	account.Unallocated += usage.Energy
	l.Measured += usage.To - usage.From - usage.Gap

	longGone := func(d Departure) bool { return d.Until < usage.From-maxBookingDelay }
	account.Departed = slices.DeleteFunc(account.Departed, longGone)

	since := min(usage.From+GraceTime, usage.To-1)
	uncharged := l.unchargedJobs(sensor, since, usage.To)
	for p := range l.split(sensor, usage.Energy, since, uncharged) {
		figure := &p.charge.Figure
		figure.Energy += p.amount
		figure.SensorTotal += usage.Energy
		figure.Estimated = figure.Estimated || p.estimated
		figure.ByActivity = figure.ByActivity || p.byActivity
		p.charge.dropStuckReadings(usage.Quality, p.holder.Began)
		figure.Add(usage.Quality)
		p.charge.Through = max(p.charge.Through, usage.To)
		if p.ofJob {
			account.Unallocated -= p.amount
			account.Jobs += p.amount
		}
	}
	l.revise(sensor, usage.Revision)

	// Those who were not charged get their gap.
	for _, j := range l.jobsOn(sensor) {
		j.charge.skipTo(usage.To)
		for _, s := range j.steps {
			s.charge.skipTo(usage.To)
		}
	}
}

// unchargedJobs returns placeholders for the jobs that shared the sensor in a span but cannot be charged for it,
// because they have left or were registered late. Their share is unallocated, so that their neighbours do not pay it.
func (l *Ledger) unchargedJobs(sensor string, since, to time.Duration) (uncharged []jobOnSensor) {
	add := func(parts []Holding, share int) {
		charge := &SensorCharge{Parts: parts, Since: since}
		uncharged = append(uncharged, jobOnSensor{job: &Job{Share: share}, charge: charge})
	}
	for _, d := range l.account(sensor).Departed {
		if d.Since < to && d.Until > since {
			add(d.Parts, d.Share)
		}
	}
	for _, j := range l.jobsOn(sensor) {
		cameLate := j.charge.heldBy(anyTime) && !j.charge.heldBy(since)
		if cameLate && j.job.Began < to-GraceTime {
			add(j.charge.Parts, j.job.Share)
		}
	}
	return uncharged
}
