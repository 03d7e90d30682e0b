// Package meter turns one sensor's raw readings into joules that can be billed. It does no I/O.
//
// The energy counter is believed while it is plausible and agrees with the power readings.
// Integrated power covers the time since the last believed count, and all the time when there is no
// such counter. Times are on a monotonic clock.
package meter

import (
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/units"
)

// patience is how long the counter may go without a believable reading before power takes over.
const patience = 5 * time.Second

// Spec describes a sensor.
type Spec struct {
	// KiloCount is the energy of 1024 counts, which is whole for both 1 mJ and 2^-16 J.
	KiloCount units.Energy
	// Ceiling is more than the device could ever draw.
	Ceiling units.Power
}

// Reading is one look at a sensor. Either value may be missing.
type Reading struct {
	At       time.Duration
	Power    units.Power // 0 if missing: no running GPU draws nothing
	Count    uint64
	HasCount bool
	// Sparse marks a power reading that comes about a second after the last, and so may miss much.
	Sparse bool
}

// Quality says how a figure came about. The zero value is a clean reading of the counter.
type Quality struct {
	Integrated bool          `json:"integrated,omitempty"` // power stood in for the counter
	Doubtful   bool          `json:"doubtful,omitempty"`   // its source looked stuck, or the sources disagreed
	Gap        time.Duration `json:"gap,omitempty"`        // time for which nothing was measured
}

// Add folds in the quality of another part of the same figure.
func (q *Quality) Add(other Quality) {
	q.Integrated = q.Integrated || other.Integrated
	q.Doubtful = q.Doubtful || other.Doubtful
	q.Gap += other.Gap
}

// Usage is the energy used in a span of time.
type Usage struct {
	From, To time.Duration
	Energy   units.Energy
	Quality
}

// tally is the meter's running total at an instant.
type tally struct {
	at       time.Duration
	energy   units.Energy
	integral units.Energy // of the power readings
	gap      time.Duration
}

// point ties a raw count to the power track at the same instant.
type point struct {
	at       time.Duration
	count    uint64
	integral units.Energy
	blind    time.Duration
}

// Meter follows one sensor. It is not safe for concurrent use.
type Meter struct {
	spec    Spec
	power   powerTrack
	audit   audit
	history history

	base     tally  // the total at anchor
	anchor   point  // where the counter was last believed, or taken up afresh
	anchored bool   // whether anchor has a count
	suspect  *point // a count that did not follow from anchor; the next one tells why
	rejected string // why the counter is not used, if it is not

	// The anchor before this one, and its total, if the counter was believed from there to here.
	previous     *point
	previousBase units.Energy

	sparse     bool // some power reading since the last count was
	suspicious bool

	doubted bool    // something since the last handout cannot be vouched for
	taken   tally   // how much has been handed out; bridging can put it ahead of base
	patched bool    // power has stood in for the counter since then
	repairs []Usage // energy that a failing counter left out of spans already taken
}

// New starts a meter at the given time.
func New(spec Spec, now time.Duration) *Meter {
	return &Meter{
		spec:   spec,
		power:  powerTrack{at: now},
		base:   tally{at: now},
		anchor: point{at: now},
		taken:  tally{at: now},
	}
}

// Observe takes in a reading. Readings must come in order of time.
func (m *Meter) Observe(r Reading) {
	if r.Power > 0 && r.Power <= m.spec.Ceiling {
		m.power.add(r.At, r.Power)
		m.sparse = m.sparse || r.Sparse
	}
	if r.HasCount && !allOnes(r.Count) {
		integral, blind := m.power.through(r.At)
		m.observeCount(point{at: r.At, count: r.Count, integral: integral, blind: blind})
	}
}

// Settle hands out the energy that is final: up to the last count, or with no counter in use, up to
// the last power reading. Each joule is handed out once, by Settle or by Cut.
func (m *Meter) Settle() []Usage {
	if m.counting(m.power.at) {
		return m.take(m.base)
	}
	return m.Cut(max(m.power.at, m.base.at))
}

// Cut hands out the energy up to now, bridging with power from the last count. If the bridge proves
// too high, later spans get that much less. With no recent power reading it goes as far as it can.
func (m *Meter) Cut(now time.Duration) []Usage {
	reach := m.power.at
	if m.power.liveAt(now) {
		reach = max(reach, now)
	}
	total := m.base
	if reach > m.base.at {
		m.patched = m.patched || !m.counting(reach)
		integral, blind := m.power.through(reach)
		total = m.bridge(point{at: reach, integral: integral, blind: blind})
	}
	return m.take(m.taken.toward(total, now))
}

// Handover follows a Cut at which the sensor goes to a new job. What has been handed out beyond the
// counter is written off, so that the new job's spans do not give it back.
func (m *Meter) Handover() {
	if m.taken.at >= m.base.at {
		integral, _ := m.power.through(m.taken.at)
		m.base.energy = max(m.base.energy, m.taken.energy-max(0, integral-m.anchor.integral))
		m.previous = nil
	}
}

// toward stops on the way to a later total, if that is newer than now.
func (t tally) toward(later tally, now time.Duration) tally {
	if later.at <= now || later.at <= t.at {
		return later
	}
	part, whole := int64(max(0, now-t.at)), int64(later.at-t.at)
	t.at += time.Duration(part)
	t.energy += units.Scale(max(0, later.energy-t.energy), part, whole)
	t.integral += units.Scale(max(0, later.integral-t.integral), part, whole)
	return t
}

// bridge is the total at p going by power alone.
func (m *Meter) bridge(p point) tally {
	return tally{
		at:       p.at,
		energy:   m.base.energy + max(0, p.integral-m.anchor.integral),
		integral: p.integral,
		gap:      m.base.gap + max(0, p.blind-m.anchor.blind),
	}
}

func (m *Meter) take(to tally) []Usage {
	usages := m.repairs
	m.repairs = nil
	if to.at < m.taken.at || (to.at == m.taken.at && to.energy <= m.taken.energy) {
		return usages
	}
	to.energy, to.gap = max(to.energy, m.taken.energy), max(to.gap, m.taken.gap)
	usages = append(usages, Usage{
		From: m.taken.at, To: to.at, Energy: to.energy - m.taken.energy,
		Quality: Quality{
			Integrated: m.patched,
			Doubtful:   m.doubted || m.doubtful(),
			Gap:        to.gap - m.taken.gap,
		},
	})
	m.history.add(handout{m.taken.at, to.at, to.energy - m.taken.energy, to.integral - m.taken.integral})
	m.power.guessed = m.power.guessed && !m.patched
	m.taken, m.patched, m.doubted = to, false, false
	return usages
}

// doubtful reports whether the source in use looks stuck, or the other one contradicts it.
func (m *Meter) doubtful() bool {
	if m.patched {
		return m.power.guessed || m.power.unchangedFor() >= stuckAfter
	}
	percent := m.audit.disagreement()
	return m.audit.powerStuck() || max(percent, -percent) >= notablePercent
}

// Steady reports whether the counter gives the joules and nothing speaks against it, so that sparse
// power readings will do.
func (m *Meter) Steady(now time.Duration) bool {
	return m.counting(now+time.Second) && m.previous != nil && m.suspect == nil && !m.suspicious
}

// counting reports whether the counter is the source at the given time.
func (m *Meter) counting(now time.Duration) bool {
	return m.anchored && m.rejected == "" && now-m.anchor.at <= patience
}
