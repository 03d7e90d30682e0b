package render

import (
	"maps"
	"slices"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// Phases are a step's or a command's, joined over its nodes, in the order in which they began. A job has none of its
// own: see StepPhases.
func (r Run) Phases() []api.Phase {
	var all []api.Phase
	for _, record := range r.Records {
		all = append(all, record.Phases...)
	}
	return joinByName(all, joinPhase)
}

// StepPhases are the phases of a job's steps, added up by name. Those of its script stand apart, because they
// include what its steps used meanwhile.
func (r Run) StepPhases() (ofScript, ofSteps []api.Phase) {
	for _, step := range r.Steps {
		if lastsAsItsJob(step.first().Step) {
			ofScript = append(ofScript, step.Phases()...)
		} else {
			ofSteps = append(ofSteps, step.Phases()...)
		}
	}
	return joinByName(ofScript, addPhase), joinByName(ofSteps, addPhase)
}

func joinByName(all []api.Phase, join func(a, b api.Phase) api.Phase) (joined []api.Phase) {
	positions := map[string]int{}
	for _, phase := range all {
		i, known := positions[phase.Name]
		if known {
			joined[i] = join(joined[i], phase)
			continue
		}
		positions[phase.Name] = len(joined)
		phase.Series = slices.Clone(phase.Series)
		joined = append(joined, phase)
	}
	for _, phase := range joined {
		slices.SortStableFunc(phase.Series, byStart)
	}
	slices.SortStableFunc(joined, func(a, b api.Phase) int { return byStart(firstStretch(a), firstStretch(b)) })
	return joined
}

func byStart(a, b api.Stretch) int { return a.Start.Compare(b.Start) }

// addPhase adds up two steps' figures.
func addPhase(a, b api.Phase) api.Phase {
	sum := addWork(a, b)
	sum.Seconds = a.Seconds + b.Seconds
	sum.GapSeconds = a.GapSeconds + b.GapSeconds
	sum.Times = a.Times + b.Times
	sum.Series = a.Series // which joinByName owns
	sum.Series = append(sum.Series, b.Series...)
	return sum
}

func firstStretch(phase api.Phase) api.Stretch {
	if len(phase.Series) == 0 {
		return api.Stretch{}
	}
	return phase.Series[0]
}

// joinPhase adds up two nodes' joules and counts. The nodes work side by side, so the time is the longer one.
func joinPhase(a, b api.Phase) api.Phase {
	sum := addWork(a, b)
	sum.Seconds = max(a.Seconds, b.Seconds)
	sum.GapSeconds = max(a.GapSeconds, b.GapSeconds)
	sum.Times = max(a.Times, b.Times)
	sum.Series = joinSeries(a.Series, b.Series)
	return sum
}

// addWork adds up all but the times.
func addWork(a, b api.Phase) api.Phase {
	counts := map[string]float64{}
	maps.Copy(counts, a.Counts)
	for name, count := range b.Counts {
		counts[name] += count
	}
	outers := distinct(slices.Concat(a.Outers(), b.Outers()), strings.Clone)
	return api.Phase{
		Name: a.Name, Within: outers[0], AlsoWithin: outers[1:], Counts: counts,
		Untimed:  a.Untimed + b.Untimed,
		Joules:   addKnown(a.Joules, b.Joules),
		TooShort: a.TooShort || b.TooShort, Doubtful: a.Doubtful || b.Doubtful,
	}
}

// joinSeries pairs two nodes' stretches in order. If they do not pair up, each is kept as it is.
func joinSeries(a, b []api.Stretch) []api.Stretch {
	paired := slices.EqualFunc(a, b, func(x, y api.Stretch) bool { return x.Times == y.Times })
	if !paired {
		return append(a, b...)
	}
	joined := slices.Clone(a)
	for i, other := range b {
		stretch := &joined[i]
		if other.Start.Before(stretch.Start) {
			stretch.Start = other.Start
		}
		if other.End.After(stretch.End) {
			stretch.End = other.End
		}
		stretch.Seconds = max(stretch.Seconds, other.Seconds)
		stretch.Joules = addKnown(stretch.Joules, other.Joules)
	}
	return joined
}

// addKnown is nil unless both are known.
func addKnown(a, b *float64) *float64 {
	if a == nil || b == nil {
		return nil
	}
	return new(*a + *b)
}
