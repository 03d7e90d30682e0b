package phases

import (
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// Figures gives the phases of a step that ends at this time, with these charges by sensor. It changes nothing.
// booted is the wall clock's time at boot.
func (l *Log) Figures(
	end time.Duration, charges map[string]Point, courses Courses, booted time.Time,
) ([]api.Phase, *api.Outside) {
	l = l.clone()
	for sensor := range l.Trails {
		_, charged := charges[sensor]
		if !charged {
			delete(l.Trails, sensor)
		}
	}
	for sensor, p := range charges {
		l.Note(sensor, l.Entered.At, p)
	}
	l.Flush(end, courses)
	last, _ := l.levelAt(max(end, l.Entered.At), courses)
	l.advanceTo(last)

	var all []api.Phase
	outside := l.Outside
	for _, t := range l.Tallies {
		t.catchUp(last)
		phase := l.describe(t, booted)
		if phase.Joules == nil {
			outside.Energy += t.Alone.Energy
		}
		all = append(all, phase)
	}
	rest := &api.Outside{Seconds: outside.At.Seconds(), Joules: l.joules(outside, 0), Refused: l.Refused}
	return all, rest
}

func (l *Log) describe(t *tally, booted time.Time) api.Phase {
	phase := api.Phase{
		Name: t.Name, Within: t.Within, AlsoWithin: t.AlsoWithin, Counts: t.Counts, Times: t.Times, Untimed: t.Untimed,
		Seconds: t.Used.At.Seconds(), GapSeconds: t.Used.Gap.Seconds(),
		TooShort: t.Used.At < t.Needed, Doubtful: t.Doubtful,
	}
	if t.Untimed == 0 {
		phase.Joules = l.joules(t.Used, t.Needed)
	}
	for _, s := range t.Series {
		one := api.Stretch{
			Start: booted.Add(s.Start), End: booted.Add(s.End), Seconds: s.Used.At.Seconds(), Times: s.Times,
		}
		if phase.Joules != nil {
			one.Joules = l.joules(s.Used, api.ShortestPhase)
		}
		phase.Series = append(phase.Series, one)
	}
	return phase
}

// joules is nil if the time is less than is needed, or no sensor measured any of it.
func (l *Log) joules(used level, needed time.Duration) *float64 {
	unmeasured := len(l.Trails) == 0 || (used.Energy == 0 && used.Gap > 0)
	if unmeasured || used.At < needed {
		return nil
	}
	return new(used.Energy.Joules())
}
