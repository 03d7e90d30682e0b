package view

import (
	"fmt"
	"iter"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/measure/sampler"
	"github.com/stepwatt/stepwatt/sidecar/internal/node/admission"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/ledger"
)

// Status describes the libraries and GPUs, and counts the steps that this viewer may not see. The steps and
// jobs that it may see come apart, for AddRunning, so that the caller can let others in while it copies them.
func (v *View) Status(viewer api.Viewer) (api.Status, iter.Seq[Running]) {
	unbooked := v.accountant.UnbookedWithPortions()
	accounts := v.accountant.Accounts(unbooked)
	status := api.Status{
		Version:       api.Version,
		UptimeSeconds: v.accountant.Uptime().Seconds(),
		GPUs:          []api.GPU{},
		Basis:         v.accountant.EnergySettings().Basis,
		Host:          v.host(),
		Jobs:          []api.Usage{},
		Steps:         []api.Usage{},
		Faults:        []string{},
	}
	v.addLibraries(&status)
	reports := v.sensors.Reports()
	v.addGPUs(&status, reports, accounts)
	status.Faults = append(status.Faults, v.admission.Governor().BlockedGPUs()...)

	var visible []*ledger.Job
	for _, job := range v.ledger.Jobs {
		if viewer.Sees(job.UID) {
			visible = append(visible, job)
		} else {
			status.OtherSteps += len(job.Steps)
		}
	}
	return status, v.copyRunning(visible, nil, reports, unbooked, false)
}

// AddRunning lists running steps and jobs in a status. It reads nothing of the node's.
func AddRunning(status *api.Status, all []Running) {
	for _, running := range all {
		if running.Record.Step == nil {
			status.Jobs = append(status.Jobs, running.Brief())
		} else {
			status.Steps = append(status.Steps, running.Brief())
		}
	}
}

func (v *View) addLibraries(status *api.Status) {
	libraries, paused := v.sensors.Libraries()
	for _, library := range libraries {
		if library.Lost {
			status.Faults = append(status.Faults, strings.ReplaceAll(library.Problem, "\n", "; "))
		}
	}
	status.Libraries = Libraries(libraries)
	status.Paused = paused
}

func (v *View) addGPUs(status *api.Status, reports []sampler.Report, accounts map[string]ledger.Account) {
	demand := v.accountant.Demand()
	for _, report := range reports {
		if report.Replaced {
			continue
		}
		g := GPU(report)
		g.Allocated = demand[report.ID] != sampler.Idle
		if report.Power > 0 {
			g.Watts = new(report.Power.Watts())
		}
		account := accounts[report.ID]
		g.Joules = account.Total.Joules()
		g.JobJoules = account.Jobs.Joules()
		g.UnallocatedJoules = account.Unallocated.Joules()
		g.CarriedJoules = account.Carried.Joules()
		status.GPUs = append(status.GPUs, g)

		if report.Health == sampler.Lost {
			fault := fmt.Sprintf("%s is lost or needs a reset", admission.PartName(report, 0))
			status.Faults = append(status.Faults, fault)
		}
	}
}
