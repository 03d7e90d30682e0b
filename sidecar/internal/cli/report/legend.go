package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

// apartShown is how many rows a table lists apart for each reason.
const apartShown = 10

// These are in the cells of an aligned table, and the legend explains them.
const (
	notBilled      = "not billed"
	incompleteMark = "*"
)

const undated = "energy.basis is \"node\", but report.node_basis_since does not say since when"

func (w Writer) say(format string, args ...any) {
	fmt.Fprintln(w.Notes, term.Printable(fmt.Sprintf(format, args...)))
}

// byBasis says how much of the line's energy is on each basis.
func (l *Line) byBasis() string {
	var parts []string
	add := func(part OnBasis, basis string) {
		if part.Rows > 0 {
			parts = append(parts, fmt.Sprintf("%s kWh on %s", term.Or(part.joules(), kWhOf), basis))
		}
	}
	add(l.OnGPU, "basis gpu")
	add(l.OnNode, "basis node")
	add(l.OnUnknown, "an unknown basis")
	return strings.Join(parts, " + ")
}

// covered names the energy of a basis, to begin the legend and to follow a factor.
func covered(basis api.Basis) (subject, object string) {
	switch basis {
	case api.GPUBasis:
		return "The GPUs' energy", "the GPUs alone"
	case api.NodeBasis:
		return "The GPUs' and the hosts' energy", "the GPUs and the hosts"
	default:
		return "The energy that sacct has", "the GPUs alone on basis gpu, and the hosts too on basis node"
	}
}

// countRows counts what the report's lines are made of.
func countRows(q Query, count int) string {
	if q.By == "step" {
		return term.Count(count, "step")
	}
	return term.Count(count, "run")
}

// sentences are those of a legend.
type sentences []string

func (s *sentences) add(format string, args ...any) { *s = append(*s, fmt.Sprintf(format, args...)) }

// legend says what the figures cover, and what they leave out.
func (v view) legend(result Result) []string {
	basis := result.Total.basis()
	if !v.withHosts {
		basis = api.GPUBasis
	}
	energy, covers := covered(basis)
	covers = ", and covers " + covers
	if !v.withHosts {
		covers = ""
	}
	var s sentences
	if v.Start.Year() > 1970 {
		from := v.Start.Format(time.DateTime)
		to := v.End.Format(time.DateTime + " MST")
		s.add("%s in the runs that ended from %s up to %s.", energy, from, to)
	} else {
		s.add("%s in the runs that have ended.", energy)
	}
	v.explainChoice(&s)
	if !v.Waste || v.forStatement {
		v.explainFactors(&s, result, covers)
	}
	if v.By == "step" {
		advice := "use --by job"
		if slices.ContainsFunc(result.Apart, func(apart Apart) bool { return apart.Reason == Running }) {
			advice = "a job has a total once it has ended"
		}
		s.add("Steps overlap, and a batch step holds all that ran on its node, so do not add them up: %s.", advice)
	}
	if result.Total.Uncounted > 0 && v.By != "step" && (!v.Waste || v.forStatement) {
		const format = "GPU hours leave out %s for which sacct has no GPUs: " +
			"shards, or AccountingStorageTRES lacks gres/gpu."
		s.add(format, term.Count(result.Total.Uncounted, "run"))
	}
	if v.Waste {
		v.explainWaste(&s, result.Total.Waste)
	}
	if v.withHosts {
		v.explainHosts(&s, result.Total)
	}
	return s
}

// explainChoice says which runs the report has, and how it groups them.
func (v view) explainChoice(s *sentences) {
	if v.OwnOnly {
		s.add("These are your own jobs alone: -a gives everyone's.")
	}
	if v.GPUOnly && !v.Waste {
		s.add("Jobs with no GPUs are left out.")
	}
	if len(v.States) > 0 {
		s.add("Only the state %s is counted.", strings.Join(v.States, " or "))
	}
	if v.inTree() {
		s.add("An account includes those within it.")
	}
	if slices.Contains(v.keys(), "node") {
		s.add("A run counts once on each of its nodes. %s has the runs that no records divide among theirs.", unsplit)
	}
}

func (v view) explainFactors(s *sentences, result Result, covers string) {
	fixed := v.Tariff.Settings().Factors
	explain := func(subject string, amount tariff.Amount, undated string) {
		switch {
		case !v.Tariff.Dated():
			s.add("%s is %s%s.", subject, undated, covers)
		case result.Total.Joules == 0:
		case amount.Value() == nil:
			s.add("%s is unknown, %s.", subject, amount.Basis())
		default:
			s.add("%s is %s%s.", subject, amount.Basis(), covers)
		}
	}
	if v.hasCarbon() {
		explain("Carbon", result.Carbon, term.CarbonBasis(fixed))
	}
	if v.hasCost() {
		explain("Cost", result.Cost, term.PriceBasis(fixed))
	}
}

func (v view) explainWaste(s *sentences, total Waste) {
	s.add("Idle GPU hours are the time in which a job held a GPU and ran nothing on it. Peak memory is on one GPU.")
	s.add("Idle energy is all that of a GPU that never worked. For any other, it is the idle time at its lowest power.")
	if total.UnknownRuns > 0 {
		const format = "Busyness is unknown for %s GPU hours in %s, which count as neither idle nor busy: " +
			"MIG, shards, a very short run, or no record."
		s.add(format, term.Number(total.UnknownSeconds/3600), countRows(v.Query, total.UnknownRuns))
	}
	if total.IdleEnergy.Partial > 0 {
		const format = "Idle energy lacks all or part of %s. A figure with %s is too low for that reason."
		s.add(format, countRows(v.Query, total.IdleEnergy.Partial), incompleteMark)
	}
}

// explainHosts says what the figures of bases and hosts leave out.
func (v view) explainHosts(s *sentences, total Line) {
	q := v.Query
	if total.basis() == mixedBases && q.By != "step" {
		s.add("This adds different kinds of energy: %s.", total.byBasis())
	}
	if total.basis() == mixedBases {
		s.add("Basis gpu is the GPUs alone. Basis node is the GPUs and a share of the host.")
	}
	if total.OnUnknown.Rows > 0 {
		s.add("The basis of %s is unknown: %s.", countRows(q, total.OnUnknown.Rows), undated)
	}
	if total.Unbilled > 0 {
		s.add("Not billed: %s with no GPUs, as basis gpu leaves out the host's energy.", countRows(q, total.Unbilled))
	}
	if !v.sideBySide() {
		return
	}
	explain := func(column string, sum Sum) {
		if sum.Partial > 0 {
			const format = "%s lacks all or part of %d of %s. A figure with %s is too low for that reason."
			s.add(format, column, sum.Partial, countRows(q, total.Runs), incompleteMark)
		}
	}
	explain("GPU KWH", total.GPU)
	explain("HOST KWH", total.Host)
	if total.NoMeter > 0 {
		const format = "For %s, a node had no meter of the whole node, so its host's energy is at most CPUs and memory."
		s.add(format, countRows(q, total.NoMeter))
	}
}

// warnOfBases stands in for the legend where a script reads the rows, and may not know the column for the basis.
func (w Writer) warnOfBases(q Query, total Line) {
	if total.basis() == mixedBases && q.By == "step" {
		w.say("stepwatt: these steps differ in basis, so their joules are different kinds of energy")
	} else if total.basis() == mixedBases {
		w.say("stepwatt: this report has different kinds of energy: %s", total.byBasis())
	}
	if total.OnUnknown.Rows > 0 {
		w.say("stepwatt: the basis of %s is unknown: %s", countRows(q, total.OnUnknown.Rows), undated)
	}
}

// warnOfFactors tells a script's user why a carbon or a cost is empty.
func (w Writer) warnOfFactors(q Query, result Result) {
	if q.hasCarbon() && result.Carbon.Joules > 0 && result.Carbon.Value() == nil {
		w.say("stepwatt: the total's carbon is unknown, %s", result.Carbon.Basis())
	}
	if q.hasCost() && result.Cost.Joules > 0 && result.Cost.Value() == nil {
		w.say("stepwatt: the total's cost is unknown, %s", result.Cost.Basis())
	}
}

func (w Writer) listApart(result Result) {
	for _, apart := range result.Apart {
		title := "Not counted"
		if apart.Reason == Partial {
			title = "Counted as far as they were measured"
		}
		w.list(title, apart)
	}
}

func (w Writer) list(title string, apart Apart) {
	reason := apart.Reason
	if apart.Joules > 0 {
		reason += fmt.Sprintf(", with %s kWh in sacct", kWhOf(float64(apart.Joules)))
	}
	fmt.Fprintf(w.Notes, "\n%s: %d %s\n", title, apart.Count, reason)
	table := term.NewTable(w.Notes, term.Aligned, false, nil)
	for _, row := range apart.First[:min(apartShown, len(apart.First))] {
		table.Add("  "+row.Job, row.User, row.Detail)
	}
	if apart.Count > apartShown {
		table.Add("  …", "", "--json lists the first 100")
	}
	_ = table.Close()
}

// mentionOthers counts the runs of other jobs with a named id, unless the query has said which job it means.
func (w Writer) mentionOthers(q Query, result Result) {
	if result.Older > 0 && q.At.IsZero() {
		fmt.Fprintf(w.Notes, "stepwatt: left out %s of older jobs that had the same id: -D includes them\n",
			term.Count(result.Older, "run"))
	}
}
