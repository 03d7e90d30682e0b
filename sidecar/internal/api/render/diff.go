package render

import (
	"slices"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
)

// Difference is one way in which two runs differ. A side that is unknown is empty.
type Difference struct {
	What string `json:"what"`
	A    string `json:"a"`
	B    string `json:"b"`
	// For a quantity, the same in joules, watts, seconds, bytes, kilograms, percent or MHz.
	ValueA *float64 `json:"a_value,omitempty"`
	ValueB *float64 `json:"b_value,omitempty"`
	Change *float64 `json:"change_percent,omitempty"`
}

// Diff lists what differs between two runs. Their energy comes first, even if it is the same.
func Diff(a, b Run, rates tariff.Tariff) []Difference { return diff(a, b, rates, Run.name) }

// ArgumentsLabel is that of the difference that has only the arguments that differ, those of a job's sruns too.
const ArgumentsLabel = "Arguments"

// DiffForPeople is like Diff, but steps have the names that sacct gives them, and beside the host's figures,
// the GPUs' say whose they are. The arguments that differ stand in place of the commands.
func DiffForPeople(a, b Run, rates tariff.Tariff) []Difference {
	differences := diff(a, b, rates, Run.shownName)
	both := Run{Records: slices.Concat(a.Records, b.Records)}
	for i, d := range differences {
		differences[i].What = both.gpuLabel(d.What)
	}
	arguments, differ := argumentDifference(a, b)
	if !differ {
		return differences
	}
	i := slices.IndexFunc(differences, func(d Difference) bool { return d.What == "Command" })
	if i < 0 {
		return append(differences, arguments)
	}
	differences[i] = arguments
	return differences
}

func diff(a, b Run, rates tariff.Tariff, nameOf func(Run) string) []Difference {
	sections := func(r Run) []facts {
		totals := slices.Concat(r.figures(rates), r.partFigures())
		if r.hostOnly() && (a.heldGPUs() || b.heldGPUs()) { // its host's energy is its total
			totals.addNumber(totalEnergyLabel, r.hostJoules(), hostEnergy)
		}
		return []facts{totals, r.load(), r.about(nameOf(r)), r.hardware(), r.environment()}
	}
	var differences []Difference
	others := sections(b)
	for i, ours := range sections(a) {
		var labels []string
		for _, f := range slices.Concat(ours, others[i]) {
			if !slices.Contains(labels, f.Label) && f.Label != "Started" && f.Label != "Raw id" {
				labels = append(labels, f.Label)
			}
		}
		for _, label := range labels {
			x := ours.find(label)
			y := others[i].find(label)
			d := Difference{What: label, A: x.Text, B: y.Text, ValueA: x.number, ValueB: y.number}
			// The first section has the totals, which cannot be compared if a node's record is missing.
			whole := i > 0 || a.missingNodes()+b.missingNodes() == 0
			sameUnit := label != costLabel || a.currency(rates) == b.currency(rates)
			if x.number != nil && y.number != nil && *x.number > 0 && whole && coverTheSame(a, b, label) && sameUnit {
				d.Change = new(100 * (*y.number / *x.number - 1))
			}
			if d.A != d.B || label == "Energy" {
				differences = append(differences, d)
			}
		}
	}
	caveatsA := strings.Join(a.caveats(), " ")
	caveatsB := strings.Join(b.caveats(), " ")
	if caveatsA != caveatsB {
		differences = append(differences, Difference{What: "Caveats", A: caveatsA, B: caveatsB})
	}
	return differences
}

// coverTheSame reports whether the two runs' figures with this label include the same parts of the host.
func coverTheSame(a, b Run, label string) bool {
	switch label {
	case hostEnergyLabel, hostPowerLabel, totalEnergyLabel:
		return a.coverage() == b.coverage() && a.coverage() != mixedHost
	case partLabel(api.CPUPart), partLabel(api.DRAMPart), partLabel(api.RestPart):
		return len(distinct(slices.Concat(a.Records, b.Records), measuredParts)) == 1
	default:
		return true
	}
}

// measuredParts says which of cpu, dram and rest a record has. The rest means more where another is missing.
func measuredParts(record api.Usage) (measured [3]bool) {
	for i, name := range hostParts {
		measured[i] = partOf(record, name).Joules != nil
	}
	return measured
}

func (f facts) find(label string) fact {
	i := slices.IndexFunc(f, func(one fact) bool { return one.Label == label })
	if i >= 0 {
		return f[i]
	}
	return fact{}
}
