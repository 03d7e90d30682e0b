package ledger

import (
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api/snapshot"
	"github.com/stepwatt/stepwatt/sidecar/internal/governor"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/phases"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

// Step is a running step.
type Step struct {
	Holder
	ID        slurm.Step      `json:"step"`
	Stepd     slurm.Stepd     `json:"stepd"`
	Launched  bool            `json:"launched,omitempty"`
	Admission *AdmissionState `json:"passage,omitempty"`
	Phases    *phases.Log     `json:"phases,omitempty"` // nil until its first mark
	// RunsJob is set for a batch step, and for an srun that made its own job.
	RunsJob bool `json:"runs_job,omitempty"`

	job *Job
}

// AdmissionState is what a step asked the governor for, the answer, and what is reserved for the step.
type AdmissionState struct {
	Gate        Gate                  `json:"gate"`
	Request     governor.Request      `json:"request"`
	Reservation *governor.Reservation `json:"reservation,omitempty"`
}

// Gate is the governor's decision on a step.
type Gate struct {
	Mode string `json:"mode"` // the governor's; with "observe", the decision was not acted on
	governor.Decision
	Waited    time.Duration `json:"waited,omitempty"`
	WaitedFor string        `json:"waited_for,omitempty"`
}

// Job is the job that the step belongs to.
func (s *Step) Job() *Job { return s.job }

// Billed is the holder whose energy Slurm is told for the step. For the extern step, that is its job.
func (s *Step) Billed() *Holder {
	if s.ID == slurm.Extern {
		return &s.job.Holder
	}
	return &s.Holder
}

// Launch starts the step's count afresh, as its tasks are about to run. The job still pays for what was used before.
func (s *Step) Launch(now time.Duration) {
	s.Launched = true
	s.Began = now
	s.ReadAt = now
	s.missedStart = false
	s.restartCaps(now)
	for _, charge := range s.Charges {
		charge.Since = now
		charge.Through = max(charge.Through, now)
		charge.Figure = Figure{}
		charge.Read = Figure{}
		charge.Opened = charge.position
		charge.Track = snapshot.Track{}
	}
}

// Read notes that Slurm has been told the step's figures. The step's record will have the last that Slurm was told.
// The job's figures are noted too, until its extern step has ended.
func (s *Step) Read(now time.Duration) {
	s.read(now)
	if !s.job.ExternEnded {
		s.job.read(now)
	}
}

// Exempt keeps Book from charging the step and its job for any span of the sensor's that began before this time.
// It is for time whose energy they are credited with in another way.
func (s *Step) Exempt(sensor string, until time.Duration) {
	for _, charge := range []*SensorCharge{s.Charges[sensor], s.job.Charges[sensor]} {
		if charge != nil {
			charge.Since = max(charge.Since, until+GraceTime)
			charge.Through = max(charge.Through, until)
		}
	}
}
