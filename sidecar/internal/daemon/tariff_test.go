package daemon

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

// awaitCost waits until a kWh in the first hour of 2026 costs this.
func awaitCost(t *testing.T, rates func() tariff.Tariff, want string) {
	t.Helper()
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	use := tariff.Use{Joules: units.JoulesPerKWh, Start: start, End: start.Add(time.Hour)}
	deadline := time.Now().Add(giveUpAfter)
	for rates().Of(tariff.Cost, use).String() != want {
		if time.Now().After(deadline) {
			t.Fatalf("it costs %s, want %s", rates().Of(tariff.Cost, use), want)
		}
		time.Sleep(time.Millisecond)
	}
}

func TestSummariesFollowAFileOfPrices(t *testing.T) {
	path := filepath.Join(t.TempDir(), "prices.csv")
	save := func(price string) {
		must(t, os.WriteFile(path+".new", []byte("2026-01-01T00:00Z,"+price), 0o600))
		must(t, os.Rename(path+".new", path))
	}
	core, logs := observer.New(zap.InfoLevel)
	save("2")
	k := newTariffKeeper(tariff.Settings{Files: tariff.Files{PriceFile: path}}, zap.New(core))
	awaitCost(t, k.tariff, "unknown")
	go k.run(t.Context(), time.Millisecond)
	awaitCost(t, k.tariff, "2.00")
	save("none")
	awaitCost(t, k.tariff, "unknown")
	save("30")
	awaitCost(t, k.tariff, "30.00")
	if logs.Len() != 1 {
		t.Errorf("one bad file left %v in the log", logs.All())
	}
}

func TestAReloadChangesTheFactorsOfSummaries(t *testing.T) {
	s := startSidecar(t, "factors.price_per_kwh = 2")
	awaitCost(t, s.node.Tariff, "2.00")
	path := filepath.Join(s.dir, "prices.csv")
	must(t, os.WriteFile(path, []byte("2026-01-01T00:00Z,3"), 0o600))
	s.reloadWith("factors.price_file = '" + path + "'")
	awaitCost(t, s.node.Tariff, "3.00")
}
