package report

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

// leastGapSeconds is the shortest gap that a reconciliation mentions.
const leastGapSeconds = 1

// notes say why the runs may not add up to the meters of these nodes.
func (r *reconciler) notes(nodes []api.NodeHistory) []string {
	var gapped, without []string
	var spreadJoules float64
	through := r.End
	for _, node := range nodes {
		var gapSeconds float64
		for _, meter := range []*api.Balance{node.GPUs, node.Host} {
			if meter != nil {
				gapSeconds = max(gapSeconds, meter.GapSeconds)
				spreadJoules += meter.SpreadJoules
			}
		}
		if gapSeconds >= leastGapSeconds {
			gapped = append(gapped, fmt.Sprintf("%s (%s)", node.Node, term.Seconds(gapSeconds)))
		}
		if node.Through.Before(through) {
			through = node.Through
		}
	}
	for _, node := range r.Meters.History.Without {
		if r.hasCluster(node) {
			without = append(without, node.Node)
		}
	}

	s := sentences{}
	if through.Before(r.End) {
		s.add("The meters go as far as each node has published, which is at least to %s.",
			through.In(r.zone()).Format(time.DateTime))
	}
	if gapped != nil {
		s.add("Part of the period was not measured %s.", listNodes("on ", gapped))
	}
	if without != nil {
		s.add("The meters have no history of the period %s.", listNodes("on ", without))
	}
	if spreadJoules > 0 {
		s.add("%s kWh of the meters' energy is from across an edge of the period, and was divided evenly.",
			kWhOf(spreadJoules))
	}
	if r.evenly > 0 {
		s.add("With no records to go by, the energy of %s across an edge was divided evenly.",
			term.Count(r.evenly, "run"))
	}
	if r.lacking > 0 {
		s.add("The energy of %s is not wholly known here, and what is lacking counts as not explained.",
			term.Count(r.lacking, "run"))
	}
	return s
}

// Rows is the reconciliation as a table for people, in kWh. The first row is its header, and the last is the sum.
func (r *Reconciliation) Rows() [][]string {
	var balances []*Balance
	rows := [][]string{{strings.ToUpper("The meters of " + term.Count(r.Nodes, "node"))}}
	if r.GPUs != nil {
		balances = append(balances, r.GPUs)
		rows[0] = append(rows[0], "GPU KWH")
	}
	if r.Hosts != nil {
		balances = append(balances, r.Hosts)
		rows[0] = append(rows[0], "HOST KWH")
	}
	add := func(label string, always bool, figure func(*Balance) float64) {
		row := []string{label}
		for _, balance := range balances {
			always = always || figure(balance) != 0
			row = append(row, balance.spell(figure(balance)))
		}
		if always {
			rows = append(rows, row)
		}
	}
	add("  Runs that ended in the period", true, func(b *Balance) float64 { return b.Ended })
	add("- Their energy before it", true, func(b *Balance) float64 { return b.Before })
	add("- Their energy after the last reading", false, func(b *Balance) float64 { return b.Unread })
	add("+ Runs that went on after it", true, func(b *Balance) float64 { return b.WentOn })
	add("+ Runs that are not counted", false, func(b *Balance) float64 { return b.Uncounted })
	add("+ Not explained", true, func(b *Balance) float64 { return b.Unexplained })
	add("= Jobs", true, func(b *Balance) float64 { return b.Jobs })
	add("+ Unallocated", true, func(b *Balance) float64 { return b.Unallocated })
	add("= Measured", true, func(b *Balance) float64 { return b.Measured })
	return rows
}

// spell gives all of a balance's figures the same decimals, so that they can be added up. The measured energy gets at
// least five digits.
func (b *Balance) spell(joules float64) string {
	wholeDigits := int(math.Floor(math.Log10(max(b.Measured, 1)/units.JoulesPerKWh))) + 1
	decimals := max(0, 5-wholeDigits)
	scale := math.Pow10(decimals)
	kWh := math.Round(joules/units.JoulesPerKWh*scale) / scale
	if kWh == 0 {
		return "0"
	}
	return fmt.Sprintf("%.*f", decimals, kWh)
}

func (w Writer) reconciliationForPeople(r *Reconciliation) {
	w.say("")
	term.Print(w.Out, term.PaletteOf(w.Out), r.Rows(), "")
	if len(r.Notes) > 0 {
		w.sayAll(r.Notes)
	}
	for _, crossing := range r.Crossing {
		w.list("Across an edge", crossing)
	}
}
