package ledger

import (
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/records/phases"
)

// PhaseLog gives the step's, which it starts if there is none.
func (s *Step) PhaseLog() *phases.Log {
	if s.Phases == nil {
		s.Phases = phases.New(s.Billed().Began)
	}
	return s.Phases
}

// SettlePhases tells the step's log what the step has been charged, and has it enter up to so many marks. It says
// how many it did.
func (l *Ledger) SettlePhases(s *Step, now time.Duration, most int) (entered int) {
	s.noteCharges(now)
	return s.Phases.Settle(now, l.listeningSince, l.Courses, most)
}

// FlushPhases has the step's log enter all of its marks. Its sensors must be booked up to now.
func (l *Ledger) FlushPhases(s *Step, now time.Duration) {
	s.noteCharges(now)
	s.Phases.Flush(now, l.Courses)
}

func (s *Step) noteCharges(now time.Duration) {
	for sensor, charge := range s.Billed().Charges {
		switch {
		case charge.heldBy(anyTime):
			s.Phases.Note(sensor, charge.Since, charge.Figure.point(charge.Through))
		case charge.Figure.Energy > 0:
			s.Phases.Note(sensor, charge.Since, charge.Figure.point(now.Truncate(time.Second)))
		}
	}
}

// AddPhases gives a record of the step the phases that add up to it, if the step has any.
func (l *Ledger) AddPhases(record *Record, s *Step) {
	if s.Phases == nil {
		return
	}
	end := record.Began + record.End.Sub(record.Start)
	charges := map[string]phases.Point{}
	for _, use := range record.Sensors {
		charges[use.Sensor] = use.point(end)
	}
	record.Phases, record.Outside = s.Phases.Figures(end, charges, l.Courses, l.Booted)
}

func (f Figure) point(at time.Duration) phases.Point {
	return phases.Point{At: at, Energy: f.Energy, Whole: f.SensorTotal, Gap: f.Gap}
}
