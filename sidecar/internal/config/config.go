// Package config reads stepwatt.toml.
package config

import (
	"time"

	"go.uber.org/zap/zapcore"
)

// DefaultPath is read if it exists.
const DefaultPath = "/etc/stepwatt/stepwatt.toml"

// Config is the daemon's configuration. conf/stepwatt.toml explains each setting.
type Config struct {
	SampleInterval        time.Duration
	CounterBurst          int
	CounterReadsPerSecond float64
	KeepDays              int
	KeepMegabytes         int
	LogLevel              zapcore.Level
	AtStart
}

// AtStart holds the settings that a reload cannot change.
type AtStart struct {
	Workers     int
	NVIDIA, AMD Vendor
	StateDir    string
	LogFormat   string
}

// Vendor configures one vendor's support.
type Vendor struct {
	Enabled bool
	Library string // "" to search
}

// Default is what an empty file means.
func Default() Config {
	return Config{
		SampleInterval: 100 * time.Millisecond, CounterBurst: 4, CounterReadsPerSecond: 1.5,
		KeepDays: 90, KeepMegabytes: 256, LogLevel: zapcore.InfoLevel,
		AtStart: AtStart{
			Workers: 4, NVIDIA: Vendor{Enabled: true}, AMD: Vendor{Enabled: true},
			StateDir: "/var/lib/stepwatt", LogFormat: "text",
		},
	}
}

// keys says what each key sets, and what it accepts.
func (c *Config) keys() map[string]setter {
	return map[string]setter{
		"sampling.interval":                 duration(&c.SampleInterval, 50*time.Millisecond, time.Second),
		"sampling.workers":                  count(&c.Workers, 64),
		"sampling.counter_burst":            count(&c.CounterBurst, 100),
		"sampling.counter_reads_per_second": number(&c.CounterReadsPerSecond, 0.5, 20),
		"nvidia.enabled":                    boolean(&c.NVIDIA.Enabled),
		"nvidia.library":                    path(&c.NVIDIA.Library, optional),
		"amd.enabled":                       boolean(&c.AMD.Enabled),
		"amd.library":                       path(&c.AMD.Library, optional),
		"state.dir":                         path(&c.StateDir, required),
		"state.keep_days":                   count(&c.KeepDays, 36500),
		"state.keep_megabytes":              count(&c.KeepMegabytes, 1<<20),
		"log.format":                        choice(&c.LogFormat, map[string]string{"text": "text", "json": "json"}),
		"log.level": choice(&c.LogLevel, map[string]zapcore.Level{
			"debug": zapcore.DebugLevel, "info": zapcore.InfoLevel, "warn": zapcore.WarnLevel, "error": zapcore.ErrorLevel,
		}),
	}
}
