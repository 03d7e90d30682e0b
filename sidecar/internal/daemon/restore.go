package daemon

import (
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/stepwatt/stepwatt/sidecar/internal/daemon/config"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/vendors"
	"github.com/stepwatt/stepwatt/sidecar/internal/measure/sampler"
	"github.com/stepwatt/stepwatt/sidecar/internal/power"
	"github.com/stepwatt/stepwatt/sidecar/wire"
)

// restoreSearchLimit leaves time for the writes within the unit's TimeoutStopSec.
const restoreSearchLimit = 8 * time.Second

// RestoreLimits lifts the jobs' caps that a sidecar has left behind, and splits the budget evenly. With reset, or if
// caps are off, it returns every GPU to its baseline instead. It loads no driver unless there is something to undo.
func RestoreLimits(configPath string, reset bool) error {
	journal, err := power.ReadJournal(wire.RunDir)
	if err != nil {
		return err
	}
	cfg, configErr := restoreConfig(configPath, journal)
	log := newLogger(cfg.LogFormat, zap.NewAtomicLevelAt(cfg.LogLevel))
	if configErr != nil {
		log.Warn("restoring the GPUs' limits by the journal alone", zap.Error(configErr))
	}
	if reset {
		cfg.Power.Enabled = false
	}
	if cfg.Power.Enabled && (journal.Settled || len(journal.GPUs) == 0) {
		return nil
	}

	backends := vendors.Backends(vendorsToRestore(cfg.Vendors, journal), "")
	gpus := sampler.New(backends, cfg.Sampler(), nil, wire.Now, zap.NewNop())
	defer gpus.Close()
	gpus.Discover(false, restoreSearchLimit)
	_, err = power.Restore(power.Options{
		Settings: cfg.Power.Settings, Devices: gpus, RunDir: wire.RunDir, StateDir: cfg.StateDir, Log: log,
	})
	return err
}

// restoreConfig also gives a configuration with its error, because a mistake in the file must not keep a cap in force.
// That one keeps the journal's budget.
func restoreConfig(path string, journal power.Journal) (config.Config, error) {
	cfg, err := config.Load(path)
	if err != nil {
		cfg = config.Default()
		cfg.Power.Enabled, cfg.Power.NodeCap = true, journal.Budget
	}
	return cfg, err
}

// vendorsToRestore enables those in the journal, whatever the configuration now says. Under a budget it keeps the
// configured ones too, as their GPUs count towards it.
func vendorsToRestore(settings vendors.Settings, journal power.Journal) vendors.Settings {
	journalled := map[string]bool{}
	for _, entry := range journal.GPUs {
		journalled[entry.Vendor] = true
	}
	byName := map[string]*vendors.Vendor{"nvidia": &settings.NVIDIA, "amd": &settings.AMD, "intel": &settings.Intel}
	for name, vendor := range byName {
		vendor.Enabled = journalled[name] || (vendor.Enabled && journal.Budget > 0)
	}
	settings.AMD.Library = os.DevNull // AMD's limits are files, and its library may be what crashed the sidecar
	return settings
}
