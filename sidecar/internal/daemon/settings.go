package daemon

import (
	"cmp"
	"os"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/stepwatt/stepwatt/sidecar/internal/daemon/config"
	"github.com/stepwatt/stepwatt/sidecar/internal/node"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/archive"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/hostledger"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/store"
)

func nodeSettings(cfg config.Config) node.Settings {
	gate := node.GateSettings{
		Mode:            cfg.Governor.Mode,
		Partitions:      cfg.Governor.Partitions,
		Policy:          cfg.Governor.Policy,
		SystemProcesses: cfg.Governor.SystemProcesses,
	}
	energy := node.EnergySettings{Basis: cfg.Energy.Basis}
	energy.Idle[hostledger.CPU] = cfg.Energy.IdleCPU
	energy.Idle[hostledger.DRAM] = cfg.Energy.IdleDRAM
	energy.Idle[hostledger.Rest] = cfg.Energy.IdleRest
	energy.MeterExcludesGPUs = !cfg.Energy.MeterIncludesGPUs
	return node.Settings{
		Energy:           energy,
		Power:            node.PowerSettings(cfg.Power),
		Gate:             gate,
		Variables:        cfg.Variables,
		SummaryByDefault: cfg.SummaryByDefault,
		Sampler:          cfg.Sampler(),
	}
}

func archiveSettings(cfg config.Config) archive.Settings {
	owner := cmp.Or(cfg.ArchiveUser, config.Default().ArchiveUser)
	return archive.Settings{Dir: cfg.ArchiveDir, User: owner, Group: cfg.AdminGroup}
}

func retention(cfg config.Config) store.Retention {
	return store.Retention{
		Age:   time.Duration(cfg.KeepDays) * 24 * time.Hour,
		Bytes: int64(cfg.KeepMegabytes) << 20,
	}
}

func newLogger(format string, level zap.AtomicLevel) *zap.Logger {
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime = zapcore.ISO8601TimeEncoder
	encoding.EncodeDuration = zapcore.StringDurationEncoder
	encoder := zapcore.NewConsoleEncoder(encoding)
	if format == "json" {
		encoder = zapcore.NewJSONEncoder(encoding)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), level))
}
