// Package config reads stepwatt.toml.
package config

import (
	"maps"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/daemon/profiler"
	"github.com/stepwatt/stepwatt/sidecar/internal/governor"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/host/sources"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/vendors"
	"github.com/stepwatt/stepwatt/sidecar/internal/measure/sampler"
	"github.com/stepwatt/stepwatt/sidecar/wire"
)

// DefaultPath is read if it exists.
const DefaultPath = "/etc/stepwatt/stepwatt.toml"

// Config is the daemon's configuration. conf/stepwatt.toml explains each setting.
type Config struct {
	SampleInterval        time.Duration
	Relax                 bool
	CounterBurst          int
	CounterReadsPerSecond float64
	KeepDays              int
	KeepMegabytes         int
	LogLevel              zapcore.Level
	Governor              Governor
	Variables             []string
	SummaryByDefault      bool
	Factors               units.Factors // the undated ones; Tariff has them all
	files                 tariff.Files
	periods               []tariff.Period
	Trace                 profiler.Settings
	Energy                Energy
	Power                 Power
	Report
	AtStart
}

// AtStart holds the settings that a reload cannot change.
type AtStart struct {
	Workers                 int
	CPUs                    string // "" for any
	Vendors                 vendors.Settings
	Sources                 sources.Settings
	StateDir                string
	LogFormat               string
	AdminGroup              string
	ArchiveDir, ArchiveUser string
	MetricsAddress          string
	MetricsShowJobs         bool
}

// Governor is the [governor] section.
type Governor struct {
	Mode            string
	Partitions      map[string]string
	SystemProcesses []string
	governor.Policy
}

// partitionsKey names the section whose keys are the names of the site's partitions.
const partitionsKey = "governor.partitions"

var modes = map[string]string{"off": "off", "observe": "observe", "enforce": "enforce"}

func (c *Config) partitionMode(name string) setter {
	return func(value any) error {
		var mode string
		setMode := choice(&mode, modes)
		err := setMode(value)
		c.Governor.Partitions[name] = mode
		return err
	}
}

// Default is what an empty file means.
func Default() Config {
	enabled := vendors.Vendor{Enabled: true}
	return Config{
		SampleInterval:        100 * time.Millisecond,
		Relax:                 true,
		CounterBurst:          4,
		CounterReadsPerSecond: 1.5,
		KeepDays:              90,
		KeepMegabytes:         256,
		LogLevel:              zapcore.InfoLevel,
		Governor: Governor{
			Mode:       "observe",
			Partitions: map[string]string{},
			Policy:     governor.DefaultPolicy(),
			SystemProcesses: []string{
				"nvidia-cuda-mps-server", "nvidia-persistenced", "nv-hostengine", "dcgm-exporter", "Xorg",
			},
		},
		Energy: Energy{Basis: api.GPUBasis, MeterIncludesGPUs: true},
		Trace:  profiler.Settings{BaseConfig: "/etc/libkineto.conf", MaxDuration: time.Minute, MaxIterations: 100},
		Variables: []string{
			"CUDA_*", "NCCL_*", "HIP_*", "HSA_*", "RCCL_*", "ROCR_*", "ZE_*", "OMP_*", "MKL_*",
			"PYTORCH_*", "TORCH_*", "TF_*", "XLA_*", "JAX_*",
			"CONDA_DEFAULT_ENV", "VIRTUAL_ENV", "LOADEDMODULES",
		},
		AtStart: AtStart{
			Workers:     4,
			Vendors:     vendors.Settings{NVIDIA: enabled, AMD: enabled, Intel: enabled},
			Sources:     sources.Default(),
			StateDir:    "/var/lib/stepwatt",
			LogFormat:   "text",
			ArchiveUser: "stepwatt",
		},
	}
}

// Sampler returns the settings of the [sampling] section, as the sampler takes them.
func (c *Config) Sampler() sampler.Settings {
	return sampler.Settings{
		Workers:       c.Workers,
		Interval:      c.SampleInterval,
		Relax:         c.Relax,
		CounterBurst:  c.CounterBurst,
		CounterRefill: time.Duration(float64(time.Second) / c.CounterReadsPerSecond),
	}
}

// keys says what each key sets, and what it accepts.
func (c *Config) keys() map[string]setter {
	g := &c.Governor
	keys := map[string]setter{
		"governor.mode":               choice(&g.Mode, modes),
		"governor.max_wait":           duration(&g.MaxWait, time.Second, wire.MaxWait),
		"governor.after_wait":         choice(&g.RefuseAfterWait, map[string]bool{"start": false, "refuse": true}),
		"governor.leftover_memory":    size(&g.LeftoverMemory, orAuto),
		"governor.system_processes":   names(&g.SystemProcesses),
		"governor.gpu_memory_reserve": size(&g.GPUMemoryReserve, exact),
		"governor.gpu_slots":          limit(&g.GPUSlots, 1),
		"governor.power_budget_watts": limit(&g.PowerBudget, units.Watt),
		"governor.io_slots":           limit(&g.IOSlots, 1),
		"governor.memory_reserve":     size(&g.MemoryReserve, exact),
		"governor.memory_floor":       size(&g.MemoryFloor, orAuto),
		"governor.cpu_reserve":        limit(&g.CPUReserve, 1),
		"governor.load_ratio":         number(&g.LoadRatio, 0, 100),
		"governor.cpu_pressure":       number(&g.CPUPressure, 0, 100),
		"governor.memory_pressure":    number(&g.MemoryPressure, 0, 100),
		"governor.io_pressure":        number(&g.IOPressure, 0, 100),
		"governor.swap_is_pressure":   boolean(&g.SwapIsPressure),

		"records.variables": patterns(&c.Variables),
		"records.summary":   boolean(&c.SummaryByDefault),
		"access.group":      words(&c.AdminGroup),
		"archive.dir":       path(&c.ArchiveDir, optional),
		"archive.user":      words(&c.ArchiveUser),
		"metrics.listen":    address(&c.MetricsAddress),
		"metrics.show_jobs": boolean(&c.MetricsShowJobs),

		"trace.enabled":        boolean(&c.Trace.Enabled),
		"trace.base_config":    path(&c.Trace.BaseConfig, optional),
		"trace.max_duration":   duration(&c.Trace.MaxDuration, time.Second, 10*time.Minute),
		"trace.max_iterations": count(&c.Trace.MaxIterations, 10000),

		"sampling.interval":                 duration(&c.SampleInterval, 50*time.Millisecond, time.Second),
		"sampling.relax":                    boolean(&c.Relax),
		"sampling.workers":                  count(&c.Workers, 64),
		"sampling.counter_burst":            count(&c.CounterBurst, 100),
		"sampling.counter_reads_per_second": number(&c.CounterReadsPerSecond, 0.5, 20),
		"nvidia.enabled":                    boolean(&c.Vendors.NVIDIA.Enabled),
		"nvidia.library":                    path(&c.Vendors.NVIDIA.Library, optional),
		"amd.enabled":                       boolean(&c.Vendors.AMD.Enabled),
		"amd.library":                       path(&c.Vendors.AMD.Library, optional),
		"intel.enabled":                     boolean(&c.Vendors.Intel.Enabled),
		"sidecar.cpus":                      cpus(&c.CPUs),
		"state.dir":                         path(&c.StateDir, required),
		"state.keep_days":                   count(&c.KeepDays, 36500),
		"state.keep_megabytes":              count(&c.KeepMegabytes, 1<<20),
		"log.format":                        choice(&c.LogFormat, map[string]string{"text": "text", "json": "json"}),
		"log.level": choice(&c.LogLevel, map[string]zapcore.Level{
			"debug": zapcore.DebugLevel,
			"info":  zapcore.InfoLevel,
			"warn":  zapcore.WarnLevel,
			"error": zapcore.ErrorLevel,
		}),
	}
	maps.Copy(keys, c.energyKeys())
	maps.Copy(keys, c.factorKeys())
	maps.Copy(keys, c.powerKeys())
	maps.Copy(keys, c.reportKeys())
	return keys
}
