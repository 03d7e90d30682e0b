package meter

import (
	"slices"
	"sort"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

const (
	// courseMemory is how long a Course keeps its counts and readings.
	courseMemory = 10 * time.Second
	// powerError is the fraction by which power readings that look steady are taken to be off.
	powerError = 0.03
	// longestShift is how far from an instant the draw can change with no power reading to show it.
	longestShift = 150 * time.Millisecond
)

// Course is a sensor's recent counts and power readings, from which the energy up to an instant between two counts
// is estimated. It plays no part in what the meter hands out. It is in joules, watts and their squares.
type Course struct {
	counts   []courseCount
	readings []courseReading
	blur     time.Duration // a reading that is dated this near to an instant may be from either side of it
}

type courseCount struct {
	at, spread time.Duration // spread is the standard deviation of at
	joules     float64
}

// courseReading has running totals, so only the differences between two of them have a meaning.
type courseReading struct {
	at, gap       time.Duration
	watts, joules float64
	wattsAfter    float64 // differs from watts if that is the mean since the reading before
	variance      float64 // of joules, as the draw may have changed at any time between two readings
}

// Course gives a copy of the meter's.
func (m *Meter) Course() Course {
	return Course{slices.Clone(m.course.counts), slices.Clone(m.course.readings), m.spec.PowerDelay}
}

func (c *Course) addCount(count datedCount, total units.Energy) {
	c.counts = append(c.counts, courseCount{count.at, count.timeSpread, total.Joules()})
	for c.counts[0].at < count.at-courseMemory {
		c.counts = c.counts[1:]
	}
}

func (c *Course) addReading(s sample, timing Timing) {
	next := courseReading{at: s.at, gap: s.gap, watts: s.draw.Watts(), joules: s.integral.Joules()}
	next.wattsAfter = next.watts
	if len(c.readings) > 0 {
		last := &c.readings[len(c.readings)-1]
		if timing.PowerSmoothing > 0 {
			last.wattsAfter = next.watts
		}
		next.variance = last.variance + square((next.watts-last.watts)*(next.at-last.at).Seconds())/12
	}
	c.readings = append(c.readings, next)
	for c.readings[0].at < s.at-courseMemory {
		c.readings = c.readings[1:]
	}
}

// Between estimates the energy between two instants, at each of which the draw may have changed at once. It is false
// if the sensor was not being read then.
func (c Course) Between(from, to time.Duration) (units.Energy, bool) {
	for _, totalAt := range []func(time.Duration) (float64, bool){c.byCounts, c.byReadings} {
		first, knowsFirst := totalAt(from)
		second, knowsSecond := totalAt(to)
		if knowsFirst && knowsSecond {
			return units.Energy(max(0, second-first) * float64(units.Joule)), true
		}
	}
	return 0, false
}

// estimate is a total at an instant, as it is reached from one side, and the draw on that side.
type estimate struct{ joules, variance, watts float64 }

// byCounts works forward from the count before the instant and backward from the one after it.
func (c Course) byCounts(at time.Duration) (joules float64, known bool) {
	next := sort.Search(len(c.counts), func(i int) bool { return c.counts[i].at > at })
	hasBefore := next > 0 && at-c.counts[next-1].at <= counterTimeout
	hasAfter := next < len(c.counts) && c.counts[next].at-at <= counterTimeout
	if hasBefore && c.counts[next-1].at == at {
		return c.counts[next-1].joules, true
	}
	var forward, backward estimate
	var goesForward, goesBackward bool
	if hasBefore {
		forward, goesForward = extend(c.counts[next-1], c.readingsUntil(at-c.blur), at)
	}
	if hasAfter {
		backward, goesBackward = extend(c.counts[next], c.readingsFrom(at+c.blur), at)
	}
	switch {
	case goesForward && goesBackward:
		return blend(forward, backward), true
	case goesForward:
		return forward.joules, true
	case goesBackward:
		return backward.joules, true
	case hasBefore && hasAfter:
		before, after := c.counts[next-1], c.counts[next]
		return before.joules + (after.joules-before.joules)*float64(at-before.at)/float64(after.at-before.at), true
	}
	return 0, false
}

func (c Course) byReadings(at time.Duration) (joules float64, known bool) {
	reading, known := readingAt(c.readingsUntil(at-c.blur), at)
	return reading.joules, known
}

func (c Course) readingsUntil(at time.Duration) []courseReading {
	return c.readings[:firstAfter(c.readings, at)]
}

func (c Course) readingsFrom(at time.Duration) []courseReading {
	return c.readings[firstAfter(c.readings, at):]
}

func firstAfter(readings []courseReading, at time.Duration) int {
	return sort.Search(len(readings), func(i int) bool { return readings[i].at > at })
}

// extend goes from a count to an instant by these readings, which are all from the count's side of it.
func extend(count courseCount, readings []courseReading, at time.Duration) (estimate, bool) {
	from, knowsFrom := readingAt(readings, count.at)
	to, knowsTo := readingAt(readings, at)
	gained := to.joules - from.joules
	variance := max(to.variance-from.variance, from.variance-to.variance)
	variance += square(powerError*gained) + square(from.watts*count.spread.Seconds())
	return estimate{count.joules + gained, variance, to.watts}, knowsFrom && knowsTo && from.gap == to.gap
}

// readingAt interpolates between readings. Beyond the first or the last, it takes the draw to be steady.
func readingAt(readings []courseReading, at time.Duration) (courseReading, bool) {
	if len(readings) == 0 {
		return courseReading{}, false
	}
	next := firstAfter(readings, at)
	r := readings[max(0, next-1)]
	elapsed := at - r.at
	if next == 0 {
		r.watts = r.wattsAfter
	}
	if next == 0 || next == len(readings) {
		r.joules += r.watts * elapsed.Seconds()
		return r, abs(elapsed) <= longestInterpolation
	}
	after := readings[next]
	fraction := float64(elapsed) / float64(after.at-r.at)
	r.joules += fraction * (after.joules - r.joules)
	r.variance += fraction * (after.variance - r.variance)
	return r, r.gap == after.gap
}

// blend weighs the two estimates by their variances. Each assumes that the draw changed at the instant itself. If it
// rose a little sooner or later, the estimate that crosses the rise is too low, and if it fell, too high. That one
// counts for less.
func blend(forward, backward estimate) float64 {
	difference := backward.joules - forward.joules
	rise := backward.watts - forward.watts
	shift := min(square(difference), square(rise*longestShift.Seconds()))
	if difference*rise > 0 {
		forward.variance += shift
	} else {
		backward.variance += shift
	}
	const least = 1e-6 // keeps two exact estimates from dividing by zero
	return forward.joules + difference*(forward.variance+least)/(forward.variance+backward.variance+2*least)
}

func square(x float64) float64 { return x * x }
