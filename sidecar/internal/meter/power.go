package meter

import (
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/units"
)

const (
	// powerReach is the longest time that is interpolated between power readings, or extrapolated
	// from the last. Anything longer is a gap.
	powerReach = 3 * time.Second
	// longSilence is more than passes between the readings of an idle GPU.
	longSilence = 1500 * time.Millisecond
	// stuckAfter is how long a power reading may stay the same to the milliwatt before it is doubted.
	stuckAfter = time.Minute
)

// powerTrack integrates power readings.
type powerTrack struct {
	at        time.Duration // of the last reading
	last      units.Power   // 0 before the first
	changedAt time.Duration
	integral  units.Energy  // through at
	blind     time.Duration // the time, through at, that integral does not cover
	guessed   bool          // the load changed at an unknown time in a long silence, and no counter has made up for it

	// Since takeRange: the range of the readings, and how wrong the integral could be from not knowing
	// when between two of them the load changed.
	low, high units.Power
	wobble    units.Energy
}

func (t *powerTrack) add(at time.Duration, power units.Power) {
	if at < t.at {
		return
	}
	switch {
	case t.liveAt(at):
		t.integral += (t.last + power).For(at-t.at) / 2
		t.wobble += max(t.last-power, power-t.last).For(at-t.at) / 2
		t.guessed = t.guessed || (at-t.at > longSilence && 4*min(t.last, power) < 3*max(t.last, power))
	default:
		t.blind += at - t.at
	}
	if power != t.last {
		t.changedAt = at
	}
	if t.low == 0 {
		t.low = power
	}
	t.at, t.last, t.low, t.high = at, power, min(t.low, power), max(t.high, power)
}

func (t *powerTrack) liveAt(now time.Duration) bool { return t.last > 0 && now-t.at <= powerReach }

// through extends the track to a time at or after its last reading.
func (t *powerTrack) through(now time.Duration) (integral units.Energy, blind time.Duration) {
	ahead := max(0, now-t.at)
	if t.liveAt(now) {
		return t.integral + t.last.For(ahead), t.blind
	}
	return t.integral, t.blind + ahead
}

func (t *powerTrack) takeRange() (low, high units.Power, wobble units.Energy) {
	low, high, wobble = t.low, t.high, t.wobble
	t.low, t.high, t.wobble = t.last, t.last, 0
	return low, high, wobble
}

func (t *powerTrack) unchangedFor() time.Duration { return t.at - t.changedAt }
