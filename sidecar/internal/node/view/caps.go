package view

import (
	"fmt"
	"slices"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/ledger"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

// capWarning is what became of one request, and why, on some GPUs.
type capWarning struct {
	outcome, problem string
	gpus             int
}

// capWarnings tell a step's user of each request that is not in force as it was made.
func capWarnings(step *ledger.Step) (lines []string) {
	if leftToScript(step) {
		return nil
	}
	var warnings []capWarning
	for _, c := range step.Caps {
		outcome := capOutcome(c.Cap, step.Request)
		if !c.Current || c.Problem == "" || outcome == "" {
			continue
		}
		isSame := func(w capWarning) bool { return w.outcome == outcome && w.problem == c.Problem }
		i := slices.IndexFunc(warnings, isSame)
		if i < 0 {
			i = len(warnings)
			warnings = append(warnings, capWarning{outcome: outcome, problem: c.Problem})
		}
		warnings[i].gpus += len(step.Charges[c.Sensor].Parts)
	}

	node := step.Job().Node
	for _, w := range warnings {
		lines = append(lines, fmt.Sprintf("%s on %s of %s: %s", w.outcome, term.Count(w.gpus, "GPU"), node, w.problem))
	}
	for _, key := range []string{capKey(step.Request), slowdownKey(step.Request)} {
		if key != "" && step.Unmetered > 0 {
			const format = "%s is not in force on %s of %s that stepwatt has not identified"
			lines = append(lines, fmt.Sprintf(format, key, term.Count(step.Unmetered, "GPU"), node))
		}
	}
	return lines
}

// leftToScript reports whether the step's script has had the same warnings, which each of its sruns would repeat.
func leftToScript(step *ledger.Step) bool {
	if len(step.Caps) == 0 || !step.ID.Numbered() {
		return false
	}
	return slices.ContainsFunc(step.Job().Steps, func(other *ledger.Step) bool {
		return other.ID == slurm.Batch && other.Request == step.Request
	})
}

// capOutcome is as in "power-cap=50 became 100 W". It is empty if the request was that of another step.
func capOutcome(c api.Cap, request ledger.CapRequest) string {
	var asked string
	switch {
	case c.SlowdownPercent > 0:
		asked = slowdownKey(request)
	case c.AskedWatts == nil && c.Watts != nil:
		return "the power limit is " + term.Watts(*c.Watts)
	case c.By == api.CapByPartition:
		asked = "the partition's power cap"
	default:
		asked = capKey(request)
	}
	switch {
	case asked == "":
		return ""
	case c.Watts != nil:
		return asked + " became " + term.Watts(*c.Watts)
	case c.CeilingMHz != 0:
		return fmt.Sprintf("%s became a ceiling of %d MHz", asked, c.CeilingMHz)
	default:
		return asked + " is not in force"
	}
}

// capKey spells a request's cap as the job option does. It is empty if there is none, as is slowdownKey.
func capKey(request ledger.CapRequest) string {
	switch {
	case request.Cap.Watts > 0:
		return fmt.Sprintf("power-cap=%g", request.Cap.Watts)
	case request.Cap.Percent > 0:
		return fmt.Sprintf("power-cap=%g%%", request.Cap.Percent)
	default:
		return ""
	}
}

func slowdownKey(request ledger.CapRequest) string {
	if request.SlowdownPercent == 0 {
		return ""
	}
	return fmt.Sprintf("slowdown=%g", request.SlowdownPercent)
}
