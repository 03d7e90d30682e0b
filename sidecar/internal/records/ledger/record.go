package ledger

import (
	"slices"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/snapshot"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/hostledger"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

// Record is what a finished step or job used on this node.
type Record struct {
	JobInfo
	Step    *slurm.Step `json:"step"` // nil in a job's own record
	Start   time.Time   `json:"start"`
	End     time.Time   `json:"end"`
	Sensors []SensorUse `json:"sensors"`
	// Began is Start on the boot clock, which dates the doubts. Older releases did not store it.
	Began time.Duration `json:"began,omitempty"`
	// Outage means that the sidecar was not running for some of the time.
	Outage bool `json:"outage,omitempty"`
	// Unmetered counts the GPUs that had no sensor, and are in no figure.
	Unmetered int  `json:"unmetered,omitempty"`
	Partial   bool `json:"partial,omitempty"`
	// Interrupted means that the end was not seen. The record stops at the last time that the step was seen.
	Interrupted bool              `json:"interrupted,omitempty"`
	Gate        *Gate             `json:"gate,omitempty"`
	Share       int               `json:"share,omitempty"` // the job's shards, or percent of MPS
	Snapshot    snapshot.Snapshot `json:"snapshot,omitzero"`
	// Basis is empty in a record from an older release. Host is nil if the host was not measured.
	Basis api.Basis       `json:"basis,omitempty"`
	Host  *hostledger.Use `json:"host,omitempty"`
	Caps  []api.Cap       `json:"caps,omitempty"`
	// Only a step that was marked has these.
	Phases  []api.Phase  `json:"phases,omitempty"`
	Outside *api.Outside `json:"outside_phases,omitempty"`

	Previewed bool `json:"-"` // it is still running, and has no last read yet
}

// Is reports whether the record is of the job with this name.
func (r Record) Is(name api.JobName) bool {
	if name.ArrayTask != "" {
		return r.Snapshot.Step.ArrayTask == name.ArrayTask
	}
	return r.ID == name.ID
}

// SensorUse is one sensor's line in a record.
type SensorUse struct {
	Sensor string    `json:"sensor"`
	Parts  []Holding `json:"parts"`
	Figure
	Evidence

	Unbooked units.Energy `json:"-"` // the part of Figure that a preview has added
}

// Close ends a step, and returns its record as of Slurm's last read. If it was its job's last step, the job ends too,
// and the job's record follows.
func (l *Ledger) Close(s *Step, now time.Duration) []Record { return l.close(s, now, false) }

// CloseInterrupted ends a step whose slurmstepd has gone without reporting its end. The record has all that was
// booked to the step, even if Slurm never read it.
func (l *Ledger) CloseInterrupted(s *Step, now time.Duration) []Record {
	last := s.ReadAt
	for _, charge := range s.Billed().Charges {
		last = max(last, charge.Through)
	}
	billed := s.Billed()
	if billed.Host != nil && len(s.job.Charges) == 0 {
		last = max(last, billed.Host.Through)
	}
	s.Read(last)
	s.readBookedHost()
	return l.close(s, now, true)
}

func (l *Ledger) close(s *Step, now time.Duration, interrupted bool) []Record {
	job := s.job
	job.Steps = slices.DeleteFunc(job.Steps, func(other *Step) bool { return other == s })
	delete(l.byStepd, s.Stepd)
	clear(l.bySensor)
	job.ExternEnded = job.ExternEnded || s.ID == slurm.Extern

	record := l.stepRecord(s, interrupted)
	l.AddPhases(&record, s)
	if len(job.Steps) > 0 {
		return []Record{record}
	}

	l.Jobs = slices.DeleteFunc(l.Jobs, func(other *Job) bool { return other == job })
	if job.Host != nil {
		l.Host.Close(job.Host)
	}
	if s.ID.Numbered() && !job.ExternEnded && job.Basis != "" {
		l.keepBasis(job)
	}
	for sensor, charge := range job.Charges {
		// What was booked after Slurm's last read is on no bill.
		account := l.account(sensor)
		unread := charge.Figure.Energy - charge.Read.Energy
		account.Jobs -= unread
		account.Unallocated += unread
		if len(charge.Parts) > 0 && l.Shareable(sensor) {
			account.Departed = append(account.Departed, Departure{charge.Parts, job.Share, charge.Since, now})
		}
	}
	return []Record{record, l.record(job, &job.Holder, interrupted)}
}

// Running is the record that the step would have if it ended now.
func (l *Ledger) Running(s *Step, now time.Duration) Record {
	return l.upTo(now, l.stepRecord(s, false), s.Billed())
}

// RunningJob is Running for a job.
func (l *Ledger) RunningJob(job *Job, now time.Duration) Record {
	return l.upTo(now, l.record(job, &job.Holder, false), &job.Holder)
}

// upTo extends a holder's record from Slurm's last read to now.
func (l *Ledger) upTo(now time.Duration, record Record, h *Holder) Record {
	record.End = l.Booted.Add(now)
	record.Caps = h.capsUntil(now)
	record.Sensors = h.uses(func(charge *SensorCharge) Figure { return charge.At(now) })
	for i, use := range record.Sensors {
		record.Sensors[i].Closed = h.Charges[use.Sensor].position
	}
	return record
}

func (l *Ledger) stepRecord(s *Step, interrupted bool) Record {
	record := l.record(s.job, s.Billed(), interrupted)
	record.Step = &s.ID
	record.Partial = s.job.Partial && !s.ID.Numbered()
	if s.Admission != nil {
		record.Gate = new(s.Admission.Gate)
	}
	return record
}

func (l *Ledger) record(job *Job, h *Holder, interrupted bool) Record {
	return Record{
		JobInfo: job.JobInfo, Start: l.Booted.Add(h.Began), End: l.Booted.Add(h.ReadAt),
		Began: h.Began, Outage: l.BeforeListening(h.Began),
		Sensors:   h.uses(func(charge *SensorCharge) Figure { return charge.Read }),
		Unmetered: h.Unmetered, Partial: job.Partial, Interrupted: interrupted, Share: job.Share, Snapshot: h.Snapshot,
		Basis: job.Basis, Host: job.HostRead(h), Caps: h.capsUntil(h.ReadAt),
	}
}

// uses makes a record's lines for the sensors that are still held, or that have been charged for.
func (h *Holder) uses(figureOf func(*SensorCharge) Figure) []SensorUse {
	var uses []SensorUse
	for _, sensor := range h.Sensors() {
		charge := h.Charges[sensor]
		figure := figureOf(charge)
		if len(charge.Parts) == 0 && figure.Energy <= 0 {
			continue
		}
		use := SensorUse{Sensor: sensor, Parts: slices.Clone(charge.Parts), Figure: figure, Evidence: charge.Evidence}
		use.Track = charge.Track.Clone()
		uses = append(uses, use)
	}
	return uses
}
