package tariff

import (
	"cmp"
	"slices"
	"time"
)

// Term is one line of the sum that gives an Amount.
type Term struct {
	Start, End time.Time
	Joules     float64
	PUE        float64 // 0 if there is none
	Origin     Origin
	Factor     float64 // for each kWh, unless Origin is Missing
	Currency   string
	Amount     float64 // likewise
}

func (s stretch) sameFactor(other stretch) bool {
	return s.rule == other.rule && s.origin == other.origin && s.factor == other.factor
}

// Terms lists the terms of the sum that Of makes, in order of time. There is one for each time in which a factor held.
func (t Tariff) Terms(q Quantity, uses ...Use) []Term {
	var pieces []piece
	for _, use := range uses {
		divide(t.rules[q], use, func(p piece) { pieces = append(pieces, p) })
	}
	slices.SortStableFunc(pieces, func(a, b piece) int { return cmp.Compare(a.start, b.start) })
	var merged []piece
	for _, p := range pieces {
		last := len(merged) - 1
		if last < 0 || !merged[last].sameFactor(p.stretch) {
			merged = append(merged, p)
			continue
		}
		merged[last].end = max(merged[last].end, p.end)
		merged[last].joules += p.joules
	}
	var terms []Term
	for _, p := range merged {
		terms = append(terms, Term{
			Start: time.Unix(0, p.start), End: time.Unix(0, p.end), Joules: p.joules,
			PUE: p.rule.pue, Origin: p.origin, Factor: p.factor, Currency: p.rule.currency,
			Amount: q.amount(p.joules, p.rule.pue, p.factor),
		})
	}
	return terms
}
