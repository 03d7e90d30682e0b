// Package daemon starts, reloads and stops the sidecar.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"os/user"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/snapshot"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/logqueue"
	"github.com/stepwatt/stepwatt/sidecar/internal/daemon/config"
	"github.com/stepwatt/stepwatt/sidecar/internal/daemon/overhead"
	"github.com/stepwatt/stepwatt/sidecar/internal/daemon/profiler"
	"github.com/stepwatt/stepwatt/sidecar/internal/daemon/server"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/host"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/host/sources"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/vendors"
	"github.com/stepwatt/stepwatt/sidecar/internal/node"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/archive"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/store"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm/cputime"
	"github.com/stepwatt/stepwatt/sidecar/wire"
)

// startupTime is long enough for the sensors to be found, and the state to be read.
const startupTime = 15 * time.Second

// noAdminGroup stands for the admin group's ID while none is configured or it has not been looked up yet.
const noAdminGroup = -1

// watchStateEvery is how soon an idle node notices that its state file has gone.
const watchStateEvery = 2 * time.Second

// hostLatestFile, in the run directory, is the hostmeter.LatestFile.
const hostLatestFile = "host-latest"

// ConfigError means that the configuration is bad.
type ConfigError struct{ error }

// paths are the files through which the sidecar meets the plugin, the jobs, the users and the host's sensors.
type paths struct {
	runDir        string
	spoolDir      string
	pluginSocket  string
	statusSocket  string
	variablesFile string
	traceDir      string
	slurmdStamp   string
	sysRoot       string
	devRoot       string
}

var systemPaths = paths{
	runDir:        wire.RunDir,
	spoolDir:      spoolDir,
	pluginSocket:  wire.Socket,
	statusSocket:  api.Socket,
	variablesFile: wire.VariablesFile,
	traceDir:      wire.TraceDir,
	slurmdStamp:   wire.SlurmdStamp,
	sysRoot:       "/sys",
	devRoot:       "/dev",
}

type daemon struct {
	paths
	configPath  string
	machine     snapshot.Machine
	lookUpGroup func(name string) (*user.Group, error)
	atStart     config.AtStart
	level       zap.AtomicLevel
	log         *zap.Logger
	store       *store.Store
	node        *node.Node
	profiler    *profiler.Profiler
	tariffs     *tariffKeeper
	archiver    *archive.Archiver // may be nil
	adminGID    atomic.Int64      // the ID of access.group, or noAdminGroup
}

// Run serves until SIGTERM or SIGINT. An empty path means the default file.
func Run(configPath string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE) // a log reader that goes away must not take the accounts with it

	cfg, err := config.Load(configPath)
	if err != nil {
		return ConfigError{err}
	}
	overhead.TuneRuntime(ctx, cfg.Workers)
	time.AfterFunc(startupTime, overhead.ReleaseStartup)
	d := &daemon{
		configPath:  configPath,
		paths:       systemPaths,
		machine:     snapshot.ThisMachine(),
		lookUpGroup: user.LookupGroup,
		atStart:     cfg.AtStart,
		level:       zap.NewAtomicLevelAt(cfg.LogLevel),
	}
	d.log = logqueue.Wrap(newLogger(cfg.LogFormat, d.level))
	defer func() { _ = d.log.Sync() }()
	return d.run(ctx, cfg, hangUps)
}

// run opens the state file, makes the node and serves until the context ends.
func (d *daemon) run(ctx context.Context, cfg config.Config, hangUps <-chan os.Signal) error {
	lastCrash, err := lockRunDir(d.runDir)
	if err != nil {
		return err
	}
	damage := stateDamage(lastCrash, cfg.StateDir)
	d.store = store.OpenWith(store.Options{
		Dir:          cfg.StateDir,
		Keep:         retention(cfg),
		Log:          d.log,
		SpoolDir:     d.spoolDir,
		WatchEvery:   watchStateEvery,
		Damage:       damage,
		CheckRecords: lastCrash != "",
	})
	defer d.store.Close()
	d.publishVariables(cfg)
	d.node, err = d.newNode(cfg, lastCrash)
	if err != nil {
		return err
	}
	d.profiler.Attach(d.node)
	return d.serve(ctx, hangUps)
}

// newNode makes the node, and the archiver and the profiler that it calls.
func (d *daemon) newNode(cfg config.Config, lastCrash string) (*node.Node, error) {
	processes, processesErr := slurm.OpenProcesses("/proc")
	bootID, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	readHost, hostErr := host.Reader("/proc")
	if err := errors.Join(processesErr, bootErr, hostErr); err != nil {
		return nil, err
	}
	archiveStatus := func() *api.Archive { return nil }
	if cfg.ArchiveDir != "" {
		d.archiver = archive.New(archiveSettings(cfg), d.store, d.log)
		archiveStatus = d.archiver.Status
	}
	d.profiler = profiler.New(d.traceDir, processes, cfg.Trace, d.log)
	d.tariffs = newTariffKeeper(cfg.Tariff(), d.log)
	options := node.Options{
		Tariff:         d.tariffs.tariff,
		PrepareTrace:   d.profiler.PrepareStep,
		Archive:        archiveStatus,
		Machine:        d.machine,
		Settings:       nodeSettings(cfg),
		Backends:       vendors.Backends(cfg.Vendors, lastCrash),
		HostBackends:   sources.Backends(cfg.Sources, d.sysRoot, d.devRoot),
		NodeMeter:      cfg.Sources.ChosenMeter(),
		HostLatestPath: filepath.Join(d.runDir, hostLatestFile),
		RunDir:         d.runDir,
		StateDir:       cfg.StateDir,
		CPUTimes:       cputime.New("/proc", d.sysRoot+"/fs/cgroup"),
		Hardware:       slurm.ReadMachine("/proc", d.sysRoot),
		Store:          d.store,
		Processes:      processes,
		Host:           readHost,
		SlurmConf:      os.Getenv("SLURM_CONF"),
		SlurmdStamp:    d.slurmdStamp,
		BootID:         strings.TrimSpace(string(bootID)),
		Now:            wire.Now,
		Log:            d.log,
	}
	return node.New(options), nil
}

// serve runs the node and its sockets until the context ends, and reloads the configuration at each hang-up.
func (d *daemon) serve(ctx context.Context, hangUps <-chan os.Signal) error {
	plugins, pluginsErr := server.Listen(d.pluginSocket, 0o600)
	status, statusErr := server.Listen(d.statusSocket, 0o666)
	if err := errors.Join(pluginsErr, statusErr); err != nil {
		return err
	}
	gpus := d.node.Status(api.Root).GPUs
	d.log.Info("ready", zap.String("version", api.Version), zap.Int("gpus", len(gpus)))

	d.adminGID.Store(noAdminGroup)

	// The node stops after the plugins' last answers, so that its saved state includes them.
	ctx, fail := context.WithCancel(ctx)
	defer fail()
	sampling, stopSampling := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { d.node.Run(sampling) })
	running.Go(func() { d.profiler.Run(sampling) })
	running.Go(func() {
		defer stopSampling()
		server.ServePlugins(ctx, plugins, d.node, d.log)
	})
	running.Go(func() {
		defer fail()
		statusErr = server.ServeStatus(ctx, status, d.node, d.profiler, d.adminGroup, d.log)
	})
	d.startExtras(ctx)
	go d.tariffs.run(ctx, watchFactorsEvery)
	go notifySystemd(ctx, d.node.Silence)

	for ctx.Err() == nil {
		select {
		case <-hangUps:
			d.reload()
		case <-ctx.Done():
		}
	}
	running.Wait()
	d.log.Info("stopped")
	if statusErr != nil {
		return fmt.Errorf("serving %s: %w", d.statusSocket, statusErr)
	}
	return nil
}

// adminGroup returns the ID of the group whose members see every job, or noAdminGroup.
func (d *daemon) adminGroup() int { return int(d.adminGID.Load()) }

// reload applies the settings that can change without a restart. A bad file changes nothing.
func (d *daemon) reload() {
	cfg, err := config.Load(d.configPath)
	if err != nil {
		d.log.Error("keeping the old configuration", zap.Error(err))
		return
	}
	d.log.Info("reloaded the configuration")
	if cfg.AtStart != d.atStart {
		const needRestart = "sampling.workers, state.dir, log.format, energy.host, energy.meter, " +
			"[sidecar], [access], [archive], [metrics], [ipmi], [redfish], [nvidia], [amd] and [intel]"
		d.log.Warn(needRestart + " change only with a restart")
	}
	d.level.SetLevel(cfg.LogLevel)
	d.publishVariables(cfg)
	d.node.Configure(nodeSettings(cfg))
	d.tariffs.configure(cfg.Tariff())
	d.profiler.Configure(cfg.Trace)
	d.store.Configure(retention(cfg))
}
