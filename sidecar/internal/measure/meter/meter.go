// Package meter turns one sensor's raw readings into joules that can be billed. It does no I/O.
//
// A sensor offers two sources, and either may be missing or wrong: an energy counter, and power readings. The counter
// is the more exact. It is used as long as it moves by plausible amounts, and differs from the power readings by no
// more than their lag and the time that they do not cover can explain. Otherwise it is rejected, and the integral of
// the power readings is used until it behaves again.
//
// The meter keeps a running total of energy. Its base is the total at the last count. Power readings cover the time
// since then, which is called bridging. Callers take energy in consecutive spans, each a Usage, and every joule is
// handed out once. If a bridge proves too high, later spans get that much less.
//
// The files, in the order in which a reading passes through them:
//
//   - power.go integrates the power readings.
//   - ticks.go works out how old each count is, and probes.go plans the reads from which it learns that.
//   - counter.go accepts or rejects each count, and audit.go compares the two sources for it.
//   - counteronly.go does that for a sensor that never has a power reading.
//   - meter.go hands out the energy, and doubt.go says how far it can be trusted.
//   - history.go adds what a failing counter left out of spans that were already handed out.
//   - stepstart.go and stepend.go refine the figure at the start and the end of a step.
//   - course.go keeps the recent readings, by which a step's figure is divided among its phases.
//   - state.go describes the sensor for status, and position.go lets another meter continue from this one.
//
// All times are on one monotonic clock.
package meter

import (
	"cmp"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

// counterTimeout is how long the counter may go without an acceptable count before power readings replace it.
const counterTimeout = 5 * time.Second

// Spec describes a sensor.
type Spec struct {
	// KiloCount is the energy of 1024 counts, which is whole for both 1 mJ and 2^-16 J.
	KiloCount units.Energy
	// Ceiling is more than the device could ever draw.
	Ceiling units.Power
	// Limit is the most that it can draw for any length of time, or 0 if that is unknown.
	Limit units.Power
	// CounterOnly and Lap are as in sensor.Description.
	CounterOnly bool
	Lap         units.Energy
	Timing
}

// highestPower is the most that the device can draw for long, as far as that is known.
func (s Spec) highestPower() units.Power { return cmp.Or(s.Limit, s.Ceiling) }

// Timing says how the readings lag behind what the device draws. sensor.Timing explains each field.
type Timing struct {
	CounterTick      time.Duration
	PowerDelay       time.Duration
	PowerSmoothing   time.Duration
	UnwatchedPercent int64
}

// Reading is the result of one call on a sensor. It may hold a power, a count, or both.
type Reading struct {
	At       time.Duration // when the call returned
	Took     time.Duration // how long the call lasted
	Power    units.Power   // 0 if missing: no running GPU draws nothing
	Count    uint64
	HasCount bool
	// Sparse says that the power reading comes about a second after the last, and so may have missed much.
	Sparse bool
}

// Usage is the energy used in a span of time.
type Usage struct {
	From, To time.Duration
	Energy   units.Energy
	Quality
	Revision Revision
}

// runningTotal is the meter's totals at an instant. Only the differences between two of them have a meaning.
type runningTotal struct {
	at       time.Duration
	energy   units.Energy  // the energy to bill
	integral units.Energy  // the energy by the power readings alone
	gap      time.Duration // the time that neither source measured
}

// datedCount is a raw count, with the time at which the counter reached it and the power track's totals at that time.
type datedCount struct {
	at         time.Duration
	count      uint64
	integral   units.Energy  // the energy by the power readings
	powerGap   time.Duration // the time that the power readings did not cover
	timeSpread time.Duration // the standard deviation of at
}

// Meter follows one sensor. It is not safe for concurrent use.
type Meter struct {
	spec    Spec
	power   powerTrack
	clock   tickClock
	audit   audit
	history history
	course  Course

	// baseCount is the count from which the next one is measured, and base is the total there. Until the first count,
	// hasBaseCount is false and baseCount holds only the time at which the meter started.
	base         runningTotal
	baseCount    datedCount
	hasBaseCount bool
	// If the counter was accepted from the count before baseCount, these are that count and the total energy there.
	// They let the meter undo baseCount if it proves too high.
	previousCount  *datedCount
	previousEnergy units.Energy

	oddCount      *datedCount // a count that did not follow from baseCount; the next one shows why
	stalled       bool        // the counter has not moved since baseCount, though it has had the time
	rejected      string      // why the counter is not used, or "" if it is
	sparse        bool        // some power reading since the last count was sparse
	sourcesDiffer bool        // the last audit found a difference that needs frequent readings to judge

	recentCounts []datedCount // of a sensor with no power reading; they give its power, and end with baseCount

	taken   runningTotal // how much has been handed out; bridging can put it ahead of base
	pending Quality      // the quality of what has not been handed out yet
	repairs []Usage      // energy that a failing counter left out of spans that were already handed out

	start     *stepStart // the latest step's start, while it can be revised
	pauses    pauseEstimate
	end       *stepEnd // the latest read of a step, until the next count
	exitDelay exitDelayEstimate
	// When Slurm last read a step that had the sensor to itself, and the total energy then.
	readAt     time.Duration
	readEnergy units.Energy
}

// New starts a meter at the given time.
func New(spec Spec, now time.Duration) *Meter {
	return &Meter{
		spec:      spec,
		power:     newPowerTrack(spec.Timing, now),
		clock:     tickClock{nominal: spec.CounterTick},
		audit:     audit{spec: spec},
		base:      runningTotal{at: now},
		baseCount: datedCount{at: now},
		taken:     runningTotal{at: now},
	}
}

// Observe takes in a reading. Readings must come in order of time.
func (m *Meter) Observe(r Reading) {
	if r.Power > 0 && r.Power <= m.spec.Ceiling {
		m.observePower(r)
	}
	if !r.HasCount || allOnes(r.Count) {
		return
	}
	age, spread := m.clock.observe(counterRead{began: r.At - r.Took, ended: r.At, count: r.Count})
	if r.At < m.baseCount.at {
		return
	}
	c := datedCount{at: r.At - age, count: r.Count, timeSpread: spread}
	if m.hasBaseCount {
		c.at = max(c.at, m.baseCount.at)
	}
	c.integral, c.powerGap = m.power.integralAt(c.at)
	if m.spec.CounterOnly {
		m.observeOnlyCount(c)
		return
	}
	m.observeCount(c)
}

func (m *Meter) observePower(r Reading) {
	// A delayed reading can describe the time before the last count, whose integral was then only extrapolated.
	countIsAhead := m.spec.PowerDelay > 0 && m.baseCount.at > m.power.at && m.power.freshAt(r.At)
	m.power.add(r.At, r.Power)
	m.course.addReading(m.power.sample, m.spec.Timing)
	if countIsAhead {
		m.baseCount.integral, _ = m.power.integralAt(m.baseCount.at)
	}
	m.sparse = m.sparse || r.Sparse
	if m.start != nil {
		m.start.addPower(&m.power)
	}
}

// ObserveLoad takes in how busy the GPU says it is, in percent.
func (m *Meter) ObserveLoad(now time.Duration, busy int) { m.power.addBusy(now, busy) }

// TakeFinal hands out the energy that is final: up to the last count, or with no counter in use, up to
// the last power reading.
func (m *Meter) TakeFinal() []Usage {
	if m.counting(m.power.at) {
		return m.handOut(m.base)
	}
	return m.Take(max(m.power.at, m.base.at))
}

// Take hands out the energy up to now, bridging with power from the last count. If the bridge proves
// too high, later spans get that much less. With no recent power reading, it stops at the last reading.
func (m *Meter) Take(now time.Duration) []Usage { return m.takeUpTo(m.totalAt(now), now) }

// takeUpTo hands out the energy up to total, or up to now if that is earlier.
func (m *Meter) takeUpTo(total runningTotal, now time.Duration) []Usage {
	if total.at > m.base.at && (m.stalled || !m.counting(total.at)) {
		m.pending.Integrated = true
	}
	return m.handOut(m.taken.interpolate(total, now))
}

// Preview gives the span that Take would hand out, without any repairs, and the position after it. It changes nothing.
func (m *Meter) Preview(now time.Duration) (Usage, Position) {
	trial := *m
	// The copy must not write to what it shares with the meter.
	trial.history, trial.repairs = nil, nil
	trial.start = nil
	usage := Usage{From: m.taken.at, To: m.taken.at}
	for _, taken := range trial.Take(now) {
		usage = taken
	}
	return usage, trial.Position()
}

// totalAt gives the total at now, or if no power reading is fresh, at the last reading.
func (m *Meter) totalAt(now time.Duration) runningTotal {
	at := m.power.at
	if m.power.freshAt(now) {
		at = max(at, now)
	}
	if at <= m.base.at {
		return m.base
	}
	return m.bridgeTo(at)
}

// bridgeTo extends the total from the last count to the given time: by the power readings, or if they are stuck, at
// the counter's latest rate.
func (m *Meter) bridgeTo(at time.Duration) runningTotal {
	integral, gap := m.power.integralAt(at)
	total := m.bridge(datedCount{at: at, integral: integral, powerGap: gap})
	if m.counting(at) && m.audit.powerStuck() {
		total.energy = m.base.energy + m.audit.rate.For(max(0, at-m.base.at))
	}
	return total
}

// BeginJob follows a Take at which the sensor goes to a new job. If earlier bridges handed out more than the counter
// later showed, the meter keeps that excess in its total, so that it is not taken off the new job's spans.
func (m *Meter) BeginJob() {
	if m.taken.at < m.base.at {
		return
	}
	integral, _ := m.power.integralAt(m.taken.at)
	bridged := max(0, integral-m.baseCount.integral)
	excess := max(0, m.taken.energy-bridged-m.base.energy)
	m.base.energy += excess
	m.readEnergy += excess
	m.stopRevising()
}

// stopRevising forgets the earlier counts and step edges by which the total could still be corrected.
func (m *Meter) stopRevising() {
	m.previousCount = nil
	m.start, m.end = nil, nil
}

// interpolate gives the total at now, on a straight line from t to later. It never goes beyond later.
func (t runningTotal) interpolate(later runningTotal, now time.Duration) runningTotal {
	if later.at <= now || later.at <= t.at {
		return later
	}
	part := int64(max(0, now-t.at))
	whole := int64(later.at - t.at)
	t.at += time.Duration(part)
	t.energy += units.Scale(max(0, later.energy-t.energy), part, whole)
	t.integral += units.Scale(max(0, later.integral-t.integral), part, whole)
	return t
}

// bridge gives the total at the time of c, going from the base by the power readings alone. It ignores c's count.
func (m *Meter) bridge(c datedCount) runningTotal {
	return runningTotal{
		at:       c.at,
		energy:   m.base.energy + max(0, c.integral-m.baseCount.integral),
		integral: c.integral,
		gap:      m.base.gap + max(0, c.powerGap-m.baseCount.powerGap),
	}
}

// handOut returns any repairs, and then the span from what was last handed out to the given total.
func (m *Meter) handOut(to runningTotal) []Usage {
	usages := m.repairs
	m.repairs = nil
	advanced := to.at > m.taken.at || (to.at == m.taken.at && to.energy > m.taken.energy)
	if !advanced {
		return usages
	}
	// No span is negative. What a bridge handed out beyond the total comes off later spans instead.
	excess := max(0, m.taken.energy-to.energy)
	to.energy += excess
	to.gap = max(to.gap, m.taken.gap)

	usage := Usage{From: m.taken.at, To: to.at, Energy: to.energy - m.taken.energy, Quality: m.pending}
	usage.Gap = to.gap - m.taken.gap
	if usage.Integrated && m.power.unseenChange != nil {
		usage.AddDoubt(*m.power.unseenChange)
		m.power.unseenChange = nil
	}
	integrated := to.integral - m.taken.integral
	m.addLastingDoubts(&usage, integrated)
	m.history.add(handout{from: usage.From, to: usage.To, energy: usage.Energy, integrated: integrated})
	m.taken = to
	m.pending = Quality{}
	usage.Revision = m.revise(excess)
	return append(usages, usage)
}

// Steady reports whether the counter gives the joules and nothing speaks against it, so that sparse
// power readings will do.
func (m *Meter) Steady(now time.Duration) bool {
	lastCountWasGood := m.previousCount != nil && m.oddCount == nil && !m.stalled
	return m.counting(now+time.Second) && lastCountWasGood && !m.sourcesDiffer
}

// counting reports whether the counter is the source at the given time.
func (m *Meter) counting(now time.Duration) bool {
	return m.hasBaseCount && m.rejected == "" && now-m.baseCount.at <= counterTimeout
}
