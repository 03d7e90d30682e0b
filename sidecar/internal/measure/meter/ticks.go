package meter

import (
	"math"
	"time"
)

const (
	// The periods that are tried, in percent of the nominal one, and the step between two of them.
	shortestPercent, longestPercent = 97, 105
	periodStep                      = 4 * time.Microsecond
	// A counter is taken to tick every fastTick once movesForFast probes in a row have seen it move.
	fastTick, movesForFast = 20 * time.Millisecond, 12
	// tickJitter is how far a single tick may be from its place.
	tickJitter = 500 * time.Microsecond
)

// guess is one possibility for when the counter ticks, which is when it moves: with this period, and once at some
// time between early and late.
type guess struct{ period, early, late time.Duration }

// movedTo moves the guess by whole periods, to the last tick that can have come by now. The true period may be half a
// periodStep from the guessed one, so the guess widens with each period that it is moved.
func (g guess) movedTo(now time.Duration) guess {
	ticks := time.Duration(math.Floor(float64(now-g.early) / float64(g.period)))
	drift := abs(ticks) * periodStep / 2
	width := min(g.late-g.early+2*drift, g.period)
	g.early += ticks*g.period - drift
	if g.early+g.period <= now {
		g.early += (now - g.early) / g.period * g.period
	}
	g.late = g.early + width
	return g
}

// within gives the parts of the guess that have a tick between from and to. Either may be empty.
func (g guess) within(from, to time.Duration) [2]guess {
	g = g.movedTo(from)
	return [2]guess{
		{g.period, from, min(g.late, to)},
		{g.period, g.early + g.period, min(g.late+g.period, to, from+g.period)},
	}
}

// width is the length of time in which the tick may lie. A guess is as likely as it is wide.
func (g guess) width() time.Duration { return max(0, g.late-g.early) }

// counterRead is a read of the counter, which took its value at some time between began and ended.
type counterRead struct {
	began, ended time.Duration
	count        uint64
}

// tickClock learns when a counter that moves in steps does so, and from that, how old each count is.
// It keeps every period and phase that fit the reads so far. If none does, it starts again.
type tickClock struct {
	nominal time.Duration // the period that the vendor's Timing gives, or 0 if the counter never lags
	guesses []guess       // none until two reads have come within one period
	last    counterRead

	moves int // how many pairs of reads in a row, about ProbeGap apart, have found a tick between them

	checks    int // how many checking probes have been planned for the present guesses
	checkedAt time.Duration
}

// learnable reports whether a probe fits between two ticks.
func (c *tickClock) learnable() bool { return c.nominal > ProbeGap*3/2 }

// observe learns from a read. It gives the count's mean age at the end of the read, and the standard deviation of that.
func (c *tickClock) observe(read counterRead) (age, spread time.Duration) {
	if c.learnable() && read.ended-c.last.began < c.nominal*shortestPercent/100 {
		c.learn(c.last, read)
	}
	c.last = read
	period := c.nominal
	if period == 0 {
		return 0, 0
	}
	if c.fast() {
		period = fastTick
	}
	halfCall := (read.ended - read.began) / 2
	if len(c.guesses) == 0 || c.fast() { // any age up to one period is as likely as any other
		return halfCall + period/2, time.Duration(float64(period) / math.Sqrt(12))
	}

	// Each guess spreads its weight evenly over a range of ages.
	now := read.ended - halfCall
	var weight, sum, squares float64
	for _, g := range c.guesses {
		for _, part := range g.within(now-g.period, now) {
			width := float64(part.width())
			mean := float64(now - (part.early+part.late)/2)
			weight += width
			sum += width * mean
			squares += width * (mean*mean + width*width/12)
		}
	}
	mean := sum / weight
	variance := max(0, squares/weight-mean*mean)
	return halfCall + time.Duration(mean), time.Duration(math.Sqrt(variance))
}

// fast reports that the counter ticks more often than a probe can resolve.
func (c *tickClock) fast() bool { return c.moves >= movesForFast }

// learn narrows the guesses by two reads within one period, which show whether the counter ticked between them.
func (c *tickClock) learn(first, second counterRead) {
	ticked := second.count > first.count
	apart := second.began - first.began
	switch {
	case !ticked && apart > fastTick*2:
		c.moves = 0
	case ticked && apart < ProbeGap*5/4:
		c.moves++
	}
	if len(c.guesses) == 0 {
		c.guessEverything(first.began)
	}
	kept := make([]guess, 0, len(c.guesses))
	for _, g := range c.guesses {
		from, to := first.began, second.ended
		if !ticked {
			// The last tick came before the first read ended, and the next one after the second began.
			from = second.began - g.period
			to = first.ended
		}
		parts := g.within(from-tickJitter, to+tickJitter)
		if parts[0].late == parts[1].early { // they touch, so they make one guess
			parts[0].late = max(parts[0].late, parts[1].late)
			parts[1] = guess{}
		}
		for _, part := range parts {
			if part.width() > 0 {
				kept = append(kept, part)
			}
		}
	}
	c.guesses = kept
}

// guessEverything makes one guess for each period that is tried, which allows a tick at any time.
func (c *tickClock) guessEverything(now time.Duration) {
	c.checks = 0
	shortest := c.nominal * shortestPercent / 100
	longest := c.nominal * longestPercent / 100
	for period := shortest; period <= longest; period += periodStep {
		c.guesses = append(c.guesses, guess{period: period, early: now, late: now + period})
	}
}

// tickChance is the probability of a tick between two times.
func (c *tickClock) tickChance(from, to time.Duration) float64 {
	var inside, all time.Duration
	for _, g := range c.guesses {
		parts := g.within(from, to)
		inside += parts[0].width() + parts[1].width()
		all += g.movedTo(from).width()
	}
	return float64(inside) / float64(all)
}

// MayHaveTicked is false if a read of the counter would surely give the last count again.
func (m *Meter) MayHaveTicked(now time.Duration) bool {
	if len(m.clock.guesses) == 0 || m.clock.fast() {
		return true
	}
	last := m.clock.last
	end := now + last.ended - last.began // if the read takes as long as the last did
	return end-last.began >= m.clock.nominal || m.clock.tickChance(last.began, end) > 0
}
