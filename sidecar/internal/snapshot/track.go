package snapshot

import (
	"maps"
	"slices"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/gpu"
	"github.com/stepwatt/stepwatt/sidecar/internal/units"
)

const (
	// MaxPoints bounds a curve. When it is full, its period doubles.
	MaxPoints   = 128
	firstPeriod = 250 * time.Millisecond
	// holdFor is how far back a reading stands for the periods that had none.
	holdFor = 1500 * time.Millisecond
	// settling is the window of a GPU's own figure for how busy it is: before that, it is about another step.
	settling = time.Second
)

// Track sums up the readings of one sensor during a step. Its times are since the step began.
type Track struct {
	Period time.Duration `json:"period,omitempty"`
	Curve  []units.Power `json:"curve,omitempty"` // the mean in each period, or 0 if unknown
	Peak   units.Power   `json:"peak,omitempty"`
	// The last point so far: when it was last added to, and how often.
	LastAt   time.Duration `json:"last_at,omitempty"`
	Readings int64         `json:"readings,omitempty"`

	Busy       map[int]Gauge    `json:"busy,omitempty"`        // by part
	PeakMemory map[int]int64    `json:"peak_memory,omitempty"` // by part
	CoreMHz    Gauge            `json:"core_mhz,omitzero"`     // while it was busy
	Throttled  map[string]int64 `json:"throttled,omitempty"`   // how many of the looks found each cause
	Looks      int64            `json:"looks,omitempty"`
}

// Gauge sums up readings of a level.
type Gauge struct {
	Count int64 `json:"count"`
	Sum   int64 `json:"sum"`
	Peak  int64 `json:"peak"`
}

func (g Gauge) with(level int) Gauge {
	return Gauge{g.Count + 1, g.Sum + int64(level), max(g.Peak, int64(level))}
}

// Mean is nil with no readings.
func (g Gauge) Mean() *float64 {
	if g.Count == 0 {
		return nil
	}
	return new(float64(g.Sum) / float64(g.Count))
}

// AddPower takes in the step's share of a power reading.
func (t *Track) AddPower(at time.Duration, power units.Power) {
	if at < t.LastAt || power <= 0 {
		return
	}
	for t.Period = max(t.Period, firstPeriod); at/t.Period >= MaxPoints; {
		t.halve()
	}
	point := int(at / t.Period)
	for len(t.Curve) <= point {
		if t.Curve, t.Readings = append(t.Curve, 0), 0; at-t.LastAt <= holdFor {
			t.Curve[len(t.Curve)-1] = power
		}
	}
	t.Curve[point] = (t.Curve[point]*units.Power(t.Readings) + power) / units.Power(t.Readings+1)
	t.Readings, t.LastAt, t.Peak = t.Readings+1, at, max(t.Peak, power)
}

func (t *Track) halve() {
	merged := t.Curve[:0]
	for pair := range slices.Chunk(t.Curve, 2) {
		if low, high := slices.Min(pair), slices.Max(pair); low > 0 {
			merged = append(merged, (low+high)/2)
		} else {
			merged = append(merged, high)
		}
	}
	t.Curve, t.Period = merged, 2*t.Period
}

// AddMemory takes in the bytes in use on one of the step's parts.
func (t *Track) AddMemory(part int, used int64) {
	if peak, seen := t.PeakMemory[part]; !seen || used > peak {
		t.PeakMemory = put(t.PeakMemory, part, used)
	}
}

// AddLoad takes in a look at the GPU, of which the step holds these parts.
func (t *Track) AddLoad(at time.Duration, load gpu.Load, parts []int) {
	if at < settling {
		return
	}
	working := load.Busy == nil
	for _, part := range parts {
		if part < len(load.Busy) {
			t.Busy, working = put(t.Busy, part, t.Busy[part].with(load.Busy[part])), working || load.Busy[part] > 0
		}
	}
	if working && load.CoreMHz > 0 {
		t.CoreMHz = t.CoreMHz.with(load.CoreMHz)
	}
	if load.Throttles != nil {
		t.Looks++
	}
	for _, cause := range load.Throttles {
		t.Throttled = put(t.Throttled, cause, t.Throttled[cause]+1)
	}
}

func put[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	if m == nil {
		m = map[K]V{}
	}
	m[key] = value
	return m
}

// Clone is a copy that later readings leave alone.
func (t *Track) Clone() Track {
	c := *t
	c.Curve, c.Busy, c.PeakMemory, c.Throttled = slices.Clone(t.Curve), maps.Clone(t.Busy), maps.Clone(t.PeakMemory), maps.Clone(t.Throttled)
	return c
}
