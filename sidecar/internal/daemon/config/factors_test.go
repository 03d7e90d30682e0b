package config

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
)

const twoPeriods = `[factors]
pue = 1.2
price_per_kwh = 0.2
price_file = "/prices.csv"
currency = "EUR"

[[factors.period]]
from = 2026-07-01T00:00:00+02:00
carbon_file = "/carbon.csv"
carbon_column = "Life-Cycle"

[[factors.period]]
from = 2026-02-01
price_per_kwh = 0
pue = 1.1
`

func TestAPeriodTakesWhatItLeavesOutFromTheUndatedFactors(t *testing.T) {
	want := []tariff.Period{
		{From: time.Date(2026, 2, 1, 0, 0, 0, 0, time.Local), PUE: 1.1, PricePerKWh: new(0.0), Currency: "EUR"},
		{
			From: time.Date(2026, 6, 30, 22, 0, 0, 0, time.UTC), PUE: 1.2, PricePerKWh: new(0.2), Currency: "EUR",
			Files: tariff.Files{CarbonFile: "/carbon.csv", CarbonColumn: tariff.LifeCycle, PriceFile: "/prices.csv"},
		},
	}
	undated, periods, _ := strings.Cut(twoPeriods, "\n\n")
	for _, text := range []string{
		twoPeriods,
		periods + undated,
		undated + `
		period = [
			{ from = "2026-02-01", price_per_kwh = 0, pue = 1.1 },
			{ from = "2026-06-30T22:00:00Z", carbon_file = "/carbon.csv", carbon_column = "LCA" },
		]`,
	} {
		got, err := loadText(t, text)
		diff := cmp.Diff(want, got.Tariff().Periods)
		if err != nil || diff != "" {
			t.Error(text, err, diff)
		}
	}
}

func TestAMistakeInAPeriodNamesItsOwnLine(t *testing.T) {
	for _, c := range []struct{ old, with, want string }{
		{"Life-Cycle", "both", `:10: factors.period.carbon_column: `},
		{"from = 2026-07-01T00:00:00+02:00", `from = "July"`, `:8: factors.period.from: `},
		{"from = 2026-07-01T00:00:00+02:00", "", ":7: factors.period: needs a date"},
		{"2026-07-01T00:00:00+02:00", "2026-02-01", ":13: factors.period.from: another period is also from 2026-02-01"},
		{`"/carbon.csv"`, `"carbon.csv"`, ":9: factors.period.carbon_file: "},
		{"pue = 1.1", "pue = 0.5", ":15: factors.period.pue: "},
		{"pue = 1.1", "pew = 1.1", ":15: factors.period.pew: unknown key; did you mean pue?"},
		{twoPeriods, "[factors.period]\nfrom = 2026-01-01", "each written [[factors.period]]"},
		{twoPeriods, "factors.period.from = 2026-01-01", "each written [[factors.period]]"},
		{twoPeriods, "factors.period = [1]", "each written [[factors.period]]"},
		{twoPeriods, "factors.period = [{ pue = 1.1 }]", "in period 1: needs a date"},
	} {
		_, err := loadText(t, strings.Replace(twoPeriods, c.old, c.with, 1))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q gave %v, want %s", c.with, err, c.want)
		}
	}
}

func FuzzPeriods(f *testing.F) {
	f.Add(twoPeriods)
	f.Add(`factors.period = [{ from = 2026-01-01, price_per_kwh = -1 }]`)
	f.Fuzz(func(t *testing.T, text string) {
		cfg, err := parse(text)
		if err != nil {
			return
		}
		var last int64
		for _, p := range cfg.Tariff().Periods {
			if p.From.UnixNano() <= last {
				t.Fatalf("a period from %v is out of order", p.From)
			}
			last = p.From.UnixNano()
		}
	})
}
