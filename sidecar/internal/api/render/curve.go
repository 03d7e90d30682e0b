package render

import (
	"math"
	"slices"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// quantity is something that a GPU has a curve of.
type quantity struct {
	curveOf func(gpuUse) api.LevelCurve
	// averaged is set if several GPUs' values are averaged. Otherwise they add up.
	averaged bool
}

var (
	power = quantity{curveOf: func(g gpuUse) api.LevelCurve {
		curve := valueOr(g.Curve, api.Curve{})
		return api.LevelCurve{PeriodSeconds: curve.PeriodSeconds, Values: curve.Watts}
	}}
	busyness = quantity{func(g gpuUse) api.LevelCurve { return valueOr(g.BusyCurve, api.LevelCurve{}) }, true}
	memory   = quantity{curveOf: func(g gpuUse) api.LevelCurve { return valueOr(g.MemoryCurve, api.LevelCurve{}) }}
)

// curve is the GPUs' total power in watts, in at most maxPoints equal periods of the run. A NaN is unknown.
func (r Run) curve(gpus []gpuUse, maxPoints int) []float64 { return r.course(power, gpus, maxPoints) }

// course is like curve, for any quantity.
func (r Run) course(q quantity, gpus []gpuUse, maxPoints int) []float64 {
	const samples = 8 // a point is the mean of this many, each at the middle of its own slice of the period
	start, end := r.span()
	length := end.Sub(start)
	points := 0
	for _, g := range gpus {
		period := q.curveOf(g).PeriodSeconds
		if period > 0 {
			periods := min(float64(maxPoints), math.Ceil(length.Seconds()/period))
			points = max(points, int(periods))
		}
	}
	curve := make([]float64, points)
	for i := range curve {
		halfSlice := length / time.Duration(points*samples*2)
		var sum, known float64
		for sample := range samples {
			slice := i*samples + sample
			value := q.at(gpus, start.Add(halfSlice*time.Duration(2*slice+1)))
			if !math.IsNaN(value) {
				sum += value
				known++
			}
		}
		curve[i] = sum / known // NaN if none is known
	}
	return curve
}

// at combines the values of the GPUs that were held at a time. It is NaN if none was, or if any is unknown.
func (q quantity) at(gpus []gpuUse, at time.Time) float64 {
	var total, held float64
	for i := range gpus {
		g := &gpus[i]
		if at.Before(g.record.Start) || at.After(endOf(g.record)) {
			continue
		}
		held++
		total += valueAt(q.curveOf(*g), at.Sub(g.record.Start))
	}
	switch {
	case held == 0:
		return math.NaN()
	case q.averaged:
		return total / held
	default:
		return total
	}
}

func valueAt(curve api.LevelCurve, sinceStart time.Duration) float64 {
	if curve.PeriodSeconds <= 0 {
		return math.NaN()
	}
	i := int(sinceStart.Seconds() / curve.PeriodSeconds)
	if i == len(curve.Values) {
		i-- // it ended before the period's first reading
	}
	if i < 0 || i >= len(curve.Values) {
		return math.NaN()
	}
	return valueOr(curve.Values[i], math.NaN())
}

// highest is the largest value, or 0. Unlike slices.Max, it passes over a NaN.
func highest(values []float64) (top float64) {
	for _, value := range values {
		if value > top {
			top = value
		}
	}
	return top
}

func anyKnown(values []float64) bool {
	return slices.ContainsFunc(values, func(value float64) bool { return !math.IsNaN(value) })
}

// fullWatts is about what the GPU, or the part of it that was held, draws when it works hard. Power is drawn against
// it, so that an idle GPU looks idle.
func (g gpuUse) fullWatts() float64 {
	const idleShare = 0.1 // of its limit, about what an idle GPU draws
	peak := valueOr(g.PeakWatts, 0)
	limit := max(g.spec().AtStart.PowerLimitWatts, g.spec().AtEnd.PowerLimitWatts)
	if limit == 0 && valueOr(g.busy(), 100) == 0 && !g.powerShowsWork() {
		return peak / idleShare
	}
	if g.Evidence != nil && g.Evidence.SensorSize > 0 {
		limit *= float64(g.Evidence.Size) / float64(g.Evidence.SensorSize)
	}
	return max(peak, limit)
}

// sumOnce adds up a figure of the GPUs. One that was held in several stretches of time counts once.
func sumOnce(gpus []gpuUse, figure func(gpuUse) float64) (total float64) {
	seen := map[string]bool{}
	for _, g := range gpus {
		key := g.record.Node + " " + Indexes(g.Indexes)
		if !seen[key] {
			seen[key] = true
			total += figure(g)
		}
	}
	return total
}
