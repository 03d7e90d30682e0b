package tariff

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/seeded"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

// at reads a time in UTC, such as "2026-01-31 14:00".
func at(text string) time.Time {
	t, err := time.Parse("2006-01-02 15:04", text)
	if err != nil {
		panic(err)
	}
	return t
}

// kilowatt is a steady 1 kW between two times.
func kilowatt(start, end string) Use {
	return Use{Joules: 1000 * at(end).Sub(at(start)).Seconds(), Start: at(start), End: at(end)}
}

func saved(t testing.TB, text string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "series.csv")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func loaded(t testing.TB, settings Settings) Tariff {
	t.Helper()
	rates, err := Load(settings)
	if err != nil {
		t.Fatal(err)
	}
	return rates
}

func near(a, b float64) bool { return math.Abs(a-b) <= 1e-9*max(1, math.Abs(b)) }

func expect(t *testing.T, got Amount, value float64, words string) {
	t.Helper()
	if got.Value() == nil || !near(*got.Value(), value) || got.Basis() != words {
		t.Errorf("got %s %s\nwant %g %s", got, got.Basis(), value, words)
	}
}

func expectUnknown(t *testing.T, got Amount, words string) {
	t.Helper()
	if got.Value() != nil || !got.IsSet() || got.Basis() != words {
		t.Errorf("got %s %s\nwant unknown %s", got, got.Basis(), words)
	}
}

const twoHours = "time,value\n2026-01-31T00:00Z,100\n2026-01-31T01:00Z,300\n"

func TestEachHourCountsForTheEnergyThatWasUsedInIt(t *testing.T) {
	rates := loaded(t, Settings{Files: Files{CarbonFile: saved(t, twoHours)}})
	use := kilowatt("2026-01-31 00:30", "2026-01-31 02:00")
	expect(t, rates.Of(Carbon, use), 0.350,
		"at a mean of 233 g/kWh (series.csv), weighed evenly over the time, with no PUE")

	use.PeriodSeconds = 1800
	const byCurve = " g/kWh (series.csv), weighed by the power curve, with no PUE"
	use.Watts = []*float64{new(1000.0), new(1000.0), new(1000.0)}
	expect(t, rates.Of(Carbon, use), 0.350, "at a mean of 233"+byCurve)
	use.Watts = []*float64{new(2000.0), new(500.0), new(500.0)}
	expect(t, rates.Of(Carbon, use), 0.250, "at a mean of 167"+byCurve)
	use.Watts = []*float64{new(1500.0), nil, new(500.0)}
	expect(t, rates.Of(Carbon, use), 0.300, "at a mean of 200"+byCurve)

	expect(t, rates.Of(Carbon, kilowatt("2026-01-31 00:00", "2026-01-31 01:00")), 0.100,
		"at 100 g/kWh (series.csv), with no PUE")
}

func TestAMissingHourIsNeverZero(t *testing.T) {
	settings := Settings{Files: Files{CarbonFile: saved(t, twoHours+"2026-01-31T02:00Z,\n2026-01-31T04:00Z,0\n")}}
	use := kilowatt("2026-01-31 01:00", "2026-01-31 05:00")
	expectUnknown(t, loaded(t, settings).Of(Carbon, use), "as there is no carbon intensity for 50% of the energy; "+
		"the rest makes 300 g CO2e at a mean of 150 g/kWh (series.csv), weighed evenly over the time, with no PUE")
	expectUnknown(t, loaded(t, settings).Of(Carbon, kilowatt("2026-02-01 00:00", "2026-02-01 01:00")),
		"as there is no carbon intensity for that time")

	settings.GramsPerKWh = 50
	expect(t, loaded(t, settings).Of(Carbon, use), 0.400, "at a mean of 100 g/kWh (series.csv), weighed evenly over "+
		"the time, with no PUE; the fixed carbon intensity stands in for 50% of the energy, "+
		"which the file does not cover")
}

func TestTheFixedFactorDoesNotHideABadFile(t *testing.T) {
	rates, err := Load(Settings{
		Factors: units.Factors{GramsPerKWh: 50, PricePerKWh: 2}, Files: Files{CarbonFile: saved(t, twoHours+"x,1\n")},
	})
	if err == nil || !strings.Contains(err.Error(), `series.csv:4: "x" is not a time`) {
		t.Errorf("got %v", err)
	}
	use := kilowatt("2026-01-31 00:00", "2026-01-31 01:00")
	expectUnknown(t, rates.Of(Carbon, use), "as series.csv could not be read")
	expect(t, rates.Of(Cost, use), 2, "at 2 per kWh, with no PUE")
}

func dated() Settings {
	return Settings{
		Factors: units.Factors{PricePerKWh: 0.2, Currency: "EUR"},
		Periods: []Period{
			{From: at("2026-02-01 00:00"), PricePerKWh: new(0.4), PUE: 1.5, Currency: "EUR"},
			{From: at("2026-03-01 00:00"), PricePerKWh: new(0.0), Currency: "EUR"},
			{From: at("2026-04-01 00:00"), PricePerKWh: new(3.0), Currency: "SEK"},
		},
	}
}

func TestAPeriodLeavesEarlierTimesAlone(t *testing.T) {
	rates := loaded(t, dated())
	cost := func(start, end string) Amount { return rates.Of(Cost, kilowatt(start, end)) }
	expect(t, cost("2026-01-31 23:00", "2026-02-01 00:00"), 0.2, "at 0.2 EUR per kWh, with no PUE")
	expect(t, cost("2026-02-01 00:00", "2026-02-01 01:00"), 0.6, "at 0.4 EUR per kWh, with a PUE of 1.5")
	expect(t, cost("2026-01-31 23:00", "2026-02-01 01:00"), 0.8,
		"at a mean of 0.300 EUR per kWh, weighed evenly over the time, with a PUE from 1 to 1.5")
	expect(t, cost("2026-03-02 00:00", "2026-03-02 01:00"), 0, "at 0 EUR per kWh, with no PUE")
	expectUnknown(t, cost("2026-03-31 23:00", "2026-04-01 01:00"), "as the prices are in different currencies")
	if rates.Has(Carbon) || rates.Of(Carbon, kilowatt("2026-01-31 23:00", "2026-02-01 01:00")).IsSet() {
		t.Error("there is carbon with no factor for it")
	}
}

func TestOnlyTheFilesOfATimeAreNeeded(t *testing.T) {
	settings := Settings{Files: Files{PriceFile: "/2025"}, Periods: []Period{
		{From: at("2026-01-01 00:00"), Files: Files{PriceFile: "/2026"}},
		{From: at("2027-01-01 00:00"), Files: Files{PriceFile: "/2027"}},
	}}
	for _, c := range []struct{ start, end, want string }{
		{"2025-05-01 00:00", "2025-06-01 00:00", "/2025"},
		{"2025-05-01 00:00", "2026-06-01 00:00", "/2025 /2026"},
		{"2026-01-01 00:00", "2026-06-01 00:00", "/2026"},
		{"2026-05-01 00:00", "2028-06-01 00:00", "/2026 /2027"},
	} {
		got := strings.Join(settings.Between(at(c.start), at(c.end)).Paths(), " ")
		if got != c.want {
			t.Errorf("%s to %s: got %s, want %s", c.start, c.end, got, c.want)
		}
	}
}

// The oracle walks minute by minute, so every time here is a whole minute.
func TestAnAmountIsTheSumOverItsMinutes(t *testing.T) {
	origin := at("2026-01-31 00:00")
	minute := func(n int) time.Time { return origin.Add(time.Duration(n) * time.Minute) }
	seeded.Check(t, func(t *rapid.T) {
		prices := rapid.SliceOfN(rapid.IntRange(-5, 20), 8, 8).Draw(t, "prices by the half hour, or none if -5")
		file := &series{}
		for i, price := range prices {
			if price != -5 {
				file.rows = append(file.rows, row{start: minute(30 * i).UnixNano(), end: minute(30*i + 30).UnixNano(),
					value: float64(price)})
			}
		}
		change := rapid.IntRange(0, 300).Draw(t, "change")
		settings := Settings{
			Factors: units.Factors{PricePerKWh: 7}, Files: Files{PriceFile: "/file"},
			Periods: []Period{{From: minute(change), PricePerKWh: new(3.0), PUE: 2}},
		}
		start := rapid.IntRange(-30, 200).Draw(t, "start")
		period := rapid.IntRange(1, 45).Draw(t, "period")
		use := Use{Start: minute(start), PeriodSeconds: float64(60 * period)}
		var want float64
		now := start
		for _, watts := range rapid.SliceOfN(rapid.IntRange(0, 900), 1, 8).Draw(t, "watts") {
			use.Watts = append(use.Watts, new(float64(watts)))
			for range period {
				price := 7.0
				if now >= change {
					price = 3 * 2
				} else if now >= 0 && now < 240 && prices[now/30] != -5 {
					price = float64(prices[now/30])
				}
				use.Joules += float64(60 * watts)
				want += float64(60*watts) / units.JoulesPerKWh * price
				now++
			}
		}
		use.End = minute(now)

		for _, s := range []Settings{settings, settings.Between(use.Start, use.End)} {
			rates := build(s, func(request) (*series, error) { return file, nil })
			got := rates.Of(Cost, use)
			var sum, joules float64
			for _, term := range rates.Terms(Cost, use) {
				sum += term.Amount
				joules += term.Joules
			}
			if !near(*got.Value(), want) || !near(sum, want) || !near(joules, use.Joules) || !near(got.Joules, joules) {
				t.Fatalf("got %g, and terms of %g in %g J; want %g in %g J", *got.Value(),
					sum, joules, want, use.Joules)
			}
		}
	})
}

func TestAddingAmountsIsLikeAddingTheirUses(t *testing.T) {
	rates := loaded(t, dated())
	uses := []Use{kilowatt("2026-01-05 00:00", "2026-01-05 03:00"), kilowatt("2026-02-05 00:00", "2026-02-05 01:00")}
	var sum Amount
	for _, use := range uses {
		sum.Add(rates.Of(Cost, use))
	}
	expect(t, sum, 1.2, rates.Of(Cost, uses...).Basis())
}
