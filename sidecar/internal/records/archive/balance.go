package archive

import (
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

// bookingLag is more than a ledger is ever behind a sensor that works. Less time than this is no gap.
const bookingLag = 5 * time.Second

// tally adds up one group of sensors over a period.
type tally struct {
	period              api.Span
	total, jobs, spread units.Energy
	hasSensors          bool
	measured            bool
	gap                 time.Duration
	gaps                []api.Span
	// wentBack means that the accounts have fallen, as they do to their last save after a crash. A counter may yet
	// recover the time since that save, which the history already has.
	wentBack bool
}

// balance works out a period from marks, of which there must be one. It is nil if the node had no such sensors.
func balance(marks []api.Mark, period api.Span, group func(api.Mark) api.Booked) *api.Balance {
	t := tally{period: period, gaps: []api.Span{}}
	first := marks[0]
	last := marks[len(marks)-1]
	t.addUnmeasured(api.Span{Start: period.Start, End: first.Time})
	for i, mark := range marks[1:] {
		t.add(api.Span{Start: marks[i].Time, End: mark.Time}, group(marks[i]), group(mark))
	}
	t.addUnmeasured(api.Span{Start: last.Time, End: period.End})
	if !t.hasSensors && group(last).Sensors == 0 {
		return nil
	}
	b := &api.Balance{SpreadJoules: t.spread.Joules(), Gaps: []api.Span{}}
	if t.gap > bookingLag {
		b.GapSeconds = t.gap.Seconds()
		b.Gaps = t.gaps
	}
	if t.measured {
		b.Joules = new(t.total.Joules())
		b.JobJoules = new(t.jobs.Joules())
		b.UnallocatedJoules = new((t.total - t.jobs).Joules())
	}
	return b
}

// clip gives the part of a span that is in the period, and its length, which is not positive if there is none.
func (t *tally) clip(whole api.Span) (part api.Span, length time.Duration) {
	part = api.Span{Start: latestOf(whole.Start, t.period.Start), End: earliestOf(whole.End, t.period.End)}
	return part, part.End.Sub(part.Start)
}

// add takes the time between two marks.
func (t *tally) add(whole api.Span, from, to api.Booked) {
	sensors := max(from.Sensors, to.Sensors, 1)
	length := whole.End.Sub(whole.Start)
	lacking := length - (to.Measured-from.Measured)/time.Duration(sensors)
	fell := to.Measured < from.Measured || to.Total < from.Total
	repeats := t.wentBack && lacking < -bookingLag
	t.wentBack = fell || (t.wentBack && !repeats)

	part, inside := t.clip(whole)
	if inside <= 0 {
		return
	}
	t.hasSensors = t.hasSensors || from.Sensors+to.Sensors > 0
	if fell || repeats {
		t.addUnmeasured(whole)
		return
	}
	total := units.Scale(to.Total-from.Total, int64(inside), int64(length))
	t.total += total
	t.jobs += units.Scale(to.Jobs-from.Jobs, int64(inside), int64(length))
	t.measured = t.measured || to.Measured > from.Measured
	if inside < length {
		t.spread += total
	}
	// Less than nothing is lacking if a counter has made up for an earlier gap, as it does after a pause.
	if lacking.Abs() > bookingLag {
		t.addGap(part, units.Scale(lacking, int64(inside), int64(length)))
	}
}

func (t *tally) addUnmeasured(whole api.Span) {
	part, inside := t.clip(whole)
	if inside > 0 {
		t.addGap(part, inside)
	}
}

func (t *tally) addGap(within api.Span, length time.Duration) {
	t.gap += length
	last := len(t.gaps) - 1
	switch {
	case length <= 0:
	case last >= 0 && t.gaps[last].End.Equal(within.Start):
		t.gaps[last].End = within.End
	default:
		t.gaps = append(t.gaps, within)
	}
}
