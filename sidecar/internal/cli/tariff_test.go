package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stepwatt/stepwatt/sidecar/internal/api/render"
)

// kilowattRun draws 1 kW from 00:30 to 02:00.
const kilowattRun = `{"node": "n1", "job": 7, "start": "2026-01-31T00:30:00Z", "end": "2026-01-31T02:00:00Z",
	"joules": 5400000, "snapshot": {"stepwatt_version": "1.2", "machine": {"cpu": "EPYC"}},
	"sensors": [{"indexes": [0], "scope": "gpu", "method": "counter", "joules": 5400000, "gpu": {"name": "H100"},
		"curve": {"period_seconds": 1800, "watts": [1000, 1000, 1000]}}]}`

const (
	hourlyCarbon = "time,value\n2026-01-31T00:00Z,100\n2026-01-31T01:00Z,300\n"
	datedPrices  = `price_per_kwh = 0.2
		currency = "EUR"
		[[factors.period]]
		from = 2026-01-31T01:30:00Z
		price_per_kwh = 0.5
		[[factors.period]]
		from = 2026-02-02
		price_file = "/no/such/file"`
)

// showAtSite shows kilowattRun at a site that has this file of carbon intensities, and datedPrices.
func showAtSite(t *testing.T, carbon string, args ...string) (code int, output string) {
	t.Helper()
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("PATH", dir)
	settings := "[factors]\ncarbon_file = '" + filepath.Join(dir, "grid.csv") + "'\n" + datedPrices
	for name, text := range map[string]string{"run.json": kilowattRun, "grid.csv": carbon, "site.toml": settings} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return run(append([]string{"show", "run.json", "--config", "site.toml"}, args...)...)
}

func TestEveryViewOfARunHasTheFactorsOfItsTime(t *testing.T) {
	for view, texts := range map[string][]string{
		"--explain=false": {"350 g CO2e at a mean of 233 g/kWh (grid.csv), weighed by the power curve", "0.450 EUR"},
		"--html=-":        {"350 g CO2e", "0.450 EUR"},
		"--methods":       {"Job 7 ran on 1 × H100 in 1 node with EPYC CPUs, and used 1.50 GPU hours.", "350 g CO2e"},
		"--explain": {
			"0.5000000 kWh × 100 g/kWh\n", "1.0000000 kWh × 300 g/kWh\n", "350.0000 g\n",
			"1.0000000 kWh × 0.2 EUR per kWh\n", "0.5000000 kWh × 0.5 EUR per kWh\n",
			"0.4500000 EUR\nThat is 0.450 EUR",
		},
	} {
		code, output := showAtSite(t, hourlyCarbon, view)
		rest := output
		for _, text := range texts {
			var found bool
			_, rest, found = strings.Cut(rest, text)
			if code != 0 || !found {
				t.Fatalf("%s ended with %d, or lacks %q:\n%s", view, code, text, output)
			}
		}
	}
}

func TestTheJSONOfShowHasAFootprintAndReadsBack(t *testing.T) {
	_, output := showAtSite(t, hourlyCarbon, "--json")
	var records []render.Record
	if err := json.Unmarshal([]byte(output), &records); err != nil {
		t.Fatal(err, output)
	}
	got := records[0].Footprint
	figures := [...]float32{
		float32(*got.KWh), float32(*got.Carbon), float32(*got.Cost), float32(*got.Factors.PricePerKWh),
	}
	if figures != [...]float32{1.5, 0.35, 0.45, 0.3} || got.Factors.Carbon.Weighed != "curve" || got.Host.KWh != nil {
		t.Error(output)
	}
	runs, err := decodeRuns(strings.NewReader(output))
	if err != nil || *runs[0].Joules() != 5.4e6 {
		t.Error(runs, err)
	}
}

func TestABadFileOfFactorsIsAnErrorThatHidesNothingElse(t *testing.T) {
	bad := hourlyCarbon + "2026-01-31T02:00Z,high\n"
	code, output := showAtSite(t, bad)
	for _, text := range []string{"1.50 kWh", "unknown, as grid.csv could not be read", "0.450 EUR",
		`grid.csv:4: "high"`} {
		if code == 0 || !strings.Contains(output, text) {
			t.Fatalf("it ended with %d, or lacks %q:\n%s", code, text, output)
		}
	}
	code, output = showAtSite(t, bad, "--csv")
	if code != 0 {
		t.Error("rows need no factors, but gave", output)
	}
}
