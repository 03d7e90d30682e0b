package accounting

import (
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/measure/sampler"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/ledger"
	"github.com/stepwatt/stepwatt/sidecar/wire"
)

// answerTime is the longest that a healthy GPU takes to be read for a request.
const answerTime = 100 * time.Millisecond

// Booking is the state of a job's sensors, just after they were booked for a request.
type Booking struct {
	Reports []sampler.Report
	Now     time.Duration
	until   time.Duration // how far the figures go
}

// BookRequest brings the figures of a registered step and its job up to date. Apply or Close must follow.
func (a *Accountant) BookRequest(step *ledger.Step, request wire.Request) Booking {
	if request.Op == wire.OpRead || request.Op == wire.OpEnd {
		a.StopDeferring()
	}
	until := a.bookForRequest(step, request)
	a.creditCheckpoint(step, a.registrations[step])
	updateSnapshot(step, request.Step.Spank)
	reports := a.recordSensorState(step)
	return Booking{Reports: reports, Now: a.now(), until: until}
}

// bookForRequest books the sensors of a step's job, and says until when.
func (a *Accountant) bookForRequest(step *ledger.Step, request wire.Request) (until time.Duration) {
	switch {
	case request.Op == wire.OpRead:
		return a.bookForRead(step, request.At)
	case request.Op == wire.OpEnd && len(step.Job().Steps) > 1 && step.Launched:
		// The step's figure is that of its last read. Booking now would only charge its job for a load that
		// has stopped, going by the last power reading.
	default:
		a.BookUpToNow(step.Job().Sensors())
	}
	return a.now()
}

// bookForRead books only up to Slurm's call: the step's load may have ended there, while the power readings
// still show it.
func (a *Accountant) bookForRead(step *ledger.Step, calledAt time.Duration) (until time.Duration) {
	at := min(max(calledAt, a.now()-answerTime), a.now())
	externReadsLater := step.Job().HasExtern()
	for _, sensor := range step.Job().Sensors() {
		bridgeTo := at
		if externReadsLater && step.Billed().Charges[sensor] == nil {
			bridgeTo = 0 // this sensor was not read for the request, and its load too may have stopped
		}
		a.bookQueued(sensor)
		a.book(sensor, a.meters.TakeEnergyForRead(sensor, bridgeTo, step.Alone(sensor)))
	}
	until = max(at, step.ReadAt, step.Job().ReadAt)
	for _, charge := range step.Billed().Charges {
		until = max(until, charge.Through)
	}
	return until
}

// Apply notes a step's launch, or that Slurm has read its figures. A request is timely if its plugin can still
// be waiting for the answer.
func (a *Accountant) Apply(step *ledger.Step, request wire.Request, booking Booking, timely bool) {
	justLaunched := request.Op == wire.OpLaunch && !step.Launched && booking.Now-request.At <= ledger.GraceTime
	switch {
	case justLaunched:
		a.launch(step, booking.Now)
	case request.Op != wire.OpBegin && timely:
		step.Read(booking.until)
		a.ledger.ReadHost(step, booking.until)
	case request.Op == wire.OpRead:
		step.MissRead(request.At)
	}
}

// launch starts the step's count afresh. Where it is alone on a sensor, the meter may revise its start later.
func (a *Accountant) launch(step *ledger.Step, now time.Duration) {
	step.Launch(now)
	step.Read(now)
	a.ledger.ReadHost(step, now)
	dropStepFigures(a.registrations[step].pending)
	for sensor, charge := range step.Charges {
		if step.Alone(sensor) {
			a.meters.BeginStep(sensor, charge.Since)
		}
	}
}

// Close ends a step at Slurm's last read. It returns the step's record, and after it the job's if that ends too.
func (a *Accountant) Close(step *ledger.Step, booking Booking) []ledger.Record {
	for _, report := range booking.Reports {
		if step.Billed().Charges[report.ID] != nil {
			step.RecordFinalSettings(report.ID, report.Settings)
		}
	}
	step.MissRead(a.unanswered[step])
	records := a.ledger.Close(step, booking.Now)
	a.ended.add(step.Stepd)
	a.forget(step, records)
	return records
}

// CloseInterrupted is Close for a step whose slurmstepd went without a word. It keeps all that was booked.
func (a *Accountant) CloseInterrupted(step *ledger.Step, now time.Duration) []ledger.Record {
	if step.RunsJob { // Slurm may take minutes to notice, and to end the extern step
		step.Job().Request = ledger.CapRequest{}
	}
	records := a.ledger.CloseInterrupted(step, now)
	a.forget(step, records)
	return records
}

// forget drops what was known of a closed step, and keeps its records for the next save.
func (a *Accountant) forget(step *ledger.Step, records []ledger.Record) {
	delete(a.registrations, step)
	delete(a.unanswered, step)
	if len(step.Job().Steps) == 0 {
		delete(a.restored, step.Job())
	}
	a.unsaved = append(a.unsaved, records...)
	a.changed = true
}
