package node

import (
	"encoding/json"
	"maps"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/ledger"
	"github.com/stepwatt/stepwatt/sidecar/internal/meter"
	"github.com/stepwatt/stepwatt/sidecar/internal/sampler"
	"github.com/stepwatt/stepwatt/sidecar/internal/units"
)

// checkpoint is what a plugin keeps for us, so that a sidecar that knows nothing can resume its step.
// A later release may be the one to read it: fields can be added, but never changed.
type checkpoint struct {
	Launched *time.Duration             `json:"launched,omitempty"`
	Sensors  map[string]checkpointEntry `json:"sensors"`
}

type checkpointEntry struct {
	Mark meter.Mark `json:"mark"`
	Step standing   `json:"step"`
	Job  standing   `json:"job"`
}

// standing is a holder's figure at the mark, and the portion of the sensor that it was getting.
type standing struct {
	ledger.Figure
	Portion int64 `json:"portion"`
}

func (s standing) after(missed meter.Usage) ledger.Figure {
	if s.Portion > 0 {
		s.Energy += units.Scale(missed.Energy, s.Portion, ledger.Whole)
		s.Add(missed.Quality)
	}
	return s.Figure
}

func (n *Node) checkpoint(step *ledger.Step, r *registration) json.RawMessage {
	c := checkpoint{Sensors: map[string]checkpointEntry{}}
	if step.Launched {
		c.Launched = &step.Began
	}
	standingOf := func(h *ledger.Holder, sensor string) standing {
		if h.Tabs[sensor] == nil {
			return standing{}
		}
		return standing{h.Tabs[sensor].Figure, n.ledger.Portion(h, sensor)}
	}
	for _, report := range n.sampler.Reports() {
		if job := &step.Job().Holder; job.Tabs[report.ID] != nil {
			c.Sensors[report.ID] = checkpointEntry{report.Mark, standingOf(&step.Holder, report.ID), standingOf(job, report.ID)}
		}
	}
	maps.Copy(c.Sensors, r.pending)
	encoded, _ := json.Marshal(c) // numbers and strings always encode
	return encoded
}

// resume credits the step with its checkpoint, and with what the counters have gained since.
func (n *Node) resume(step *ledger.Step, r *registration) {
	for _, report := range n.sampler.Reports() {
		entry, ok := r.pending[report.ID]
		if !ok {
			continue
		}
		var missed meter.Usage
		if report.Method != meter.Unmeasured { // or else it cannot say yet
			missed = meter.Between(sampler.SpecOf(report.Info), entry.Mark, report.Mark)
			delete(r.pending, report.ID)
		}
		n.ledger.Raise(step, report.ID, entry.Step.after(missed), entry.Job.after(missed))
	}
}
