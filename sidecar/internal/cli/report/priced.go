package report

import (
	"cmp"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
)

// Priced is the carbon or the cost of a line under a tariff with dates, summed run by run. Unlike a tariff.Amount, it
// can wait in a file.
type Priced struct {
	Known                   float64 // of the energy that has a factor
	HasKnown                bool
	Joules, MissingJoules   float64 // with a factor, and with none
	CurveJoules, EvenJoules float64 // of the runs in which the factor changed, by how they were divided
	FactorJoules            float64 // the sum of each factor times its joules
	PUE                     float64
	Currency                string
	PUEs, Currencies        bool // there were several
}

// price gives the line of one run or step its carbon and its cost, if they depend on when its energy was used.
func (q Query) price(line *Line, records []api.Usage) (carbon, cost tariff.Amount) {
	if !q.Tariff.Dated() {
		return carbon, cost
	}
	uses := api.BilledUses(tariff.Use{Joules: float64(line.Joules), Start: line.Job.Start, End: line.Job.End}, records)
	carbon = q.Tariff.Of(tariff.Carbon, uses...)
	cost = q.Tariff.Of(tariff.Cost, uses...)
	line.Carbon = pricedOf(carbon)
	line.Cost = pricedOf(cost)
	return carbon, cost
}

func pricedOf(amount tariff.Amount) Priced {
	p := Priced{
		Joules: amount.Joules - amount.MissingJoules, MissingJoules: amount.MissingJoules,
		CurveJoules: amount.CurveJoules, EvenJoules: amount.EvenJoules, Currency: amount.Currency(),
	}
	known := amount.Known()
	if known == nil {
		p.Currencies = amount.MissingJoules < amount.Joules // nothing else makes it unknown
		return p
	}
	p.Known = *known
	p.HasKnown = true
	p.FactorJoules = p.Joules * *cmp.Or(amount.Factor(), new(0.0))
	p.PUE = *cmp.Or(amount.PUE(), new(0.0))
	return p
}

func (p *Priced) add(other Priced) {
	bothKnown := p.HasKnown && other.HasKnown
	p.PUEs = p.PUEs || other.PUEs || (bothKnown && p.PUE != other.PUE)
	p.PUE = cmp.Or(p.PUE, other.PUE)
	differ := p.Currency != "" && other.Currency != "" && p.Currency != other.Currency
	p.Currencies = p.Currencies || other.Currencies || differ
	p.Currency = cmp.Or(p.Currency, other.Currency)
	p.Known += other.Known
	p.HasKnown = p.HasKnown || other.HasKnown
	p.Joules += other.Joules
	p.MissingJoules += other.MissingJoules
	p.CurveJoules += other.CurveJoules
	p.EvenJoules += other.EvenJoules
	p.FactorJoules += other.FactorJoules
}

// value is nil unless all of the energy has a factor, and all in one currency.
func (p *Priced) value() *float64 {
	if p.MissingJoules > 0 || p.Currencies {
		return nil
	}
	return &p.Known
}

// factor is the mean for each kWh, without the PUE.
func (p *Priced) factor() *float64 {
	if p.value() == nil || p.Joules == 0 {
		return nil
	}
	return new(p.FactorJoules / p.Joules)
}

func (q Query) hasCarbon() bool { return q.Tariff.Has(tariff.Carbon) }

func (q Query) hasCost() bool { return q.Tariff.Has(tariff.Cost) }

// carbonOf is in kilograms. It is nil if it is unknown.
func (q Query) carbonOf(line *Line) *float64 {
	switch {
	case line.joules() == nil || !q.hasCarbon():
		return nil
	case q.Tariff.Dated():
		return line.Carbon.value()
	default:
		return q.Tariff.Settings().Carbon(float64(line.Joules))
	}
}

func (q Query) costOf(line *Line) *float64 {
	switch {
	case line.joules() == nil || !q.hasCost():
		return nil
	case q.Tariff.Dated():
		return line.Cost.value()
	default:
		return q.Tariff.Settings().Cost(float64(line.Joules))
	}
}

// weighing says how the line's runs were divided where a factor changed during them. It is "" if none did.
func (l *Line) weighing() string {
	both := tariff.Amount{
		CurveJoules: l.Carbon.CurveJoules + l.Cost.CurveJoules, EvenJoules: l.Carbon.EvenJoules + l.Cost.EvenJoules,
	}
	return both.Weighing()
}
