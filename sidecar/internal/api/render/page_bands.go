package render

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

const (
	maxLanes = 6    // of steps that overlap, and again of phases
	maxBands = 1000 // of steps, and again of phases
	colours  = 8
)

// lane is a row of bands on the time axis that do not overlap.
type lane struct {
	Label string
	Bands []span
}

// timeline has a run's steps and phases as bands.
type timeline struct {
	Lanes   []lane
	Keys    []span // the colour of each phase's name
	LeftOut int
}

func (r Run) timeline() (t timeline) {
	if r.elapsed() <= 0 {
		return t
	}
	t.addLanes("steps", r.stepBands())
	t.addLanes("phases", r.phaseBands(&t))
	return t
}

// bandMaker gives a function that places a stretch of time on the run's axis.
func (r Run) bandMaker() func(start time.Time, length time.Duration, label string, joules *float64) span {
	began, _ := r.span()
	whole := float64(r.elapsed())
	return func(start time.Time, length time.Duration, label string, joules *float64) span {
		from := min(1, max(0, float64(start.Sub(began))/whole))
		return span{
			From: from, Width: min(1-from, max(0, float64(length)/whole)), Label: label,
			Tip: fmt.Sprintf("%s: %s from %s, %s", label, term.Duration(length),
				term.Duration(max(0, start.Sub(began))), term.Or(joules, term.Energy)),
		}
	}
}

// stepBands leaves out the steps that last as long as the job.
func (r Run) stepBands() (bands []span) {
	band := r.bandMaker()
	jobName := r.name()
	for _, step := range r.Steps {
		if !lastsAsItsJob(step.first().Step) {
			start, _ := step.span()
			label := step.first().Label() + " " + term.Clip(describeStep(step, jobName), 40)
			bands = append(bands, band(start, step.elapsed(), label, step.Joules()))
		}
	}
	return bands
}

// phaseBands gives each name a colour, and notes it in the timeline's keys.
func (r Run) phaseBands(t *timeline) (bands []span) {
	band := r.bandMaker()
	colourOf := map[string]int{}
	ofScript, ofSteps := r.StepPhases()
	for _, phase := range slices.Concat(r.Phases(), ofScript, ofSteps) {
		_, seen := colourOf[phase.Name]
		if !seen {
			colourOf[phase.Name] = (len(colourOf) + 1) % colours
			t.Keys = append(t.Keys, span{Label: phase.Name, Colour: colourOf[phase.Name]})
		}
		for _, stretch := range phase.Series {
			label := phase.Name
			if stretch.Times > 1 {
				label += fmt.Sprintf(" × %d", stretch.Times)
			}
			one := band(stretch.Start, stretch.End.Sub(stretch.Start), label, stretch.Joules)
			one.Colour = colourOf[phase.Name]
			bands = append(bands, one)
		}
	}
	return bands
}

// addLanes puts each band in the first lane that is free when it starts.
func (t *timeline) addLanes(label string, bands []span) {
	const slack = 0.002 // of the axis: neighbours may seem to overlap by this much, as nodes start apart
	slices.SortStableFunc(bands, func(a, b span) int { return cmp.Compare(a.From, b.From) })
	var lanes []lane
	for i, band := range bands {
		free := slices.IndexFunc(lanes, func(l lane) bool {
			last := l.Bands[len(l.Bands)-1]
			return last.From+last.Width <= band.From+slack
		})
		switch {
		case i >= maxBands, free < 0 && len(lanes) == maxLanes:
			t.LeftOut++
		case free < 0:
			lanes = append(lanes, lane{label, []span{band}})
			label = ""
		default:
			lanes[free].Bands = append(lanes[free].Bands, band)
		}
	}
	t.Lanes = append(t.Lanes, lanes...)
}
