package daemon

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/daemon/config"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/vendors"
	"github.com/stepwatt/stepwatt/sidecar/internal/power"
)

func TestARestoreLoadsOnlyTheVendorsThatItNeeds(t *testing.T) {
	settings := config.Default().Vendors
	settings.NVIDIA.Enabled, settings.Intel.Enabled = false, false
	changed := map[string]power.Entry{"GPU-1": {Vendor: "nvidia"}}
	for _, c := range []struct {
		journal power.Journal
		want    []string
	}{
		{power.Journal{}, nil},
		{power.Journal{GPUs: changed}, []string{"nvidia"}},
		{power.Journal{GPUs: changed, Budget: 1000 * units.Watt}, []string{"nvidia", "amd"}},
	} {
		var got []string
		for _, backend := range vendors.Backends(vendorsToRestore(settings, c.journal), "") {
			got = append(got, backend.Name())
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("for %+v: got %q", c.journal, got)
		}
	}
}

func TestARestoreWithABadConfigurationKeepsTheBudget(t *testing.T) {
	path := filepath.Join(t.TempDir(), "stepwatt.toml")
	if err := os.WriteFile(path, []byte("[power"), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := restoreConfig(path, power.Journal{Budget: 1000 * units.Watt})
	if err == nil || cfg.Power.Settings != (power.Settings{Enabled: true, NodeCap: 1000 * units.Watt}) {
		t.Errorf("got %+v and %v", cfg.Power, err)
	}
}
