package render

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

const (
	sparkWidth    = 48
	gpuSparkWidth = 20
	stepsListed   = 50
)

func (r Run) heading() string { return strings.ToUpper(r.title()[:1]) + r.title()[1:] }

// Show prints each run, and for a job that was requeued, their total.
func Show(out io.Writer, runs []Run, rates tariff.Tariff) {
	palette := term.PaletteOf(out)
	for i, r := range runs {
		if i > 0 {
			fmt.Fprintln(out)
		}
		fmt.Fprintln(out, palette.Bold(term.Printable(r.heading())))
		top := slices.Concat(r.about(r.shownName()), r.shownFigures(rates))
		curve := r.curve(r.gpus(), sparkWidth)
		peak := highest(curve)
		if peak > 0 {
			full := max(peak, sumOnce(r.gpus(), gpuUse.fullWatts))
			top.add(r.gpuLabel("Power"), term.Sparkline(curve, full)+" up to "+term.Watts(peak))
		}
		printFacts(out, palette, top)
		phaseRows, phaseNotes := r.briefPhases()
		for _, rows := range append(r.gpuTables(), r.hostRows(), r.stepRows(), phaseRows) {
			if len(rows) > 1 {
				fmt.Fprintln(out)
				term.Print(out, palette, rows, "")
			}
		}
		for _, section := range []facts{r.shownHardware(), r.environment()} {
			if len(section) > 0 {
				fmt.Fprintln(out)
				printFacts(out, palette, section)
			}
		}
		for i, note := range append(r.notes(), phaseNotes...) {
			if i == 0 {
				fmt.Fprintln(out)
			}
			fmt.Fprintln(out, palette.Warning("* "+term.Printable(note)))
		}
	}
	total := totalOf(runs)
	if total != "" {
		fmt.Fprintf(out, "\n%s\n", palette.Bold(term.Printable(total)))
	}
}

func (r Run) notes() []string {
	return slices.Concat(r.totalHints(), r.outlierNotes(), foldNotes(r.caveats()), foldNotes(r.advice()))
}

func printFacts(out io.Writer, palette term.Palette, all facts) {
	width := len("CPUs allocated")
	for _, f := range all {
		width = max(width, len(term.Printable(f.Label)))
	}
	for _, f := range all {
		text := term.Printable(f.Text)
		if f.Label == "Power" || f.Label == gpuLabels["Power"] {
			text = palette.Chart(text)
		}
		fmt.Fprintf(out, "%-*s %s\n", width+1, term.Printable(f.Label)+":", text)
	}
}

func (r Run) gpuRows(sparklines bool) [][]string {
	rows := [][]string{{"GPU", "ENERGY", "MEAN", "PEAK", "BUSY", "MEMORY", "METHOD", "THROTTLED"}}
	var top float64
	renumbered := false
	for _, g := range r.gpus() {
		renumbered = renumbered || g.otherIndexes() != ""
		top = max(top, g.fullWatts())
	}
	for _, g := range r.gpus() {
		peak, whole := g.memory()
		row := []string{
			strings.Replace(g.label, "GPU ", "", 1),
			term.Or(g.Joules, term.Energy),
			term.Or(g.MeanWatts, term.Watts),
			term.Or(g.PeakWatts, term.Watts),
			term.Or(g.busy(), term.Percent),
			term.Or(peak, units.Size) + unlessZero(" of %s", size(whole)),
			g.Method,
			cmp.Or(g.throttling(), term.Unknown),
		}
		if renumbered {
			row = append(row, Indexes(g.Indexes))
		}
		if sparklines {
			row = append(row, term.Sparkline(r.curve([]gpuUse{g}, gpuSparkWidth), top))
		}
		rows = append(rows, row)
	}
	if renumbered {
		rows[0] = append(rows[0], "GRES INDEX")
	}
	if sparklines {
		rows[0] = append(rows[0], "POWER")
	}
	return rows
}

// stepRows leaves out the extern step, which is the job over again.
func (r Run) stepRows() [][]string {
	withHost := r.hasHost()
	withGPUs := !r.hostOnly()
	energyColumns := []string{"ENERGY", "MEAN"}
	if withHost && withGPUs {
		energyColumns = []string{"GPU ENERGY", "GPU MEAN", "HOST ENERGY"}
	} else if withHost {
		energyColumns = []string{"HOST ENERGY"}
	}
	header := slices.Concat([]string{"STEP", "NAME", "ELAPSED"}, energyColumns, []string{"OUTCOME", "COMMAND"})
	rows := [][]string{header}
	for i, step := range r.Steps {
		if len(rows) > stepsListed {
			last := make([]string, len(header))
			last[0] = "…"
			last[len(last)-1] = fmt.Sprintf("%d more; -P lists them all", len(r.Steps)-i)
			return append(rows, last)
		}
		if step.first().Step == "extern" {
			continue
		}
		row := []string{step.first().Label(), term.Clip(step.shownName(), 24), term.Duration(step.elapsed())}
		if withGPUs {
			row = append(row, step.gpuCells()...)
		}
		if withHost {
			row = append(row, step.energyCell(step.hostJoules(), step.hostMarks()))
		}
		rows = append(rows, append(row, step.outcome(), term.Clip(step.command(), 50)))
	}
	return rows
}

// gpuCells are the energy and the mean power of a step's GPUs.
func (r Run) gpuCells() []string {
	if r.hostOnly() {
		return []string{"no GPU", "-"}
	}
	marks := join(doubtLabel(r.Records...), r.whyZero())
	return []string{r.energyCell(r.Joules(), marks), term.Or(r.meanWatts(), term.Watts)}
}

func (r Run) energyCell(joules *float64, marks string) string {
	lacking := unlessZero(" (lacks %d of its nodes)", r.missingNodes())
	return term.Or(joules, term.Energy) + lacking + unlessZero(" (%s)", marks)
}
