package render

import (
	"cmp"
	"slices"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

// PowerNote says in one printable line what limits the node's GPUs now. It is empty if nothing does.
func PowerNote(status api.Status) string {
	power := status.Power
	if power == nil {
		return ""
	}
	var sentences []string
	if power.BudgetWatts != nil {
		sentences = append(sentences, budgetSentence(*power))
	}
	var capped []string
	for _, limit := range power.GPUs {
		if limit.By != "" || limit.CeilingMHz != 0 {
			capped = append(capped, sensorLabel(status, limit.ID)+" at "+limitInBrief(limit))
		}
	}
	if capped != nil {
		sentences = append(sentences, "Capped: "+strings.Join(capped, capsDivider)+".")
	}
	return term.Printable(strings.Join(sentences, " "))
}

func limitInBrief(limit api.PowerLimit) string {
	watts := ""
	if limit.LimitWatts != nil && *limit.LimitWatts < valueOr(limit.BaselineWatts, 0) {
		watts = term.Watts(*limit.LimitWatts)
	}
	ceiling := ""
	if limit.CeilingMHz != 0 {
		ceiling = term.Fixed(float64(limit.CeilingMHz), 0) + " MHz"
	}
	return cmp.Or(join(watts, ceiling), term.Or(limit.LimitWatts, term.Watts)) + unlessZero(" (%s)", limit.By)
}

func sensorLabel(status api.Status, id string) string {
	i := slices.IndexFunc(status.GPUs, func(g api.GPU) bool { return g.ID == id })
	if i < 0 {
		return id
	}
	return GPULabel(status.GPUs[i])
}

func powerWarnings(status api.Status) (warnings []string) {
	power := valueOr(status.Power, api.Power{})
	if power.OverWatts > 0 {
		over := term.Watts(power.OverWatts)
		warnings = append(warnings, "the power budget cannot be met: the limits are "+over+" over it")
	}
	for _, limit := range power.GPUs {
		if limit.Problem != "" {
			warnings = append(warnings, sensorLabel(status, limit.ID)+"'s power limit: "+limit.Problem)
		}
	}
	return warnings
}
