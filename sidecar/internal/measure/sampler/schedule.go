package sampler

import (
	"math"
	"slices"
	"time"
)

// The rates of the vendor calls. docs/internals/meter.md lists them.
const (
	// How often a poll makes each call.
	countEvery    = 2 * time.Second
	memoryEvery   = 500 * time.Millisecond // while the governor asks for it
	activityEvery = 2 * time.Second
	settingsEvery = 30 * time.Second

	// The least time between two calls of one kind, whoever asks for them.
	minSpacing           = 50 * time.Millisecond // for power and the counter; faster reads have given errors and zeros
	edgeSpacing          = 5 * time.Millisecond  // for those too, if they are for the starts or ends of different steps
	memorySpacing        = 10 * time.Millisecond
	processMemorySpacing = 500 * time.Millisecond
	settingSpacing       = 250 * time.Millisecond
	// powerBurst is how many power reads in a row may come sooner than minSpacing.
	powerBurst = 4

	// Beats are a second apart on average, but unevenly, so that they cannot fall into step with a load that repeats.
	shortestBeat, beatSpread = 750 * time.Millisecond, 500 * time.Millisecond
	// Frequent readings are uneven for the same reason, by this fraction of their interval either way.
	frequentSpread = 0.4
)

// How long power is read frequently after each of these events, even if the counter is steady.
const (
	afterNewStep   = 10 * time.Second // a short step needs a power curve, and ends before a bad counter is corrected
	afterSuspicion = 30 * time.Second // the meter needs this long to judge a counter that may be wrong
	afterLowBudget = 3 * time.Second  // the counter may not be read at the next step's start or end, so power must do
	afterJob       = 2 * time.Second  // power falls fast when a job ends
)

// ExtraReads is what the governor wants kept current.
type ExtraReads struct{ Memory, ProcessMemory bool }

// Poll makes the reads that are due, on every sensor. A sensor that is not in demand is idle. It returns when the
// next poll is due, and whether any sensor is being read frequently.
func (s *Sampler) Poll(demand map[string]Demand, extra ExtraReads) (due time.Duration, anyFrequent bool) {
	s.mu.Lock()
	beat, probeOnly := s.advance(s.now())
	due = s.beatAt
	s.mu.Unlock()

	s.round(func(x *sensorState, now time.Duration) reads {
		d := demand[x.info.ID]
		frequent := s.updateFrequent(x, d, now)
		x.held = d != Idle
		x.relaxed = x.held && !frequent

		r := reads{power: beat, sparse: !frequent}
		if frequent {
			r.power = beat || !probeOnly
			r.count = x.countForMark(now) || now-x.countAt >= countEvery
			due = min(due, s.frequentAt)
			anyFrequent = true
		} else {
			r.count = beat && now-x.countAt >= countEvery-beatSpread // at every second beat
		}

		r.activity = d == Shared && now-x.activityAt >= activityEvery
		r.processMemory = extra.ProcessMemory && r.activity
		r.settings = beat && now-x.settingsAt >= settingsEvery
		r.load = beat && (x.held || s.beats%2 == 0)
		governorWantsMemory := extra.Memory && now-x.memoryAt >= memoryEvery
		r.memory = r.load || r.processMemory || governorWantsMemory
		if extra.Memory && !frequent {
			due = min(due, now+memoryEvery)
		}

		// A step that has run for long gains nothing from knowing when the counter ticks.
		if !x.relaxed {
			x.planProbe(now)
		}
		r.probing = x.probe.take(now)
		if x.probe.readsLeft > 0 {
			due = min(due, x.probe.at)
			r.count = false // the probe's next read will do instead
		}
		r.count = r.count || r.probing
		return r
	})
	return due, anyFrequent
}

// advance moves the schedule on. It says whether a beat is due, and whether this poll has come before the next
// frequent readings only because a probe is due.
func (s *Sampler) advance(now time.Duration) (beat, probeOnly bool) {
	beat = now >= s.beatAt
	if beat {
		s.beats++
		s.beatAt = now + shortestBeat + time.Duration(uneven(s.beats)*float64(beatSpread))
	}
	probeIsDue := func(x *sensorState) bool { return x.probe.readsLeft > 0 && now >= x.probe.at }
	probeOnly = now < s.frequentAt && slices.ContainsFunc(s.sensors, probeIsDue)
	if !probeOnly {
		jitter := 2*s.random.Float64() - 1 // between -1 and 1
		interval := float64(s.settings.Interval) * (1 + frequentSpread*jitter)
		s.frequentAt = now + max(time.Duration(interval), FeedInterval)
	}
	return beat, probeOnly
}

// uneven is a sequence between 0 and 1 that never repeats.
func uneven(n int) float64 {
	_, fraction := math.Modf(float64(n) * math.Phi)
	return fraction
}

// updateFrequent adjusts how long a sensor's power is read frequently, and reports whether it is now.
func (s *Sampler) updateFrequent(x *sensorState, d Demand, now time.Duration) bool {
	if d == Idle {
		x.frequentUntil = min(x.frequentUntil, x.heldAt+afterJob)
		return now-x.heldAt < afterJob
	}
	x.heldAt = now
	if !x.meter.Steady(now) || x.countErr != nil || x.asleep() {
		x.frequentUntil = max(x.frequentUntil, now+afterSuspicion)
	}
	return now < x.frequentUntil || !s.settings.Relax
}

// extendFrequent has power read frequently for a while if the wanted reads are for a new step, or find the counter's
// budget nearly spent.
func (x *sensorState) extendFrequent(wanted reads, now time.Duration) {
	if wanted.forNewStep {
		x.frequentUntil = max(x.frequentUntil, now+afterNewStep)
		x.heldAt = now
	}
	if wanted.count && x.counterBudget.low(now) {
		x.frequentUntil = max(x.frequentUntil, now+afterLowBudget)
	}
}

// ReadingOften reports whether any sensor's power is to be read frequently. A read that spends the counter's budget
// can make it so while the next poll is still far off.
func (s *Sampler) ReadingOften() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.sensors, func(x *sensorState) bool { return s.now() < x.frequentUntil })
}
