package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/BurntSushi/toml"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
)

// periodKey names the list of tables with dated factors.
const periodKey = "factors.period"

var carbonColumns = map[string]string{
	"": "", tariff.Direct: tariff.Direct, tariff.LifeCycle: tariff.LifeCycle,
	tariff.Actual: tariff.Actual, tariff.Forecast: tariff.Forecast,
}

func carbonColumn(target *string) setter {
	spellings := strings.NewReplacer("lifecycle", tariff.LifeCycle, "lca", tariff.LifeCycle, "-", " ", "_", " ")
	return func(value any) error {
		text, isText := value.(string)
		column, known := carbonColumns[spellings.Replace(strings.ToLower(strings.TrimSpace(text)))]
		if !isText || !known {
			return refuse(value, "%q, %q, %q or %q", tariff.Direct, tariff.LifeCycle, tariff.Actual, tariff.Forecast)
		}
		*target = column
		return nil
	}
}

func (c *Config) factorKeys() map[string]setter {
	return map[string]setter{
		"factors.pue":                  orUnset(&c.Factors.PUE, 1, 5),
		"factors.carbon_grams_per_kwh": number(&c.Factors.GramsPerKWh, 0, tariff.MaxGramsPerKWh),
		"factors.carbon_source":        words(&c.Factors.CarbonSource),
		"factors.carbon_file":          path(&c.files.CarbonFile, optional),
		"factors.carbon_column":        carbonColumn(&c.files.CarbonColumn),
		"factors.price_per_kwh":        number(&c.Factors.PricePerKWh, 0, tariff.MaxPricePerKWh),
		"factors.price_file":           path(&c.files.PriceFile, optional),
		"factors.currency":             words(&c.Factors.Currency),
	}
}

// Tariff has the [factors] section with its periods. No file has been read yet.
func (c *Config) Tariff() tariff.Settings {
	return tariff.Settings{Factors: c.Factors, Files: c.files, Periods: c.periods}
}

// periodKeys are those of one [[factors.period]]. There, a factor of 0 is a real one.
func periodKeys(p *tariff.Period) map[string]setter {
	factor := func(target **float64, low, high float64) setter {
		return func(value any) error {
			*target = new(0.0)
			return number(*target, low, high)(value)
		}
	}
	return map[string]setter{
		"from":                 date(&p.From),
		"pue":                  orUnset(&p.PUE, 1, 5),
		"carbon_grams_per_kwh": factor(&p.GramsPerKWh, 0, tariff.MaxGramsPerKWh),
		"carbon_source":        words(&p.CarbonSource),
		"carbon_file":          path(&p.CarbonFile, optional),
		"carbon_column":        carbonColumn(&p.CarbonColumn),
		"price_per_kwh":        factor(&p.PricePerKWh, -tariff.MaxPricePerKWh, tariff.MaxPricePerKWh),
		"price_file":           path(&p.PriceFile, optional),
		"currency":             words(&p.Currency),
	}
}

// periodTables takes the tables as they are. They are read once all of [factors] is known.
func periodTables(target *[]map[string]any) setter {
	return func(value any) error {
		errNotTables := errors.New("must be a list of tables, each written [[" + periodKey + "]]")
		switch value := value.(type) {
		case []map[string]any:
			*target = value
		case []any:
			*target = nil
			for _, item := range value {
				table, isTable := item.(map[string]any)
				if !isTable {
					return errNotTables
				}
				*target = append(*target, table)
			}
		default:
			return errNotTables
		}
		return nil
	}
}

// periodError is a mistake in one of the periods. Its key is empty if it is about the whole table.
type periodError struct {
	index int
	key   string
	error
}

func (c *Config) setPeriods(tables []map[string]any) *periodError {
	for i, table := range tables {
		p, key, err := periodOf(table, c.Tariff().Undated())
		if err != nil {
			return &periodError{i, key, err}
		}
		if slices.ContainsFunc(c.periods, func(other tariff.Period) bool { return other.From.Equal(p.From) }) {
			return &periodError{i, "from", fmt.Errorf("another period is also from %s", p.From.Format(time.DateTime))}
		}
		c.periods = append(c.periods, p)
	}
	slices.SortFunc(c.periods, func(a, b tariff.Period) int { return a.From.Compare(b.From) })
	return nil
}

// periodOf takes what the table leaves out from [factors]. With an error, it gives the key that is at fault.
func periodOf(table map[string]any, fallback tariff.Period) (p tariff.Period, key string, err error) {
	p = fallback
	// A period's own number would have no effect under the file of [factors].
	if table["carbon_grams_per_kwh"] != nil {
		p.CarbonFile = ""
	}
	if table["price_per_kwh"] != nil {
		p.PriceFile = ""
	}
	keys := periodKeys(&p)
	for _, key := range slices.Sorted(maps.Keys(table)) {
		set := keys[key]
		if set == nil {
			return p, key, fmt.Errorf("unknown key; did you mean %s?", nearest(toml.Key{key}, keys))
		}
		if err := set(table[key]); err != nil {
			return p, key, err
		}
	}
	const lastYear = 2200 // a tariff counts in nanoseconds, which run out in 2262
	if p.From.IsZero() || p.From.Year() > lastYear {
		return p, "", fmt.Errorf("needs a date before %d, such as from = 2026-01-31", lastYear)
	}
	return p, "", nil
}

// locate finds the mistake's line, which the TOML library knows only for the last table of a list.
func (e periodError) locate(text string) error {
	name := strings.TrimSuffix(periodKey+"."+e.key, ".")
	bare := strings.NewReplacer(" ", "", "\t", "", `"`, "", "'", "", "\ufeff", "")
	index := -1
	found := 0
	for i, line := range strings.Split(bare.Replace(text), "\n") {
		if strings.HasPrefix(line, "[["+periodKey+"]]") {
			index++
			if index == e.index {
				found = i + 1
			}
		} else if index == e.index && strings.HasPrefix(line, e.key+"=") {
			found = i + 1
			break
		}
	}
	if found == 0 {
		return fmt.Errorf("%s, in period %d: %w", name, e.index+1, e.error)
	}
	return toml.ParseError{Message: e.Error(), LastKey: name, Position: toml.Position{Line: found}}
}
