package render

import (
	"cmp"
	"fmt"
	"io"
	"math"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

// negligible is the rounding in a sum of joules.
const negligible = 0.005

// Explain derives the run's figure in sacct from its evidence, and returns that figure.
func Explain(out io.Writer, r Run) (derived int64) {
	palette := term.PaletteOf(out)
	heading := r.heading() + unlessZero(", at restart %d", r.first().Restarts)
	fmt.Fprintln(out, palette.Bold(term.Printable(heading)))
	for _, record := range r.Records {
		derived += explainRecord(out, palette, record)
	}
	fmt.Fprintln(out)
	for _, note := range r.caveats() {
		fmt.Fprintln(out, palette.Warning("* "+term.Printable(note)))
	}
	missing := r.missingNodes()
	switch {
	case r.running():
		fmt.Fprintf(out, "So far that makes %d J. It is still running.\n", derived)
		fmt.Fprint(out, unlessZero("The data's age is %s.\n", r.dataAge()))
	case missing > 0:
		const format = "These nodes make %d J of ConsumedEnergyRaw. There is no record here from %d more.\n"
		fmt.Fprintf(out, format, derived, missing)
	default:
		fmt.Fprintf(out, "Slurm adds up the nodes, so ConsumedEnergyRaw is %d.\n", derived)
	}
	return derived
}

// explainRecord derives one node's figure, and returns it in the whole joules that Slurm is told.
func explainRecord(out io.Writer, palette term.Palette, record api.Usage) int64 {
	elapsed := term.Duration(endOf(record).Sub(record.Start))
	start := record.Start.Local().Format("2006-01-02 15:04:05.000")
	fmt.Fprintf(out, "\nOn %s, for %s from %s\n", term.Printable(record.Node), elapsed, start)
	if record.Snapshot != nil {
		measurer := record.Snapshot.Version + unlessZero(" on cluster %s", record.Cluster)
		identified := cmp.Or(record.Snapshot.Identified, "nothing")
		origin := fmt.Sprintf("Measured by stepwatt %s. Its GPUs were identified by %s.", measurer, identified)
		fmt.Fprintln(out, term.Printable(origin))
	}
	onNode := Run{Records: []api.Usage{record}}
	for _, g := range onNode.gpus() {
		heading := g.label + ": " + join(g.ID, unlessZero("GRES index %s", g.otherIndexes()))
		fmt.Fprintf(out, "\n  %s\n", palette.Bold(term.Printable(heading)))
		printSum(out, g.derivation())
	}
	joules := valueOr(record.Joules, 0)
	rounded := int64(math.Round(joules))
	if record.Host != nil {
		explainHost(out, palette, record)
	}
	if onNode.hasHost() {
		explainTotal(out, record, rounded)
		return rounded
	}
	whyZero := unlessZero(": %s", term.Printable(record.ZeroReason))
	fmt.Fprintf(out, "\n  Together %s J, which Slurm is told as %d%s.\n", term.Fixed(joules, 3), rounded, whyZero)
	return rounded
}

// printSum prints the lines of a sum of joules. Each line's label is its sign.
func printSum(out io.Writer, lines facts) {
	for _, line := range lines {
		fmt.Fprintf(out, "  %1s %20s  %s\n", line.Label, exactJoules(*line.number), term.Printable(line.Text))
	}
}

func exactJoules(joules float64) string { return term.Fixed(joules, 3) + " J" }

var oppositeSign = map[string]string{"+": "-", "-": "+"}

// derivation lists the lines of the sum that leads to the GPU's charge. Each line's label is its sign.
func (g gpuUse) derivation() (lines facts) {
	add := func(sign string, joules float64, format string, args ...any) {
		if joules < 0 && oppositeSign[sign] != "" {
			sign = oppositeSign[sign]
			joules = -joules
		}
		lines = append(lines, fact{sign, fmt.Sprintf(format, args...), &joules})
	}
	e := g.Evidence
	charged := valueOr(g.Joules, 0)
	switch {
	case e == nil:
		add("", charged, "charged, by %s; no evidence was kept", g.Method)
		return lines
	case e.Opened != nil && e.Closed != nil && e.Closed.Count >= e.Opened.Count:
		perCount := g.spec().CountJoules
		gained := float64(e.Closed.Count-e.Opened.Count) * perCount
		add("", gained, "its counter went from %d to %d, at %.6g J a count", e.Opened.Count, e.Closed.Count, perCount)
		add("-", e.Opened.BridgedJoules, "between the first of those readings and the start, going by its power")
		add("+", e.Closed.BridgedJoules, "between the last of them and the end, likewise")
		rest := e.SensorJoules - (gained - e.Opened.BridgedJoules + e.Closed.BridgedJoules)
		if math.Abs(rest) > negligible {
			add("+", rest, "%s", g.discrepancy())
		}
		add("=", e.SensorJoules, "what the sensor used in the time that is charged")
	case e.Opened != nil && e.Closed != nil:
		const format = "what the sensor used; its counter wrapped or was reset between %d and %d"
		add("", e.SensorJoules, format, e.Opened.Count, e.Closed.Count)
	default:
		const text = "what the sensor used, going by its power where its counter was missing or not believed"
		add("", e.SensorJoules, text)
	}
	others := e.SensorJoules - charged
	if others > negligible {
		percent := term.Percent(100 * others / e.SensorJoules)
		add("-", others, "%s for the others on the sensor, split %s", percent, splitRule(e))
	}
	add("=", charged, "charged, by %s", g.Method)
	return lines
}

// splitRule says how a shared sensor's energy was split.
func splitRule(e *api.Evidence) string {
	rule := fmt.Sprintf("by allocation: it held %d of %s", e.Size, counted(e.SensorSize, "part", "parts"))
	if e.Share > 0 {
		share := counted(e.Share, "shard", "shards")
		rule = "at each moment by its " + share + " or percent of MPS, against those of the jobs then beside it"
	}
	if e.SplitByActivity {
		rule = "by measured activity while all showed some, and otherwise " + rule
	}
	return rule
}

// discrepancy says why the counter's gain is not what was booked.
func (g gpuUse) discrepancy() string {
	var causes []string
	if g.Evidence.Integrated {
		causes = append(causes, "power stood in for a counter that was not believed")
	}
	if g.GapSeconds > 0 {
		causes = append(causes, term.Seconds(g.GapSeconds)+" that could not be attributed")
	}
	const usual = "time that is not charged, such as a wait at the gate, and bridging that the counter later corrected"
	return cmp.Or(join(causes...), usual)
}
