// Package ledger gives each sensor's joules to the jobs and steps that hold it, by the rules in docs/who-pays.md.
// It does no I/O.
//
// A step is started with Open and given its GPUs with Hold. Book then charges it for each span of time that a meter
// reports, Read notes what Slurm was told, and Close turns that into a Record. A sensor is "booked up to" the end of
// the last span that Book was given.
//
// An instant of type time.Duration is the time since boot. The exported fields, as JSON, are the stored form of a
// ledger. Their JSON names must not change, even where they differ from the fields' names, as "tabs" does.
package ledger

import (
	"slices"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/hostledger"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/phases"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

// Ledger is one node's accounts. It is not safe for concurrent use.
type Ledger struct {
	// Booted is the wall-clock time of the boot, which dates the records.
	Booted   time.Time           `json:"booted"`
	Accounts map[string]*Account `json:"accounts"` // by sensor
	Jobs     []*Job              `json:"jobs"`
	// Host is nil if the host has never been measured.
	Host  *hostledger.Ledger `json:"host,omitempty"`
	Bases []KeptBasis        `json:"bases,omitempty"`
	// Measured is the time that the accounts cover, summed over the sensors.
	Measured time.Duration `json:"measured,omitempty"`
	// Courses must be set before any step has phases.
	Courses phases.Courses `json:"-"`

	byStepd  map[slurm.Stepd]*Step
	bySensor map[string][]jobOnSensor // a cache for jobsOn, cleared whenever a charge comes or goes

	listeningSince time.Duration // see StartListening
}

// Account is where one sensor's joules went: Total equals Jobs plus Unallocated.
type Account struct {
	Total       units.Energy `json:"total"`
	Jobs        units.Energy `json:"jobs"`
	Unallocated units.Energy `json:"unallocated"`
	// Carried is the part of Total that resumed jobs had used before this ledger measured it.
	Carried units.Energy `json:"carried,omitempty"`
	// Departed are the jobs that have left the sensor to others. Energy from their time may be booked later.
	Departed []Departure `json:"departed,omitempty"`

	activity      map[*Job]int  // see SetActivity
	nextReadingAt time.Duration // until then, RecordReadings skips readings that have no load
}

// Departure is what a job held of a shared sensor, and when.
type Departure struct {
	Parts []Holding     `json:"parts"`
	Share int           `json:"share"`
	Since time.Duration `json:"since"`
	Until time.Duration `json:"until"`
}

// New returns an empty ledger.
func New() *Ledger {
	return &Ledger{
		Accounts: map[string]*Account{},
		byStepd:  map[slurm.Stepd]*Step{},
		bySensor: map[string][]jobOnSensor{},
	}
}

// Relink makes a ledger that was decoded from JSON ready for use.
func (l *Ledger) Relink() {
	l.byStepd = map[slurm.Stepd]*Step{}
	l.bySensor = map[string][]jobOnSensor{}
	for _, job := range l.Jobs {
		for _, step := range job.Steps {
			step.job = job
			l.byStepd[step.Stepd] = step
		}
	}
}

// Steps lists the running steps.
func (l *Ledger) Steps() []*Step {
	steps := make([]*Step, 0, len(l.byStepd))
	for _, job := range l.Jobs {
		steps = append(steps, job.Steps...)
	}
	return steps
}

// Find returns the step that this slurmstepd runs, or nil.
func (l *Ledger) Find(stepd slurm.Stepd) *Step { return l.byStepd[stepd] }

// Open starts a step, which holds nothing yet, and with a job's first step, the job. An earlier run of the job counts
// as another job, and so does an earlier job that had the same id.
func (l *Ledger) Open(info JobInfo, id slurm.Step, stepd slurm.Stepd, began time.Duration) *Step {
	job := l.findOrAddJob(info, began)
	step := &Step{Holder: l.newHolder(began), ID: id, Stepd: stepd, job: job}
	job.Steps = append(job.Steps, step)
	l.byStepd[stepd] = step
	return step
}

func (l *Ledger) findOrAddJob(info JobInfo, began time.Duration) *Job {
	for _, job := range l.Jobs {
		if job.sameRun(info) {
			return job
		}
	}
	job := &Job{JobInfo: info, Holder: l.newHolder(began), Partial: true, Basis: l.takeKeptBasis(info)}
	l.Jobs = append(l.Jobs, job)
	return job
}

// Allocation is what a step and its job hold.
type Allocation struct {
	Step, Job Holdings
	JobKnown  bool // false if the job may hold more than Job lists
	Probed    bool // Step is confirmed by the devices that the kernel lets the step open
	Share     int  // the job's shards, or percent of MPS
	// Node has all the GPUs that Slurm offers on the node.
	Node Holdings
}

// Hold sets what the step and its job hold from now on. Those sensors must be booked up to now.
func (l *Ledger) Hold(s *Step, allocation Allocation, now time.Duration) {
	clear(l.bySensor)
	for _, part := range slices.Concat(allocation.Step.Metered, allocation.Job.Metered) {
		l.account(part.Sensor)
	}
	s.hold(allocation.Step, now)
	job := s.job
	job.Share = max(job.Share, allocation.Share)
	// A numbered step knows no more about the job's GPUs than its batch or extern step does. So it replaces what
	// is known only while that is incomplete.
	incomplete := job.Partial || job.Unmetered > 0
	if allocation.JobKnown && (incomplete || !s.ID.Numbered()) {
		job.Partial = false
		job.hold(allocation.Job, now)
	} else if job.Partial {
		job.add(allocation.Job, now)
		job.Unmetered = max(job.Unmetered, allocation.Step.Unmetered, allocation.Job.Unmetered)
	}
	if job.Partial || allocation.Probed {
		job.add(allocation.Step, now)
	}
}

// CreditAtLeast brings a resumed step's and job's figures for a sensor up to what they are known to have used.
// The joules come out of the unallocated ones, as far as this ledger has measured them.
func (l *Ledger) CreditAtLeast(s *Step, sensor string, step, job Figure) {
	s.raise(sensor, step)
	credit := s.job.raise(sensor, job)
	account := l.account(sensor)
	carried := max(0, credit-account.Unallocated)
	account.Total += carried
	account.Carried += carried
	account.Jobs += credit
	account.Unallocated -= credit - carried
}

// CountJobs counts the jobs that hold any part of a sensor, up to a limit.
func (l *Ledger) CountJobs(sensor string, limit int) (count int) {
	for _, j := range l.jobsOn(sensor) {
		if j.charge == nil || len(j.charge.Parts) == 0 {
			continue
		}
		count++
		if count == limit {
			break
		}
	}
	return count
}

// Shareable reports whether a sensor is held in part, so that other jobs may hold it too.
func (l *Ledger) Shareable(sensor string) bool {
	for _, job := range l.Jobs {
		if job.Charges[sensor].heldBy(anyTime) && !job.Owns(&job.Holder, sensor) {
			return true
		}
	}
	return false
}

// account returns a sensor's account, which it opens if there is none.
func (l *Ledger) account(sensor string) *Account {
	if l.Accounts[sensor] == nil {
		l.Accounts[sensor] = &Account{}
	}
	return l.Accounts[sensor]
}
