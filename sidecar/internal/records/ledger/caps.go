package ledger

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/stepwatt/stepwatt/cgo/claim"
	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// capsPerSensor bounds a record, as a budget can give a long job any number of different limits.
const capsPerSensor = 32

// CapRequest is what a job or a step asks of its GPUs' limits. The zero value asks for nothing.
type CapRequest struct {
	Cap             claim.Limit `json:"cap,omitzero"`
	SlowdownPercent float64     `json:"slowdown_percent,omitempty"`
	OwnClocks       bool        `json:"own_clocks,omitempty"` // Slurm sets its GPUs' clocks
}

// CapTime is one limit that has held for a holder, or one request that has not, and for how long.
type CapTime struct {
	api.Cap               // its Seconds is 0
	Current bool          `json:"current,omitempty"`
	Since   time.Duration `json:"since"`  // when it last became current
	Before  time.Duration `json:"before"` // how long it was current before that
}

func (c CapTime) until(now time.Duration) time.Duration {
	if !c.Current {
		return c.Before
	}
	return c.Before + max(0, now-c.Since)
}

func (c *CapTime) end(now time.Duration) {
	c.Before = c.until(now)
	c.Current = false
}

// Holds reports whether the holder has any part of a sensor now.
func (h *Holder) Holds(sensor string) bool {
	charge := h.Charges[sensor]
	return charge != nil && len(charge.Parts) > 0
}

// NoteCaps says which caps the holder's job has from now on. Those on sensors that the holder lacks are passed over.
// It reports whether anything changed.
func (h *Holder) NoteCaps(caps []api.Cap, now time.Duration) (changed bool) {
	for i := range h.Caps {
		known := &h.Caps[i]
		goesOn := h.Holds(known.Sensor) && slices.ContainsFunc(caps, known.is)
		if known.Current && !goesOn {
			known.end(now)
			changed = true
		}
	}
	for _, c := range caps {
		if !h.Holds(c.Sensor) {
			continue
		}
		i := slices.IndexFunc(h.Caps, func(known CapTime) bool { return known.is(c) })
		if i < 0 {
			h.makeRoomForCap(c.Sensor)
			i = len(h.Caps)
			h.Caps = append(h.Caps, CapTime{Cap: c})
		}
		if !h.Caps[i].Current {
			h.Caps[i].Current = true
			h.Caps[i].Since = now
			changed = true
		}
	}
	return changed
}

func (c CapTime) is(other api.Cap) bool {
	return c.Sensor == other.Sensor && reflect.DeepEqual(c.Cap, other)
}

// makeRoomForCap drops the briefest of a sensor's past caps, if it has too many.
func (h *Holder) makeRoomForCap(sensor string) {
	var past []int
	for i, c := range h.Caps {
		if c.Sensor == sensor && !c.Current {
			past = append(past, i)
		}
	}
	if len(past) >= capsPerSensor {
		briefest := slices.MinFunc(past, func(a, b int) int { return cmp.Compare(h.Caps[a].Before, h.Caps[b].Before) })
		h.Caps = slices.Delete(h.Caps, briefest, briefest+1)
	}
}

// restartCaps forgets all that held before now.
func (h *Holder) restartCaps(now time.Duration) {
	h.Caps = slices.DeleteFunc(h.Caps, func(c CapTime) bool { return !c.Current })
	for i := range h.Caps {
		h.Caps[i].Since = now
		h.Caps[i].Before = 0
	}
}

// EndStoredCaps ends each cap at the last time that the earlier sidecar is known to have kept it.
func (l *Ledger) EndStoredCaps() {
	for _, job := range l.Jobs {
		for _, h := range job.Holders() {
			for i, c := range h.Caps {
				charge := cmp.Or(h.Charges[c.Sensor], &SensorCharge{})
				h.Caps[i].end(charge.Through)
			}
		}
	}
}

// Holders has the job itself, and each of its steps.
func (j *Job) Holders() []*Holder {
	holders := []*Holder{&j.Holder}
	for _, step := range j.Steps {
		holders = append(holders, &step.Holder)
	}
	return holders
}

// capsUntil gives the caps of a record that ends at this time.
func (h *Holder) capsUntil(end time.Duration) (caps []api.Cap) {
	for _, c := range h.Caps {
		if c.Watts != nil || c.CeilingMHz != 0 {
			c.Seconds = min(c.until(end), end-h.Began).Seconds()
		}
		if c.Seconds > 0 || c.Problem != "" {
			caps = append(caps, c.Cap)
		}
	}
	return caps
}
