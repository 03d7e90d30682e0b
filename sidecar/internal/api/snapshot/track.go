package snapshot

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu"
)

const (
	// MaxPoints bounds a curve. When it is full, its period doubles.
	MaxPoints   = 128
	firstPeriod = 250 * time.Millisecond
	// holdFor is how far back a reading stands for the periods that had none.
	holdFor = 1500 * time.Millisecond
	// busyWindow is the time over which a GPU reports how busy it is. Earlier in a step, that is about another step.
	busyWindow = time.Second
)

// Track sums up the readings of one sensor during a step. Its times are since the step began.
type Track struct {
	Period time.Duration `json:"period,omitempty"`
	Curve  []units.Power `json:"curve,omitempty"` // the mean in each period, or 0 if unknown
	Peak   units.Power   `json:"peak,omitempty"`
	// The last point so far: when it was last added to, how often, and the sum of those readings.
	LastAt   time.Duration `json:"last_at,omitempty"`
	Readings int64         `json:"readings,omitempty"`
	Sum      units.Power   `json:"sum,omitempty"`

	Busy       map[int]Gauge    `json:"busy,omitempty"`        // by part
	PeakMemory map[int]int64    `json:"peak_memory,omitempty"` // by part
	CoreMHz    Gauge            `json:"core_mhz,omitzero"`     // while it was busy
	Throttled  map[string]int64 `json:"throttled,omitempty"`   // how many readings found each cause
	Looks      int64            `json:"looks,omitempty"`       // how many readings could have found one

	// These are of the step's parts together: their mean busyness in percent, and their memory in MiB.
	BusyLevels   Levels `json:"busy_levels,omitzero"`
	MemoryLevels Levels `json:"memory_levels,omitzero"`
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
	t.Period = max(t.Period, firstPeriod)
	for at/t.Period >= MaxPoints {
		t.halve()
	}
	point := int(at / t.Period)
	var held units.Power // for the periods that had no reading
	if at-t.LastAt <= holdFor {
		held = power
	}
	for len(t.Curve) <= point {
		t.Curve = append(t.Curve, held)
		t.Readings = 0
		t.Sum = 0
	}
	if t.Sum == 0 { // an earlier release stored only the mean
		t.Sum = t.Curve[point] * units.Power(t.Readings)
	}
	t.Sum += power
	t.Readings++
	t.Curve[point] = t.Sum / units.Power(t.Readings)
	t.LastAt = at
	t.Peak = max(t.Peak, power)
}

// halve merges the points in pairs. The reading that calls for it always starts a new point.
func (t *Track) halve() {
	var merged []units.Power
	for i := 0; i < len(t.Curve); i += 2 {
		pair := t.Curve[i:min(i+2, len(t.Curve))]
		if len(pair) == 1 || slices.Min(pair) == 0 {
			merged = append(merged, slices.Max(pair))
			continue
		}
		// The readings may have stopped early in the last point.
		covered := min(t.Period, t.LastAt+holdFor-time.Duration(i+1)*t.Period)
		weight := float64(covered) / float64(t.Period+covered)
		merged = append(merged, pair[0]+units.Power(math.Round(weight*float64(pair[1]-pair[0]))))
	}
	t.Curve = merged
	t.Period *= 2
}

// ForgetPower makes the power unknown from a time on. The peak is then that of the curve that is left.
func (t *Track) ForgetPower(since time.Duration) {
	if len(t.Curve) == 0 {
		return
	}
	kept := min(int(max(0, since)/t.Period), len(t.Curve)-1)
	clear(t.Curve[kept:])
	t.Peak = slices.Max(t.Curve)
	t.Readings = 0
	t.Sum = 0
}

// AddMemory takes in the bytes in use on one of the step's parts.
func (t *Track) AddMemory(part int, used int64) {
	peak, seen := t.PeakMemory[part]
	if !seen || used > peak {
		t.PeakMemory = put(t.PeakMemory, part, used)
	}
}

// AddLoad takes in a reading of the load on the GPU, of which the step holds these parts.
func (t *Track) AddLoad(at time.Duration, load gpu.Load, parts []int) {
	if at < busyWindow {
		return
	}
	working := load.Busy == nil
	var together Gauge
	for _, part := range parts {
		if part < len(load.Busy) {
			busy := load.Busy[part]
			t.Busy = put(t.Busy, part, t.Busy[part].with(busy))
			together = together.with(busy)
			working = working || busy > 0
		}
	}
	if together.Count > 0 && together.Count == int64(len(parts)) {
		t.BusyLevels.Add(at, int32(together.Sum/together.Count))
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
	c.Curve = slices.Clone(t.Curve)
	c.Busy = maps.Clone(t.Busy)
	c.PeakMemory = maps.Clone(t.PeakMemory)
	c.Throttled = maps.Clone(t.Throttled)
	c.BusyLevels = t.BusyLevels.clone()
	c.MemoryLevels = t.MemoryLevels.clone()
	return c
}
