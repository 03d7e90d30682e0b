package accounting

import (
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// longestRecovery is how long a sensor that has not answered since a restart is waited for.
const longestRecovery = 10 * time.Second

// BookedOfGPUs adds up the GPUs' accounts. It leaves out what only checkpoints told of, which a lost ledger had.
func (a *Accountant) BookedOfGPUs() api.Booked {
	booked := api.Booked{Sensors: len(WithoutReplaced(a.meters.Reports())), Measured: a.ledger.Measured}
	for _, account := range a.ledger.Accounts {
		booked.Total += account.Total - account.Carried
		booked.Jobs += account.Jobs - account.Carried
	}
	return booked
}

// BookedOfHost is the same for the host, whose sensors are the parts that now have a source.
func (a *Accountant) BookedOfHost() api.Booked {
	host := a.ledger.Host
	if host == nil {
		return api.Booked{}
	}
	booked := api.Booked{Measured: host.Measured}
	for _, account := range host.Accounts {
		booked.Total += account.Total - account.Carried
		booked.Jobs += account.Jobs - account.Unread - account.Carried
	}
	beat := a.host.beat
	for _, source := range []string{beat.CPU.Source, beat.DRAM.Source, beat.Node.Source} {
		if source != "" {
			booked.Sensors++
		}
	}
	booked.Sensors = max(1, booked.Sensors) // a host that has lost all its sources has a gap
	return booked
}

// HasRecovered reports whether the time since the store's last write has been booked, as far as counters can tell.
func (a *Accountant) HasRecovered() bool {
	if a.Uptime() >= longestRecovery {
		return true
	}
	if a.HasDeferredEnergy() || len(a.queued) > 0 || (a.ledger.Host != nil && !a.MetersHost()) {
		return false
	}
	waiting := len(a.storedPositions)
	for _, report := range a.meters.Reports() {
		_, wasStored := a.storedPositions[report.ID]
		if wasStored && report.Position.At >= a.started {
			waiting--
		}
	}
	return waiting == 0
}
