// Package tariff turns energy into carbon and cost, by factors that change with time.
package tariff

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

// Quantity is what energy is turned into.
type Quantity int

// The quantities.
const (
	Carbon Quantity = iota // a factor is in grams of CO2e for each kWh, and an amount in kilograms
	Cost                   // a factor is in a currency for each kWh, and an amount in that currency
)

// Files name the series of factors. An empty path means none.
type Files struct {
	CarbonFile   string `json:"carbon_file,omitempty"`
	CarbonColumn string `json:"carbon_column,omitempty"`
	PriceFile    string `json:"price_file,omitempty"`
}

// Period has all the factors from a time until the next period. A nil factor is not set, and 0 is a real one.
type Period struct {
	From         time.Time `json:"from,omitzero"`
	PUE          float64   `json:"pue,omitempty"`
	GramsPerKWh  *float64  `json:"carbon_grams_per_kwh,omitempty"`
	CarbonSource string    `json:"carbon_source,omitempty"`
	PricePerKWh  *float64  `json:"price_per_kwh,omitempty"`
	Currency     string    `json:"currency,omitempty"`
	Files
}

// Settings are the [factors] section.
type Settings struct {
	units.Factors
	Files
	Periods []Period // in order of time
}

// Undated is the period that holds before any other.
func (s Settings) Undated() Period {
	p := Period{PUE: s.PUE, CarbonSource: s.CarbonSource, Currency: s.Currency, Files: s.Files}
	if s.GramsPerKWh != 0 {
		p.GramsPerKWh = &s.GramsPerKWh
	}
	if s.PricePerKWh != 0 {
		p.PricePerKWh = &s.PricePerKWh
	}
	return p
}

func (s Settings) all() []Period { return slices.Concat([]Period{s.Undated()}, s.Periods) }

// Between leaves out the periods, and so the files, that do not hold at any time from start to end.
func (s Settings) Between(start, end time.Time) Settings {
	begun := sort.Search(len(s.Periods), func(i int) bool { return s.Periods[i].From.After(start) })
	later := sort.Search(len(s.Periods), func(i int) bool { return s.Periods[i].From.After(end) })
	if begun == 0 {
		s.Periods = s.Periods[:later]
		return s
	}
	return Settings{Periods: s.Periods[begun-1 : max(begun, later)]}
}

// Paths lists the files that the settings name.
func (s Settings) Paths() (paths []string) {
	for _, p := range s.all() {
		paths = append(paths, p.CarbonFile, p.PriceFile)
	}
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(path string) bool { return path == "" })
}

// rule gives one quantity's factor from a time on.
type rule struct {
	from     int64 // Unix nanoseconds
	pue      float64
	fixed    *float64
	source   string
	currency string
	path     string
	series   *series // nil if there is no path, or the file was not read
	err      error   // why the file could not be read
}

func (r *rule) isSet() bool { return r.fixed != nil || r.path != "" }

func (r *rule) unread() bool { return r.path != "" && r.series == nil }

// sameAs reports whether the rules differ only in their dates.
func (r *rule) sameAs(other *rule) bool {
	a, b := *r, *other
	sameFixed := a.fixed == b.fixed || (a.fixed != nil && b.fixed != nil && *a.fixed == *b.fixed)
	a.from, a.fixed = b.from, b.fixed
	return sameFixed && a == b
}

// Tariff has the factors for all time. It never changes, and its zero value has no factors.
type Tariff struct {
	settings Settings
	rules    [2][]*rule // by Quantity, in order of time
}

// Fixed is a tariff with no dates and no files.
func Fixed(factors units.Factors) Tariff { return Unread(Settings{Factors: factors}) }

// Unread makes a tariff without touching its files. What depends on a file is unknown.
func Unread(settings Settings) Tariff {
	return build(settings, func(request) (*series, error) { return nil, nil })
}

// Load reads the files that the settings name. Even with an error it gives a tariff, in which what depends on a bad
// file is unknown.
func Load(settings Settings) (Tariff, error) {
	var errs []error
	read := map[request]*series{} // several periods may name one file
	failed := map[request]error{}
	t := build(settings, func(want request) (*series, error) {
		_, done := read[want]
		if !done {
			read[want], failed[want] = readFile(want)
			errs = append(errs, failed[want])
		}
		return read[want], failed[want]
	})
	return t, errors.Join(errs...)
}

func build(settings Settings, seriesOf func(request) (*series, error)) Tariff {
	t := Tariff{settings: settings}
	for i, p := range settings.all() {
		from := int64(math.MinInt64)
		if i > 0 {
			from = p.From.UnixNano()
		}
		carbon := &rule{from: from, pue: p.PUE, fixed: p.GramsPerKWh, source: p.CarbonSource, path: p.CarbonFile}
		cost := &rule{from: from, pue: p.PUE, fixed: p.PricePerKWh, currency: p.Currency, path: p.PriceFile}
		for q, r := range []*rule{Carbon: carbon, Cost: cost} {
			if r.path != "" {
				r.series, r.err = seriesOf(requestOf(Quantity(q), p))
			}
			if r.series != nil {
				r.currency = cmp.Or(r.currency, r.series.currency)
			}
			if i == 0 || !r.sameAs(t.rules[q][len(t.rules[q])-1]) {
				t.rules[q] = append(t.rules[q], r)
			}
		}
	}
	return t
}

// Settings are those that the tariff was made from.
func (t Tariff) Settings() Settings { return t.settings }

// Err has the errors of the files that could not be read.
func (t Tariff) Err() error { return errorsOf(slices.Concat(t.rules[:]...)) }

// errorsOf has the error of each bad file once.
func errorsOf(rules []*rule) error {
	var errs []error
	for _, r := range rules {
		if !slices.Contains(errs, r.err) {
			errs = append(errs, r.err)
		}
	}
	return errors.Join(errs...)
}

// Has reports whether the site has set a factor for the quantity, at any time.
func (t Tariff) Has(q Quantity) bool { return slices.ContainsFunc(t.rules[q], (*rule).isSet) }

// Dated reports whether any factor depends on the time.
func (t Tariff) Dated() bool {
	return len(t.settings.Periods) > 0 || t.settings.CarbonFile != "" || t.settings.PriceFile != ""
}

// Currency is the only one that the tariff has prices in. It is empty if there are several.
func (t Tariff) Currency() string {
	currency, _ := currencyOf(t.rules[Cost])
	return currency
}

// Varies reports whether a factor changes in this time. If none does, a power curve makes no difference.
func (t Tariff) Varies(start, end time.Time) bool {
	for _, rules := range t.rules {
		if len(rules) > 0 && stretchAt(rules, start.UnixNano()).end < end.UnixNano() {
			return true
		}
	}
	return false
}

// stretch is a time in which one factor holds.
type stretch struct {
	end    int64 // Unix nanoseconds
	rule   *rule
	origin Origin
	factor float64
}

// stretchAt finds the factor at a time, and how long it holds.
func stretchAt(rules []*rule, at int64) stretch {
	next := sort.Search(len(rules), func(i int) bool { return rules[i].from > at })
	s := stretch{end: math.MaxInt64, rule: rules[next-1], origin: Missing}
	if next < len(rules) {
		s.end = rules[next].from
	}
	fixedIs := Setting
	if s.rule.series != nil {
		value, until, found := s.rule.series.at(at)
		s.end = min(s.end, until)
		if found {
			s.origin = File
			s.factor = value
			return s
		}
		fixedIs = Fallback
	}
	if s.rule.fixed != nil && !s.rule.unread() {
		s.origin = fixedIs
		s.factor = *s.rule.fixed
	}
	return s
}
