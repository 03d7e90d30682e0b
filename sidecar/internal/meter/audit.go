package meter

import (
	"slices"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/units"
)

const (
	auditMemory = 30 * time.Second // how far back the sources are compared, and a shortfall made good
	auditWindow = 3 * time.Second  // the shortest time that they are compared over
	// powerLag is how far power may trail the load: on most NVIDIA GPUs it can be a one-second mean.
	powerLag = time.Second

	// Healthy sources differ by a few percent, and by more on a load that beats against the sampling.
	faultPercent = 60 // one source below this part of the other condemns the counter
	// Over a longer time they have less excuse.
	longWindow       = 8 * time.Second
	longFaultPercent = 80
	agreePercent     = 85 // each at least this part of the other clears it
)

// span is the time between two counts, as each source saw it.
type span struct {
	from, to            time.Duration
	counted, integrated units.Energy
	low, high           units.Power // the range of the power readings
	wobble              units.Energy
	sparse              bool // its power readings are too few to judge the counter by
}

func (s span) join(earlier span) span {
	return span{
		from: earlier.from, to: s.to,
		counted: s.counted + earlier.counted, integrated: s.integrated + earlier.integrated,
		low: min(s.low, earlier.low), high: max(s.high, earlier.high), wobble: s.wobble + earlier.wobble,
		sparse: s.sparse || earlier.sparse,
	}
}

// slack is the difference between the sources that their lags and the sampling alone could explain.
func (s span) slack() units.Energy {
	return max(s.wobble, (s.high-s.low).For(powerLag/2)) + s.high.For(counterLag)
}

// audit compares the counter with the power readings.
type audit struct {
	recent []span // consecutive, oldest first

	// The range of the counter's rate since the power reading last changed.
	powerChangedAt    time.Duration
	lowRate, highRate units.Power
}

func (a *audit) add(s span, powerChangedAt time.Duration) {
	a.recent = slices.DeleteFunc(a.recent, func(old span) bool { return old.to < s.to-auditMemory })
	a.recent = append(a.recent, s)

	if powerChangedAt != a.powerChangedAt {
		a.powerChangedAt, a.lowRate, a.highRate = powerChangedAt, 0, 0
	}
	if length := s.to - s.from; s.from >= powerChangedAt && length >= 2*counterLag && !s.sparse && !frozen(s.counted, length) {
		rate := s.counted.Over(length)
		if a.lowRate == 0 {
			a.lowRate = rate
		}
		a.lowRate, a.highRate = min(a.lowRate, rate), max(a.highRate, rate)
	}
}

// powerStuck reports that the counter has seen the load change while the power reading has not.
func (a *audit) powerStuck() bool { return below(a.lowRate, faultPercent, a.highRate) }

// windows yields those of allWindows in which power was read closely.
func (a *audit) windows(yield func(span) bool) {
	for w := range a.allWindows {
		if w.sparse || !yield(w) {
			return
		}
	}
}

// suspicious reports whether the sources differ enough to be worth reading closely.
func (a *audit) suspicious() bool {
	for w := range a.allWindows {
		percent, slack := int64(faultPercent), w.high.For(counterLag)
		if w.to-w.from >= longWindow {
			percent = 100 - notablePercent
		}
		if below(w.counted+slack, percent, w.integrated) || below(w.integrated+slack, percent, w.counted) {
			return true
		}
	}
	return false
}

// allWindows yields ever longer stretches of time that end at the last count.
func (a *audit) allWindows(yield func(span) bool) {
	var window span
	for i, s := range slices.Backward(a.recent) {
		if i == len(a.recent)-1 {
			window = s
		} else {
			window = window.join(s)
		}
		if window.to-window.from >= auditWindow && !yield(window) {
			return
		}
	}
}

const tooHigh = "it runs far above the power readings"

// fault says what is wrong with the counter, if anything is.
func (a *audit) fault() string {
	if a.powerStuck() {
		return ""
	}
	for w := range a.windows {
		percent := int64(faultPercent)
		if w.to-w.from >= longWindow && w.from < a.powerChangedAt {
			percent = longFaultPercent
		}
		if below(w.counted+w.slack(), percent, w.integrated) {
			return "it runs far below the power readings"
		}
		// A power reading that never moves is no evidence against a counter that shows more. Nor is
		// a low mean: samples can fall between the bursts of a load.
		if w.from < a.powerChangedAt && w.low < w.high && below(w.high.For(w.to-w.from)+w.slack(), percent, w.counted) {
			return tooHigh
		}
	}
	return ""
}

// recovered reports whether a rejected counter deserves to be believed again.
func (a *audit) recovered() bool {
	if a.powerStuck() {
		return true
	}
	for w := range a.allWindows { // an idle GPU has only sparse readings
		if w.to-w.from >= 2*auditWindow {
			return !below(w.counted, agreePercent, w.integrated) && !below(w.integrated, agreePercent, w.counted)
		}
	}
	return false
}

// shortSince is when a failing counter last agreed with power. It may have failed part of the way
// through its last span, so that one is always in doubt.
func (a *audit) shortSince() (since time.Duration, ok bool) {
	for _, s := range slices.Backward(a.recent) {
		short := below(s.counted, agreePercent, s.integrated)
		if short || !ok {
			since, ok = s.from, true
		} else if s.to-s.from >= powerLag {
			break
		}
	}
	return since, ok
}

// disagreement is the counter's lasting difference from power, in percent of power.
func (a *audit) disagreement() (percent int64) {
	for w := range a.windows {
		if w.to-w.from >= auditMemory*2/3 && w.integrated > 0 {
			difference := w.counted - w.integrated
			if max(difference, -difference) > w.slack() {
				percent = int64(100 * difference / w.integrated)
			}
			break
		}
	}
	return percent
}

func below[T units.Energy | units.Power](amount T, percent int64, of T) bool {
	return amount < units.Scale(of, percent, 100)
}
