package cli

import (
	"errors"
	"slices"
	"strconv"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/render"
)

// outlineSteps is twice as many as show lists, since steps need not start in the order of their numbers.
const outlineSteps = 100

// outline picks what a view of a whole job needs: its own records, its named steps and its first numbered ones. It
// counts the steps that it leaves out, and picks nothing if all are needed, or they cannot be listed.
func (f *finder) outline(name api.JobName, needs detail) (picked api.Steps, leftOut int) {
	var numbers []uint64
	for _, from := range f.sources {
		steps, err := from.StepNames(name)
		if err != nil && !errors.Is(err, errNoSidecar) {
			return nil, 0
		}
		for _, step := range steps {
			number, err := strconv.ParseUint(step, 10, 32)
			if err == nil {
				numbers = append(numbers, number)
			} else if !slices.Contains(picked, step) {
				picked = append(picked, step)
			}
		}
	}
	slices.Sort(numbers)
	numbers = slices.Compact(numbers)
	if len(numbers) <= outlineSteps {
		return nil, 0
	}
	if needs == latestSteps {
		slices.Reverse(numbers)
	}
	for _, number := range numbers[:outlineSteps] {
		picked = append(picked, strconv.FormatUint(number, 10))
	}
	return picked, len(numbers) - outlineSteps
}

// padSteps repeats a run's last step once for each that was left out, so that a view counts them all. The copies
// come after the steps that a view lists, and so are never shown.
func padSteps(run render.Run, leftOut int) render.Run {
	if len(run.Steps) > 0 {
		last := run.Steps[len(run.Steps)-1:]
		run.Steps = append(run.Steps, slices.Repeat(last, leftOut)...)
	}
	return run
}
