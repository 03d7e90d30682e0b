package tariff

import (
	"slices"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

// Origin says where a factor came from.
type Origin string

// The origins.
const (
	Setting  Origin = "setting"  // a number in the settings
	File     Origin = "file"     // a row of a file
	Fallback Origin = "fallback" // a number in the settings, for a time that the file lacks
	Missing  Origin = "missing"  // there is none
)

// Amount is the carbon or the cost of some energy, with how it was found. Its zero value is an empty sum.
type Amount struct {
	Joules         float64 // all of the energy
	FileJoules     float64 // of Joules: with a factor from a file
	FallbackJoules float64 // of Joules: with the fixed factor, as the file has none
	MissingJoules  float64 // of Joules: with no factor
	// These are the joules of the uses in which a factor changed, by how they were divided.
	CurveJoules, EvenJoules float64

	quantity  Quantity
	known     float64 // the amount of the energy that has a factor
	factorSum float64 // of each factor times its joules
	low, high float64 // the range of the factors, if hasFactor
	hasFactor bool
	rules     []*rule // those in force, each once. Copies of an Amount share it, so it is never changed in place.
}

// Of is the carbon or the cost of the uses together.
func (t Tariff) Of(q Quantity, uses ...Use) Amount {
	a := Amount{quantity: q}
	for _, use := range uses {
		divide(t.rules[q], use, a.addPiece)
	}
	return a
}

func (a *Amount) addPiece(p piece) {
	a.Joules += p.joules
	a.addRule(p.rule)
	switch p.weighing {
	case byCurve:
		a.CurveJoules += p.joules
	case evenly:
		a.EvenJoules += p.joules
	}
	switch p.origin {
	case Missing:
		a.MissingJoules += p.joules
		return
	case File:
		a.FileJoules += p.joules
	case Fallback:
		a.FallbackJoules += p.joules
	}
	a.known += a.quantity.amount(p.joules, p.rule.pue, p.factor)
	a.factorSum += p.factor * p.joules
	a.widen(p.factor, p.factor)
}

// amount is in kilograms, or in the currency.
func (q Quantity) amount(joules, pue, factor float64) float64 {
	if q == Carbon {
		factor /= 1000
	}
	return joules / units.JoulesPerKWh * max(pue, 1) * factor
}

func (a *Amount) addRule(r *rule) {
	if !slices.Contains(a.rules, r) {
		a.rules = append(slices.Clip(a.rules), r)
	}
}

func (a *Amount) widen(low, high float64) {
	if a.hasFactor {
		low = min(low, a.low)
		high = max(high, a.high)
	}
	a.low = low
	a.high = high
	a.hasFactor = true
}

// Add adds an amount of the same quantity and tariff.
func (a *Amount) Add(b Amount) {
	a.quantity = max(a.quantity, b.quantity) // an empty sum has none yet
	a.Joules += b.Joules
	a.FileJoules += b.FileJoules
	a.FallbackJoules += b.FallbackJoules
	a.MissingJoules += b.MissingJoules
	a.CurveJoules += b.CurveJoules
	a.EvenJoules += b.EvenJoules
	a.known += b.known
	a.factorSum += b.factorSum
	if b.hasFactor {
		a.widen(b.low, b.high)
	}
	for _, r := range b.rules {
		a.addRule(r)
	}
}

// IsSet reports whether the site has a factor or a file for any of the time. If not, there is nothing to show.
func (a Amount) IsSet() bool { return slices.ContainsFunc(a.rules, (*rule).isSet) }

// Err has the errors of the files that the amount needed, and that could not be read.
func (a Amount) Err() error { return errorsOf(a.rules) }

// Value is in kilograms of CO2e, or in the currency. It is nil unless all of the energy has a factor.
func (a Amount) Value() *float64 {
	if a.MissingJoules > 0 {
		return nil
	}
	return a.Known()
}

// Known is like Value, but leaves out the energy that has no factor. It is nil if none has, or if currencies differ.
func (a Amount) Known() *float64 {
	_, mixed := currencyOf(a.rules)
	if !a.hasFactor || mixed {
		return nil
	}
	return new(a.known)
}

// Factor is the mean for each kWh, weighed by the energy and without the PUE. It is nil when Known is.
func (a Amount) Factor() *float64 {
	joules := a.Joules - a.MissingJoules
	switch {
	case a.Known() == nil:
		return nil
	case a.low == a.high:
		return new(a.low)
	case joules <= 0:
		return nil
	}
	return new(a.factorSum / joules)
}

// PUE is nil if none is set, or if it changed.
func (a Amount) PUE() *float64 {
	low, high := a.pueRange()
	if low != high || low == 0 {
		return nil
	}
	return &low
}

// pueRange has 0 for no PUE. It leaves out the times with no factor, unless there are no others.
func (a Amount) pueRange() (low, high float64) {
	var all []float64
	for _, r := range a.rules {
		if r.isSet() || !a.IsSet() {
			all = append(all, r.pue)
		}
	}
	if all == nil {
		return 0, 0
	}
	return slices.Min(all), slices.Max(all)
}

// Currency is empty if the site names none, or if there are several.
func (a Amount) Currency() string {
	currency, _ := currencyOf(a.rules)
	return currency
}

// currencyOf takes a price with no currency to be in that of the others.
func currencyOf(rules []*rule) (currency string, mixed bool) {
	for _, r := range rules {
		if !r.isSet() || r.currency == "" {
			continue
		}
		if currency != "" && r.currency != currency {
			return "", true
		}
		currency = r.currency
	}
	return currency, false
}

// Weighing is "curve", "even" or "mixed". It is empty if no factor changed during any use.
func (a Amount) Weighing() string {
	switch {
	case a.CurveJoules > 0 && a.EvenJoules > 0:
		return "mixed"
	case a.CurveJoules > 0:
		return "curve"
	case a.EvenJoules > 0:
		return "even"
	default:
		return ""
	}
}

// HasPUE reports whether a PUE was set for any of the time.
func (a Amount) HasPUE() bool {
	_, high := a.pueRange()
	return high > 0
}
