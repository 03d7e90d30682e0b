package daemon

import (
	"context"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"go.uber.org/zap"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/daemon/config"
	"github.com/stepwatt/stepwatt/sidecar/internal/daemon/overhead"
	"github.com/stepwatt/stepwatt/sidecar/internal/daemon/server"
)

const retryEvery = 10 * time.Second

// startExtras starts what accounting can do without. None of it can stop the sidecar, or delay its exit.
func (d *daemon) startExtras(ctx context.Context) {
	if d.archiver != nil {
		d.archiver.Publish(ctx, d.node, d.atStart.StateDir)
		go d.archiver.Run(ctx, func() []api.GPU { return d.node.Status(api.Nobody).GPUs })
	}
	if d.atStart.CPUs != "" {
		go overhead.Pin(ctx, d.atStart.CPUs, d.log)
	}
	if d.atStart.AdminGroup != "" {
		go d.keepTrying(ctx, "looking up access.group", d.lookUpAdminGroup)
	}
	if d.atStart.MetricsAddress != "" {
		go d.keepTrying(ctx, "serving metrics.listen", func() error { return d.serveMetrics(ctx) })
	}
}

func (d *daemon) lookUpAdminGroup() error {
	group, err := d.lookUpGroup(d.atStart.AdminGroup)
	if err != nil {
		return err
	}
	gid, err := strconv.ParseInt(group.Gid, 10, 64)
	if err != nil {
		return err
	}
	d.adminGID.Store(gid)
	return nil
}

func (d *daemon) serveMetrics(ctx context.Context) error {
	listener, err := net.Listen("tcp", d.atStart.MetricsAddress)
	if err != nil {
		return err
	}
	return server.ServeMetrics(ctx, listener, d.node, metricsViewer(d.atStart), d.log)
}

// metricsViewer stands for anyone who reaches the metrics port. It sees no job unless the site shows them all.
func metricsViewer(settings config.AtStart) api.Viewer {
	return api.Viewer{UID: api.Nobody.UID, Admin: settings.MetricsShowJobs}
}

// keepTrying tries until it works or the context ends, and logs only the first failure. At boot, the network or the
// directory service may not be up yet.
func (d *daemon) keepTrying(ctx context.Context, what string, try func() error) {
	for attempt := 1; ; attempt++ {
		err := try()
		if err == nil {
			return
		}
		if attempt == 1 {
			d.log.Error(what+"; will keep trying", zap.Error(err))
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(retryEvery):
		}
	}
}

// publishVariables tells the plugin which of a step's variables to send.
func (d *daemon) publishVariables(cfg config.Config) {
	draft := d.variablesFile + ".new"
	err := os.WriteFile(draft, []byte(strings.Join(cfg.Variables, "\n")), 0o600)
	if err == nil {
		err = os.Rename(draft, d.variablesFile)
	}
	if err != nil {
		d.log.Warn("records may lack their variables", zap.Error(err))
	}
}

// notifySystemd tells systemd that the sidecar is ready, and then feeds its watchdog for as long as the node ticks.
// silence returns the time since the node's last tick.
func notifySystemd(ctx context.Context, silence func() time.Duration) {
	_, _ = systemd.SdNotify(false, systemd.SdNotifyReady) // does nothing without systemd
	limit, _ := systemd.SdWatchdogEnabled(false)
	ticks := time.Tick(limit / 3) // never ticks without a watchdog
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			if silence() < limit {
				_, _ = systemd.SdNotify(false, systemd.SdNotifyWatchdog)
			}
		}
	}
}
