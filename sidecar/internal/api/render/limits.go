package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

var limitReasons = map[api.CapOrigin]string{
	api.CapByJob:       "a job's cap",
	api.CapByPartition: "the partition's cap",
	api.CapByBudget:    "the node's budget",
}

// LimitRows has a heading, a row for each GPU's limit, and their totals. The status gives the GPUs' names.
func LimitRows(power api.Power, status api.Status) [][]string {
	rows := [][]string{{"GPU", "BASELINE", "FLOOR", "LIMIT", "DRAW", "WHY"}}
	totals := []*float64{new(0.0), new(0.0), new(0.0), new(0.0)}
	for _, limit := range power.GPUs {
		figures := []*float64{limit.BaselineWatts, limit.FloorWatts, limit.LimitWatts, limit.Watts}
		rows = append(rows, limitRow(sensorLabel(status, limit.ID), figures, whyLimited(limit)))
		for i, figure := range figures {
			if figure == nil || totals[i] == nil {
				totals[i] = nil
			} else {
				*totals[i] += *figure
			}
		}
	}
	if len(power.GPUs) > 1 {
		rows = append(rows, limitRow("total", totals, ""))
	}
	return rows
}

func limitRow(label string, figures []*float64, why string) []string {
	row := []string{label}
	for _, figure := range figures {
		row = append(row, term.Or(figure, term.Watts))
	}
	return append(row, why)
}

func whyLimited(limit api.PowerLimit) string {
	var reasons []string
	if limit.By != "" {
		reasons = append(reasons, cmp.Or(limitReasons[limit.By], string(limit.By)))
	}
	if limit.CeilingMHz != 0 {
		reasons = append(reasons, "a job's ceiling of "+term.Fixed(float64(limit.CeilingMHz), 0)+" MHz")
	}
	if limit.Problem != "" {
		reasons = append(reasons, limit.Problem)
	}
	return cmp.Or(strings.Join(reasons, capsDivider), "the baseline")
}

// BudgetNote says what the node's budget is, and beside it what the GPUs draw.
func BudgetNote(power api.Power) string {
	if !power.Enabled {
		return "Power caps are off. They need enabled = true under [power]."
	}
	if power.BudgetWatts == nil {
		return "The node has no budget."
	}
	note := budgetSentence(power)
	if power.OverWatts > 0 {
		note += fmt.Sprintf(" They are %s over it.", term.Watts(power.OverWatts))
	}
	var draw float64
	for _, limit := range power.GPUs {
		if limit.Watts == nil {
			return note
		}
		draw += *limit.Watts
	}
	return note + fmt.Sprintf(" The GPUs last drew %s.", term.Watts(draw))
}

func budgetSentence(power api.Power) string {
	until := ""
	if !power.BudgetUntil.IsZero() {
		until = " until " + power.BudgetUntil.Local().Format("2006-01-02 15:04")
	}
	return "The GPUs' limits have a budget of " + term.Watts(*power.BudgetWatts) + until + "."
}
