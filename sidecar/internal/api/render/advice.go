package render

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

const (
	enoughReadings  = 2   // a second apart
	enoughToAverage = 10  // before low use is more than a slow start
	watchedShare    = 0.7 // of the seconds, for the readings to speak for the whole run
	lowBusyPercent  = 25
	notableThrottle = 10 // percent of the readings
)

// caveats say how the figure falls short of the truth, or goes beyond the GPUs.
func (r Run) caveats() []string {
	notes := r.silenceNotes()
	add := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	for _, record := range r.Records {
		if record.UnmeteredGPUs > 0 {
			add("%s on %s had no sensor, and is left out.", term.Count(record.UnmeteredGPUs, "GPU"), record.Node)
		}
		if record.Interrupted {
			const effect = "so the figure stops where it was last seen, and may be far too low"
			add("Its end on %s was not seen, %s.", record.Node, effect)
		}
		if record.Partial {
			add("Its GPUs on %s are known only from its steps, so the figure may be short.", record.Node)
		}
	}
	for _, g := range r.gpus() {
		if g.GapSeconds > 0 {
			add("%s was not measured for %s. Nothing is counted for that time.", g.label, term.Seconds(g.GapSeconds))
		}
		notes = append(notes, g.doubtNotes()...)
		if g.Scope == "module" || g.Scope == "apu" {
			add("%s's sensor includes the CPU beside it.", g.label)
		}
	}
	return append(notes, r.hostCaveats()...)
}

// powerShowsWork reports whether the GPU's power rose well above its lowest. It is false for a sensor with several
// parts, on which the work may have been another part's.
func (g gpuUse) powerShowsWork() bool {
	const idleSwing = 1.5 // an idle GPU's power varies by up to this factor
	if g.Curve == nil || len(g.spec().Parts) > 1 {
		return false
	}
	lowest := math.Inf(1)
	for _, watts := range g.Curve.Watts {
		lowest = min(lowest, valueOr(watts, lowest))
	}
	top := max(valueOr(g.PeakWatts, lowest), valueOr(g.MeanWatts, lowest))
	return top > idleSwing*lowest
}

// busyAdvice is a sentence about a part that did little or no work, or else empty.
func (g gpuUse) busyAdvice(part api.PartUsage) string {
	if part.MeanBusyPercent == nil || part.BusyReadings < enoughReadings {
		return ""
	}
	label := g.labelOf(part.Index)
	busy := *part.MeanBusyPercent
	seconds := endOf(g.record).Sub(g.record.Start).Seconds()
	fewReadings := float64(part.BusyReadings) < (seconds-2)*watchedShare
	switch {
	case busy == 0 && (g.powerShowsWork() || fewReadings):
		const doubt = "but may have worked between them"
		return fmt.Sprintf("%s was idle in all %d readings, %s.", label, part.BusyReadings, doubt)
	case busy == 0:
		const remedy = "Ask for fewer GPUs, or check that the program uses them all."
		return fmt.Sprintf("%s never worked: it was idle in all %d readings. %s", label, part.BusyReadings, remedy)
	case busy < lowBusyPercent && part.BusyReadings >= enoughToAverage:
		const cause = "It may be waiting for data or for the CPU."
		return fmt.Sprintf("%s was busy only %s of the time. %s", label, term.Percent(busy), cause)
	default:
		return ""
	}
}

// advice is what the user could do better. On a shared GPU the readings are not theirs alone.
func (r Run) advice() []string {
	notes := r.capNotes()
	add := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	for _, g := range r.gpus() {
		for _, part := range g.Parts {
			note := g.busyAdvice(part)
			if note != "" {
				notes = append(notes, note)
			}
		}
		for _, cause := range slices.Sorted(maps.Keys(g.Throttled)) {
			if g.Throttled[cause] >= notableThrottle {
				add("%s was slowed (%s) in %s of the readings.", g.label, cause, term.Percent(g.Throttled[cause]))
			}
		}
		from := g.spec().AtStart.PowerLimitWatts
		to := g.spec().AtEnd.PowerLimitWatts
		if from > 0 && to > 0 && from != to && !g.wasCapped() {
			add("%s's power limit changed from %s to %s.", g.label, term.Watts(from), term.Watts(to))
		}
	}
	return notes
}
