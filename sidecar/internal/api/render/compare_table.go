package render

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/webpage"
)

// ComparedHeader names the columns of ComparedRow.
var ComparedHeader = []string{
	"Rank", "Run", "Name", "Unbeaten", "Outcome", "NotRanked", "Seconds", "Joules", "Energy", "MeanWatts",
	"BusyPercent", "Count", "JoulesEach", "SecondsEach", "Doubtful", "Arguments", "Variables", "Caps", "GPUs",
}

// ComparedRow is a run for scripts. An unknown figure is empty.
func (c Comparison) ComparedRow(row Compared) []string {
	number := func(x *float64) string {
		if x == nil {
			return ""
		}
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(*x, 'g', 9, 64), 64)
		return strconv.FormatFloat(rounded, 'f', -1, 64)
	}
	return []string{
		unlessZero("%d", valueOr(row.Rank, 0)), row.Run, row.Name, strconv.FormatBool(row.Unbeaten), row.Outcome,
		row.NotRanked, number(row.Seconds), number(row.Joules), c.Energy, number(row.MeanWatts),
		number(row.BusyPercent), number(row.Count), number(row.JoulesEach), number(row.SecondsEach),
		strconv.FormatBool(row.Doubtful), strings.Join(row.Arguments, " "), strings.Join(row.Variables, " "),
		row.Caps, row.GPUs,
	}
}

// comparedColumn is left out of a table in which all of its cells are empty.
type comparedColumn struct {
	header string
	cell   func(Compared) string
}

func (c Comparison) columns() []comparedColumn {
	namesDiffer := len(distinct(c.Runs, func(row Compared) string { return row.Name })) > 1
	return []comparedColumn{
		{"RANK", func(row Compared) string {
			if row.Unbeaten {
				return fmt.Sprint(*row.Rank, " *")
			}
			return unlessZero("%d", valueOr(row.Rank, 0))
		}},
		{"RUN", func(row Compared) string { return row.Run }},
		{"NAME", func(row Compared) string {
			if namesDiffer {
				return term.Clip(row.Name, 24)
			}
			return ""
		}},
		{"OUTCOME", func(row Compared) string { return row.Outcome }},
		{"WHY NOT", func(row Compared) string { return row.NotRanked }},
		{"TIME", func(row Compared) string { return orNothing(row.Seconds, term.Seconds) }},
		{"ENERGY", func(row Compared) string {
			if row.Doubtful {
				return term.Or(row.Joules, term.Energy) + " (doubtful)"
			}
			return orNothing(row.Joules, term.Energy)
		}},
		{"MEAN", func(row Compared) string { return orNothing(row.MeanWatts, term.Watts) }},
		{"BUSY", func(row Compared) string { return orNothing(row.BusyPercent, term.Percent) }},
		{strings.ToUpper(c.Per), func(row Compared) string { return orNothing(row.Count, spellCount) }},
		{"EACH", func(row Compared) string { return orNothing(row.JoulesEach, spellJoules) }},
		{"CAPS", func(row Compared) string { return row.Caps }},
		{"GPUS", func(row Compared) string { return row.GPUs }},
		{"ARGUMENTS", func(row Compared) string { return strings.Join(row.Arguments, " ") }},
		{"VARIABLES", func(row Compared) string { return strings.Join(row.Variables, " ") }},
	}
}

func orNothing(value *float64, spell func(float64) string) string {
	if value == nil {
		return ""
	}
	return spell(*value)
}

func spellCount(count float64) string {
	if count == float64(int64(count)) {
		return term.Fixed(count, 0)
	}
	return term.Number(count)
}

func spellJoules(joules float64) string { return webpage.Spell(joules, webpage.Joules) }

// table is for people. Its first row is the header.
func (c Comparison) table(runs []Compared) [][]string {
	rows := make([][]string, len(runs)+1)
	for _, column := range c.columns() {
		if !slices.ContainsFunc(runs, func(row Compared) bool { return column.cell(row) != "" }) {
			continue
		}
		rows[0] = append(rows[0], column.header)
		for i, row := range runs {
			rows[i+1] = append(rows[i+1], cmp.Or(column.cell(row), "-"))
		}
	}
	return rows
}

var comparedEnergies = map[string]string{
	"gpu": "the GPUs'", "host": "the host's", "node": "that of the GPUs and the host together",
}

// legend says what the figures are.
func (c Comparison) legend() []string {
	ranked, _ := c.split()
	var lines []string
	if len(ranked) > 0 {
		lines = append(lines, "* No other run beats it on both time and energy.")
	}
	lines = append(lines, "Energy is "+comparedEnergies[c.Energy]+".")
	if c.Per != "" {
		const format = "Runs are judged by their whole time and energy, divided by their phases' count of %s."
		lines = append(lines, fmt.Sprintf(format, c.Per))
	}
	return lines
}

// Print writes the ranking, and under it the runs that have no rank.
func (c Comparison) Print(out io.Writer) {
	palette := term.PaletteOf(out)
	ranked, apart := c.split()
	term.Print(out, palette, c.table(ranked), "No run can be ranked.")
	if len(apart) > 0 {
		fmt.Fprintf(out, "\n%s\n", palette.Warning("Not ranked:"))
		term.Print(out, palette, c.table(apart), "")
	}
	fmt.Fprintln(out)
	for _, line := range c.legend() {
		fmt.Fprintln(out, term.Printable(line))
	}
}
