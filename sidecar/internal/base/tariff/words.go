package tariff

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

// Spell writes a number of the quantity for people: "350 g CO2e" or "0.450 EUR".
func (q Quantity) Spell(amount float64, currency string) string {
	if q == Carbon {
		return term.Mass(amount) + " CO2e"
	}
	return strings.TrimSpace(term.Money(amount) + " " + currency)
}

// SpellFactor writes a factor in full: "380 g/kWh" or "0.25 EUR per kWh".
func (q Quantity) SpellFactor(factor float64, currency string) string {
	const digits = 12 // fewer than a float64 has, so that dividing by 1,000 leaves no trace
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(factor, 'g', digits, 64), 64)
	return q.perKWh(strconv.FormatFloat(rounded, 'f', -1, 64), currency)
}

func (q Quantity) perKWh(number, currency string) string {
	if q == Carbon {
		return number + " g/kWh"
	}
	return strings.TrimSpace(number+" "+currency) + " per kWh"
}

// Noun names the quantity's factor in a sentence.
func (q Quantity) Noun() string {
	if q == Carbon {
		return "carbon intensity"
	}
	return "price"
}

// String is the value for people, or "unknown". Like all of an amount's text, it is not yet printable.
func (a Amount) String() string { return term.Or(a.Value(), a.spell) }

func (a Amount) spell(amount float64) string { return a.quantity.Spell(amount, a.Currency()) }

// Basis follows the value. It names the factors, how they were weighed and what was missing, as in
// "at 380 g/kWh (example), with a PUE of 1.2". For an unknown value it gives the reason, and starts with "as".
func (a Amount) Basis() string {
	_, mixed := currencyOf(a.rules)
	switch {
	case mixed:
		return "as the prices are in different currencies"
	case a.Known() == nil:
		return "as " + a.whyMissing("that time")
	case a.Value() == nil:
		missing := a.whyMissing(a.share(a.MissingJoules))
		return fmt.Sprintf("as %s; the rest makes %s %s", missing, a.spell(a.known), a.factors())
	}
	return a.factors()
}

func (a Amount) whyMissing(what string) string {
	for _, r := range a.rules {
		if r.unread() {
			return filepath.Base(r.path) + " could not be read"
		}
	}
	return fmt.Sprintf("there is no %s for %s", a.quantity.Noun(), what)
}

// share never rounds a part of the energy up to all of it.
func (a Amount) share(joules float64) string {
	percent := 100 * joules / a.Joules
	if percent > 99 && joules < a.Joules {
		return "over 99% of the energy"
	}
	return term.Percent(percent) + " of the energy"
}

var weighings = map[string]string{
	"curve": ", weighed by the power curve",
	"even":  ", weighed evenly over the time",
	"mixed": ", weighed by the power curve where there is one and otherwise evenly",
}

func (a Amount) factors() string {
	text := "at " + a.quantity.SpellFactor(a.low, a.Currency())
	weighed := ""
	if a.low != a.high {
		text = "at a mean of " + a.quantity.perKWh(term.Or(a.Factor(), term.Number), a.Currency())
	}
	if a.low != a.high || a.MissingJoules > 0 || a.pueChanged() {
		weighed = weighings[a.Weighing()]
	}
	if a.Source() != "" {
		text += " (" + a.Source() + ")"
	}
	text += weighed + a.overhead()
	if a.FallbackJoules > 0 {
		const format = "; the fixed %s stands in for %s, which the file does not cover"
		text += fmt.Sprintf(format, a.quantity.Noun(), a.share(a.FallbackJoules))
	}
	return text
}

func (a Amount) pueChanged() bool {
	low, high := a.pueRange()
	return low != high
}

func (a Amount) overhead() string {
	low, high := a.pueRange()
	switch {
	case high == 0:
		return ", with no PUE"
	case low == high:
		return fmt.Sprintf(", with a PUE of %g", low)
	default:
		return fmt.Sprintf(", with a PUE from %g to %g", max(low, 1), high)
	}
}

// Source names where the factors came from. Beside a file that names its own source, the site's words are about
// its fixed factor, if it has one.
func (a Amount) Source() string {
	var names []string
	add := func(name string) {
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, r := range a.rules {
		fromFile := r.series != nil && (a.FileJoules > 0 || a.Joules == 0)
		if fromFile && (r.fixed == nil || r.series.source == "") {
			add(r.source)
		}
		if fromFile {
			add(cmp.Or(r.series.source, filepath.Base(r.path)))
		}
		if r.fixed != nil && (r.path == "" || a.FallbackJoules > 0) {
			add(r.source)
		}
	}
	return strings.Join(names, "; ")
}
