package render

import (
	"fmt"
	"io"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

// ExplainFootprint follows Explain with the sums that turn its figure into carbon and then into cost, as a report
// does. It prints nothing if the site has set no factor for the run's time.
func ExplainFootprint(out io.Writer, r Run, derived int64, rates tariff.Tariff) {
	subject, uses := r.explainedUses(derived)
	for q, label := range []string{tariff.Carbon: "Carbon", tariff.Cost: "Cost"} {
		quantity := tariff.Quantity(q)
		amount := rates.Of(quantity, uses...)
		if !amount.IsSet() {
			continue
		}
		fmt.Fprintln(out, term.PaletteOf(out).Bold(label+" of "+subject))
		printTerms(out, quantity, rates.Terms(quantity, uses...), amount)
		fmt.Fprintf(out, "%s\n\n", term.Printable(fmt.Sprintf("That is %s, %s.", amount, amount.Basis())))
	}
}

// explainedUses are what Slurm was told, unless the run has only a host's energy, and Slurm was told none of it.
// There are none if nothing was measured.
func (r Run) explainedUses(derived int64) (subject string, uses []tariff.Use) {
	told := r.sum(func(u api.Usage) *float64 { return u.Joules })
	switch {
	case r.hostOnly() && derived == 0:
		_, uses = r.uses()
		return "the host's " + term.Joules(valueOr(r.hostJoules(), 0)) + ", which Slurm is not told", uses
	case told == nil:
		return "", nil
	}
	start, end := r.span()
	billed := tariff.Use{Joules: float64(derived), Start: start, End: end}
	return "those " + term.Joules(billed.Joules) + r.onSomeNodes(), api.BilledUses(billed, r.Records)
}

var originNotes = map[tariff.Origin]string{tariff.Fallback: ", as the file has none"}

// printTerms prints a line for each time in which one factor held, and their sum if it is known.
func printTerms(out io.Writer, q tariff.Quantity, terms []tariff.Term, sum tariff.Amount) {
	line := func(sign, amount, text string) {
		fmt.Fprintln(out, strings.TrimRight(term.Printable(fmt.Sprintf("  %1s %20s  %s", sign, amount, text)), " "))
	}
	sign := ""
	for _, t := range terms {
		// The zone tells apart the hours that come twice in autumn.
		text := fmt.Sprintf("from %s, %s kWh", t.Start.Local().Format("2006-01-02 15:04:05 MST"),
			precise(t.Joules/units.JoulesPerKWh))
		if t.Origin == tariff.Missing {
			line(sign, "unknown", text+" with no "+q.Noun())
		} else {
			text += unlessZero(" × %g PUE", t.PUE) + " × " + q.SpellFactor(t.Factor, t.Currency) + originNotes[t.Origin]
			line(sign, preciseAmount(q, t.Amount, t.Currency), text)
		}
		sign = "+"
	}
	if sum.Value() != nil {
		line("=", preciseAmount(q, *sum.Value(), sum.Currency()), "")
	}
}

// precise has enough decimals to show a single joule, in kWh or in money.
func precise(x float64) string { return term.Fixed(x, 7) }

func preciseAmount(q tariff.Quantity, amount float64, currency string) string {
	if q == tariff.Carbon {
		return term.Fixed(amount*1000, 4) + " g"
	}
	return precise(amount) + unlessZero(" %s", currency)
}
