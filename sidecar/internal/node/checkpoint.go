package node

import (
	"encoding/json"
	"maps"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/ledger"
	"github.com/stepwatt/stepwatt/sidecar/internal/meter"
	"github.com/stepwatt/stepwatt/sidecar/internal/sampler"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

// checkpoint is what a plugin keeps for us, so that a sidecar that knows nothing can resume its step.
// A later release may be the one to read it: fields can be added, but never changed.
type checkpoint struct {
	Launched *time.Duration             `json:"launched,omitempty"`
	Sensors  map[string]checkpointEntry `json:"sensors"`
	Passage  *ledger.Passage            `json:"passage,omitempty"`
}

type checkpointEntry struct {
	Mark meter.Mark `json:"mark"`
	Step standing   `json:"step"`
	Job  standing   `json:"job"`
}

// standing is a holder's figure at the mark.
type standing struct {
	ledger.Figure
	Owns   bool        `json:"owns,omitempty"` // it has the whole sensor
	Opened *meter.Mark `json:"opened,omitempty"`
}

// after adds what the sensor has used since the mark. Nothing says how much of a shared sensor's was
// the holder's, as its neighbours may have come and gone.
func (s standing) after(missed meter.Usage, restored bool, tab *ledger.Tab) ledger.Figure {
	switch {
	case restored && tab != nil:
		s.Quality = tab.Figure.Quality
	case s.Owns:
		s.Energy, s.Whole = s.Energy+missed.Energy, s.Whole+missed.Energy
		s.Add(missed.Quality)
	default:
		s.Gap += missed.To - missed.From
	}
	return s.Figure
}

// reopen gives a tab back the start of its evidence.
func (s standing) reopen(tab *ledger.Tab) {
	if tab != nil && s.Opened != nil && (tab.Opened == nil || s.Opened.At < tab.Opened.At) {
		tab.Opened = s.Opened
	}
}

func (n *Node) checkpoint(step *ledger.Step, r *registration, reports []sampler.Report) json.RawMessage {
	c := checkpoint{Sensors: map[string]checkpointEntry{}, Passage: step.Passage}
	if step.Launched {
		c.Launched = &step.Began
	}
	standingOf := func(h *ledger.Holder, sensor string) standing {
		if h.Tabs[sensor] == nil {
			return standing{}
		}
		// An extern step is not told whether its job has shards.
		unsure := r.conf.Shares() && step.ID == slurm.Extern && len(step.Job().Steps) == 1
		return standing{h.Tabs[sensor].Figure, step.Job().Owns(h, sensor) && !unsure, h.Tabs[sensor].Opened}
	}
	for _, report := range reports {
		if job := &step.Job().Holder; job.Tabs[report.ID] != nil {
			c.Sensors[report.ID] = checkpointEntry{report.Mark, standingOf(&step.Holder, report.ID), standingOf(job, report.ID)}
		}
	}
	maps.Copy(c.Sensors, r.pending)
	encoded, _ := json.Marshal(c) // numbers and strings always encode
	return encoded
}

// unrecorded takes from a job's standing what the same stretch of it already has in a record.
func (n *Node) unrecorded(s standing, job *ledger.Job, sensor string) standing {
	for _, closed := range n.abandoned {
		tab := closed.Tabs[sensor]
		if jobKey(closed.JobInfo) == jobKey(job.JobInfo) && tab != nil && tab.Opened != nil && s.Opened != nil && tab.Opened.At == s.Opened.At {
			s.Energy, s.Whole, s.Gap, s.Opened = max(0, s.Energy-tab.Read.Energy), max(0, s.Whole-tab.Read.Whole), max(0, s.Gap-tab.Read.Gap), nil
		}
	}
	return s
}

// resume credits the step with its checkpoint, and with what the counters have gained since.
func (n *Node) resume(step *ledger.Step, r *registration) {
	if len(r.pending) == 0 {
		return
	}
	for _, report := range n.sampler.Reports() {
		entry, ok := r.pending[report.ID]
		// What a restored job's meter has recovered, but is not yet booked, may be in the checkpoint too.
		if !ok || (r.restoredJob && len(n.deferred[report.ID]) > 0) {
			continue
		}
		var missed meter.Usage
		switch {
		case report.Method != meter.Unmeasured:
			missed = meter.Between(sampler.SpecOf(report.Info), entry.Mark, report.Mark)
			delete(r.pending, report.ID)
		case step.Job().Tabs[report.ID] != nil && step.Job().Tabs[report.ID].Through < entry.Mark.At:
			// The meter has yet to recover the time since the store's last write, part of which the
			// checkpoint has. From here the checkpoint alone counts.
			step.Exempt(report.ID, entry.Mark.At)
			r.restoredStep, r.restoredJob = false, false
		case r.restoredStep && r.restoredJob:
			delete(r.pending, report.ID) // the store has gone further, and later checkpoints must too
		}
		entry.Job = n.unrecorded(entry.Job, step.Job(), report.ID)
		entry.Step.reopen(step.Tabs[report.ID])
		entry.Job.reopen(step.Job().Tabs[report.ID])
		n.ledger.Raise(step, report.ID,
			entry.Step.after(missed, r.restoredStep, step.Tabs[report.ID]), entry.Job.after(missed, r.restoredJob, step.Job().Tabs[report.ID]))
	}
}
