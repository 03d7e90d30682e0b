package sampler

import (
	"slices"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/measure/meter"
)

const (
	// afterMark is how long power is read frequently after a phase has begun or ended.
	afterMark = time.Minute
	// markSpacing is the least time between two counter reads that marks cause.
	markSpacing = time.Second
	// readsKept is how many counter reads a mark leaves in the budget, for one step's end and the next one's start.
	readsKept = 2
)

// markReads plans the counter reads that marks cause.
type markReads struct {
	wanted  time.Duration // a read from this time on shows the energy up to the first mark that lacks one, or 0
	latest  time.Duration // the same for the latest mark
	allowed time.Duration
}

// NoteMark has the polls that follow read these sensors closely enough to tell their energy up to now. It calls no
// driver.
func (s *Sampler) NoteMark(ids []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	for _, x := range s.sensors {
		if !slices.Contains(ids, x.info.ID) {
			continue
		}
		x.frequentUntil = max(x.frequentUntil, now+afterMark)
		x.marks.latest = now + x.info.Timing.CounterTick
		if x.marks.wanted == 0 {
			x.marks.wanted = x.marks.latest
		}
	}
}

// countForMark reports whether the counter is to be read now for a mark.
func (x *sensorState) countForMark(now time.Duration) bool {
	m := &x.marks
	switch {
	case x.countAt >= m.latest:
		m.wanted = 0
	case x.countAt >= m.wanted:
		m.wanted = m.latest
	}
	due := m.wanted > 0 && now >= max(m.wanted, m.allowed)
	if !due || x.counterBudget.left(now) <= readsKept {
		return false
	}
	m.allowed = now + markSpacing
	return true
}

// Course gives a sensor's recent readings. It is empty for a sensor that has not been found.
func (s *Sampler) Course(id string) (course meter.Course) {
	s.withMeter(id, func(m *meter.Meter) { course = m.Course() })
	return course
}
