package meter

import (
	"math"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

const (
	// leastPower is less than any GPU draws. A counter that gains no more than this is frozen.
	leastPower = units.Watt
	// counterLag is how old a count may be when it is read. NVIDIA's moves every 10 to 100 ms.
	counterLag = 200 * time.Millisecond
)

// allOnes reports whether a count has every bit set, which is how AMD's firmware says that it has no counter.
func allOnes(count uint64) bool { return count == math.MaxUint64 || count == math.MaxUint32 }

// observeCount decides what a count means, and moves the base to it if it can.
func (m *Meter) observeCount(c datedCount) {
	if !m.hasBaseCount {
		m.acceptFirstCount(c)
		return
	}

	if m.baseCountWasTooHigh(c) {
		m.undoBaseCount()
	}
	gained, plausible := m.energyBetween(m.baseCount, c)
	if !plausible && m.oddCount != nil {
		// If this count follows from the odd one before it, the counter has been reset or has jumped for good.
		sinceOdd, follows := m.energyBetween(*m.oddCount, c)
		if follows && !frozen(sinceOdd, c.at-m.oddCount.at) {
			m.restartAt(*m.oddCount)
			gained, plausible = sinceOdd, true
		}
	}

	elapsed := c.at - m.baseCount.at
	moving := plausible && !frozen(gained, elapsed)
	switch {
	case m.rejected != "":
		m.recheckRejected(c, gained, plausible)
	case moving && m.stalled && below(gained, agreePercent, c.integral-m.baseCount.integral):
		m.reject(c, "it stood still for a while, and did not catch up")
	case moving:
		m.acceptCount(c, gained)
	case elapsed > counterTimeout && plausible:
		m.reject(c, "it is frozen or far too slow")
	case elapsed > counterTimeout && m.oddCount != nil:
		m.reject(c, "its values are impossible")
	case !plausible:
		m.oddCount = &c
	case elapsed > 2*counterLag:
		m.stalled = true
	}
}

// undoBaseCount goes back to the count before. If what it added has been handed out, later spans get that much less.
func (m *Meter) undoBaseCount() {
	m.baseCount = *m.previousCount
	m.base.energy = m.previousEnergy
	m.previousCount, m.oddCount = nil, nil
	m.start = nil
	m.audit.dropLastSpan()
}

// acceptFirstCount makes the first count the base. Power covers the time since the meter started. The count can also
// be a little older than the meter, and the base is then below zero by the energy in between.
func (m *Meter) acceptFirstCount(c datedCount) {
	total := m.bridge(c)
	if c.at < m.baseCount.at {
		total.energy = m.base.energy + c.integral - m.baseCount.integral
	}
	if c.at-m.baseCount.at > longestInterpolation {
		m.pending.Integrated = true
	}
	m.setBase(c, total)
}

// baseCountWasTooHigh decides which count is wrong when c lies between the last two. The one that is further from the
// power readings is. If those have a gap, it takes a second low count to show that baseCount is wrong.
func (m *Meter) baseCountWasTooHigh(c datedCount) bool {
	if m.previousCount == nil || c.count >= m.baseCount.count || c.count <= m.previousCount.count {
		return false
	}
	if c.powerGap > m.previousCount.powerGap {
		return m.oddCount != nil
	}
	distanceFromPower := func(to datedCount) units.Energy {
		gained, _ := m.energyBetween(*m.previousCount, to)
		return abs(gained - (to.integral - m.previousCount.integral))
	}
	return distanceFromPower(c) < distanceFromPower(m.baseCount)
}

// frozen reports whether a counter has gained too little in this time to be working.
func frozen(gained units.Energy, elapsed time.Duration) bool {
	return gained <= leastPower.For(elapsed)
}

// energyBetween gives the energy between two counts, and whether the device could have used that much.
func (m *Meter) energyBetween(from, to datedCount) (units.Energy, bool) {
	counts := to.count - from.count
	widened := m.spec.Lap > 0
	wrapped := !widened && to.count < from.count && from.count <= math.MaxUint32
	if wrapped {
		counts = uint64(uint32(counts)) // older AMD firmware counts in 32 bits
	}
	if counts > 1<<48 { // the counter went backwards, or jumped so far that scaling could overflow
		return 0, false
	}
	gained := units.Scale(m.spec.KiloCount, int64(counts), 1024)
	// A resumed meter's base is below zero by the energy that was used between its count and its start.
	limit := m.spec.Ceiling.For(to.at-from.at+counterLag) + max(0, -m.base.energy)
	if wrapped && !m.wrapIsLikely(from, to, gained) {
		return 0, false
	}
	return gained, gained <= limit
}

// wrapIsLikely tells a 32-bit counter's wrap from a reset. With enough time between two counts any fall could be a
// wrap, so the gain must fit the power readings. If those have a gap, the counts must be close together.
func (m *Meter) wrapIsLikely(from, to datedCount, gained units.Energy) bool {
	if to.powerGap > from.powerGap {
		return to.at-from.at <= counterTimeout
	}
	return gained <= 2*(to.integral-from.integral)+m.power.last.For(counterLag)
}

// acceptCount adds what the counter gained to the total. It then rejects the counter if the audit finds it at fault.
func (m *Meter) acceptCount(c datedCount, gained units.Energy) {
	m.auditSpan(c, gained)
	m.doubtWraps(&m.pending, m.baseCount, c)
	m.previousCount = new(m.baseCount)
	m.previousEnergy = m.base.energy
	m.power.unseenChange = nil
	// The counter covers whatever time the power readings missed, so only a gap that was handed out remains.
	gap := max(m.base.gap, m.taken.gap)
	total := runningTotal{at: c.at, energy: m.base.energy + gained, integral: c.integral, gap: gap}
	m.setBase(c, total)
	m.learnExitDelay(c, total.energy)
	if m.start != nil {
		m.start.addCount(c, total.energy, &m.pauses)
	}

	fault, window := m.audit.fault()
	if fault == tooHigh {
		excess := window.counted - window.integrated
		m.pending.AddDoubt(Doubt{Cause: CounterTooFast, From: window.from, To: window.to, Margin: max(0, excess)})
	}
	if fault != "" {
		m.reject(c, fault)
	}
}

// doubtWraps adds a doubt if a 32-bit counter may have gone through its whole range while nothing was read.
func (m *Meter) doubtWraps(q *Quality, from, to datedCount) {
	if m.spec.Lap > 0 {
		m.doubtLaps(q, from, to)
		return
	}
	wholeRange := units.Scale(m.spec.KiloCount, math.MaxUint32, 1024)
	unread := max(0, to.powerGap-from.powerGap)
	mayBe32Bits := max(from.count, to.count) <= math.MaxUint32
	if mayBe32Bits && m.power.last.For(unread) > wholeRange/2 {
		mostWraps := max(1, m.spec.highestPower().For(unread)/wholeRange)
		q.AddDoubt(Doubt{Cause: CounterLapped, From: from.at, To: to.at, Margin: mostWraps * wholeRange})
	}
}

// restartAt continues from a counter that was reset or has jumped. Power covers the time up to c.
func (m *Meter) restartAt(c datedCount) {
	total := m.bridge(c)
	// After a reset, at least what the counter shows has been used.
	sinceZero, plausible := m.energyBetween(datedCount{at: m.baseCount.at}, c)
	if plausible && c.count < m.baseCount.count {
		total.energy = max(total.energy, m.base.energy+sinceZero)
	}
	if c.integral > m.baseCount.integral {
		m.pending.Integrated = true
	}
	m.stopRevising()
	m.setBase(c, total)
}

// reject switches to the power readings, and adds what the counter left out while it was still accepted.
func (m *Meter) reject(c datedCount, reason string) {
	m.pending.Integrated = true
	m.setBase(c, m.bridge(c))
	m.rejected = reason
	m.stopRevising()
	since, ok := m.audit.shortSince()
	if ok {
		repairs := m.history.shortfalls(since)
		for _, repair := range repairs {
			m.taken.energy += repair.Energy
		}
		m.repairs = append(m.repairs, repairs...)
		m.base.energy = m.taken.energy + max(0, c.integral-m.taken.integral)
	}
	m.audit.recent, m.history = nil, nil
}

// recheckRejected handles a count of a rejected counter. Power gives the energy, and the counter is used again once it
// behaves. The base moves with every count, so a counter that catches up adds nothing twice.
func (m *Meter) recheckRejected(c datedCount, gained units.Energy, plausible bool) {
	elapsed := c.at - m.baseCount.at
	moving := plausible && !frozen(gained, elapsed)
	// If the power readings have ceased, the counter is all there is. It is not used across a long time without reads,
	// in which it may have caught up on joules that power has already covered.
	powerHasCeased := c.powerGap > m.baseCount.powerGap && !m.power.freshAt(m.baseCount.at)
	if moving && powerHasCeased && elapsed <= counterTimeout {
		m.rejected = ""
		m.pending.AddDoubt(Doubt{Cause: CounterUnchecked, From: m.baseCount.at, To: c.at})
		m.acceptCount(c, gained)
		return
	}
	m.auditSpan(c, gained)
	m.pending.Integrated = true
	m.setBase(c, m.bridge(c))
	if !plausible {
		m.audit.recent = nil
	}
	if moving && m.audit.recovered() {
		m.rejected, m.audit.recent = "", nil
	}
}

// auditSpan gives the audit the span from baseCount to c. A span that the power readings do not cover cannot be
// compared, and makes the audit start again.
func (m *Meter) auditSpan(c datedCount, gained units.Energy) {
	s := span{
		from: m.baseCount.at, to: c.at, sparse: m.sparse,
		counted: gained, integrated: c.integral - m.baseCount.integral,
	}
	s.low, s.high, s.timingError = m.power.takeRange()
	m.sparse = false
	m.audit.addRate(s, &m.power)
	if c.powerGap > m.baseCount.powerGap {
		m.audit.recent = nil
		return
	}
	m.audit.add(s, &m.power)
	m.sourcesDiffer = m.audit.sourcesDiffer()
}

func (m *Meter) setBase(c datedCount, total runningTotal) {
	m.baseCount, m.base = c, total
	m.course.addCount(c, total.energy)
	m.hasBaseCount = true
	m.oddCount, m.stalled = nil, false
}
