package ledger

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api/snapshot"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu"
	"github.com/stepwatt/stepwatt/sidecar/internal/measure/meter"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/hostledger"
)

// GraceTime is the longest delay that is ignored. A holder that is registered this soon after it began has no gap,
// and one that arrived this soon after a span's start is charged for the span.
const GraceTime = 750 * time.Millisecond

// anyTime is later than every instant. With it, heldBy asks whether a sensor is held now, no matter since when.
const anyTime time.Duration = math.MaxInt64

// Figure is an amount of energy, with how it came about.
type Figure struct {
	Energy units.Energy `json:"energy"`
	meter.Quality
	Estimated   bool         `json:"estimated,omitempty"`   // a share of a sensor that others held too
	ByActivity  bool         `json:"by_activity,omitempty"` // it was at some time split by measured activity
	SensorTotal units.Energy `json:"whole,omitempty"`       // what the sensor used meanwhile
}

// Holding is one GRES index: a part of a sensor.
type Holding struct {
	Index  int       `json:"index"`
	Sensor string    `json:"sensor"`
	Scope  gpu.Scope `json:"scope"`
	Size   int       `json:"size"`
	Part   int       `json:"part,omitempty"` // its position among the sensor's
	Of     int       `json:"of,omitempty"`   // the size of the whole sensor
}

// Holdings are the GPUs of a step or a job.
type Holdings struct {
	Metered   []Holding
	Unmetered int // how many more have no sensor
}

// SensorCharge is what one job or step holds of one sensor, and what it has been charged for that.
type SensorCharge struct {
	Parts  []Holding     `json:"parts"` // none once the sensor is no longer held
	Since  time.Duration `json:"since"` // when the charging began
	Figure Figure        `json:"figure"`
	Read   Figure        `json:"read"` // as Slurm last read it
	// Through is the time up to which Figure has either the energy or a gap.
	Through time.Duration `json:"through"`
	// Suspended is set while the holder waits at the gate and is not charged.
	Suspended bool `json:"suspended,omitempty"`
	// Foreign is the GPU memory that is not the job's, by part. Only a job's charge has it.
	Foreign map[int]*ForeignMemory `json:"others,omitempty"`
	Evidence

	position *meter.Position // where the sensor's meter stood when it was last seen
}

// Suspend stops or resumes the charging. The sensor must be booked up to now.
func (c *SensorCharge) Suspend(suspended bool, now time.Duration) {
	c.Suspended = suspended
	c.Since = now
	c.Through = now
	if c.Figure.Energy == 0 {
		c.Opened = nil
		c.Track = snapshot.Track{}
	}
}

// Holder is what jobs and steps have in common.
type Holder struct {
	Began     time.Duration            `json:"began"`
	ReadAt    time.Duration            `json:"read_at"`             // when Slurm last read its energy
	Charges   map[string]*SensorCharge `json:"tabs"`                // by sensor
	Unmetered int                      `json:"unmetered,omitempty"` // how many of its GPUs have no sensor
	Snapshot  snapshot.Snapshot        `json:"snapshot,omitzero"`
	Host      *hostledger.Charge       `json:"host,omitempty"` // nil if the host is not measured
	Request   CapRequest               `json:"cap_request,omitzero"`
	Caps      []CapTime                `json:"caps,omitempty"`

	missedStart bool // it began before the ledger could hear of it
}

func (l *Ledger) newHolder(began time.Duration) Holder {
	return Holder{
		Began:       began,
		ReadAt:      began,
		Charges:     map[string]*SensorCharge{},
		missedStart: l.BeforeListening(began),
	}
}

// Sensors lists, in order, the sensors that the holder has or once had.
func (h *Holder) Sensors() []string { return slices.Sorted(maps.Keys(h.Charges)) }

// Energy is the holder's total so far.
func (h *Holder) Energy() (total units.Energy) {
	for _, charge := range h.Charges {
		total += charge.Figure.Energy
	}
	return total
}

// hold replaces the holdings. If some GPUs have no sensor, their library may only be slow to start, so no part that
// was held is given up.
func (h *Holder) hold(holdings Holdings, now time.Duration) {
	h.add(holdings, now)
	h.Unmetered = holdings.Unmetered
	if h.Unmetered > 0 {
		return
	}
	givenUp := func(part Holding) bool { return !slices.Contains(holdings.Metered, part) }
	for _, charge := range h.Charges {
		charge.Parts = slices.DeleteFunc(charge.Parts, givenUp)
	}
}

// add adds to the holdings. A sensor that is added well after the holder began starts with a gap.
func (h *Holder) add(holdings Holdings, now time.Duration) {
	for _, part := range holdings.Metered {
		charge := h.Charges[part.Sensor]
		if charge == nil {
			charge = &SensorCharge{}
			missed := now - h.Began
			if missed > GraceTime || h.missedStart {
				charge.Figure.Gap = missed
			}
			h.Charges[part.Sensor] = charge
		}
		if len(charge.Parts) == 0 {
			charge.Since = now
			charge.Through = now
		}
		if !slices.Contains(charge.Parts, part) {
			charge.Parts = append(charge.Parts, part)
		}
	}
}

func (h *Holder) read(now time.Duration) {
	h.ReadAt = now
	for _, charge := range h.Charges {
		charge.Read = charge.At(now)
		charge.Closed = charge.position
	}
}

// At is the figure as of now. The time since the sensor was last booked counts as a gap, if it is over GraceTime.
func (c *SensorCharge) At(now time.Duration) Figure {
	figure := c.Figure
	unbooked := now - c.Through
	if unbooked > GraceTime && c.heldBy(anyTime) {
		figure.Gap += unbooked
	}
	return figure
}

// raise replaces the figure for a sensor with one that has more energy, and returns how much more.
func (h *Holder) raise(sensor string, to Figure) (credit units.Energy) {
	charge := h.Charges[sensor]
	if charge == nil || to.Energy <= charge.Figure.Energy {
		return 0
	}
	credit = to.Energy - charge.Figure.Energy
	charge.Figure = to
	return credit
}

// skipTo counts as a gap the time up to this one in which the sensor was held, but for which nothing was charged.
func (c *SensorCharge) skipTo(at time.Duration) {
	if c.heldBy(at) && at > c.Through {
		c.Figure.Gap += at - c.Through
		c.Through = at
	}
}

// heldBy reports whether the holder is being charged for the sensor, and has been since this time or earlier.
// The charge may be nil.
func (c *SensorCharge) heldBy(at time.Duration) bool {
	return c != nil && len(c.Parts) > 0 && !c.Suspended && c.Since <= at
}

// Size is the sum of the sizes of the parts held.
func (c *SensorCharge) Size() (size int64) {
	for _, part := range c.Parts {
		size += int64(part.Size)
	}
	return size
}
