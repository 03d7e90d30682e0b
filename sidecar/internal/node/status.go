package node

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/ledger"
	"github.com/stepwatt/stepwatt/sidecar/internal/meter"
	"github.com/stepwatt/stepwatt/sidecar/internal/sampler"
)

// visible says whose details a user may see: root everyone's, and others their own.
func visible(job ledger.JobInfo, uid uint32) bool {
	return uid == 0 || (job.UID != nil && *job.UID == uid)
}

// Status describes the node as this user may see it.
func (n *Node) Status(uid uint32) api.Status {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.sweep(sweepEvery)
	n.cut(n.sensorIDs())
	now := n.Now()

	status := api.Status{
		Version: api.Version, UptimeSeconds: (now - n.started).Seconds(), Store: n.Store.Status(),
		GPUs: []api.GPU{}, Steps: []api.Usage{}, Faults: []string{},
	}
	libraries, paused := n.sampler.Libraries()
	for _, library := range libraries {
		status.Libraries = append(status.Libraries, api.Library{Vendor: library.Vendor, GPUs: library.Sensors, Problem: library.Problem})
		if library.Lost {
			status.Faults = append(status.Faults, strings.ReplaceAll(library.Problem, "\n", "; "))
		}
	}
	status.Paused = paused
	for _, report := range n.sampler.Reports() {
		status.GPUs = append(status.GPUs, n.describeGPU(report))
		if report.Health == sampler.Lost {
			status.Faults = append(status.Faults, fmt.Sprintf("%s is lost or needs a reset", partName(report, 0)))
		}
	}
	status.Faults = append(status.Faults, n.governor.Clogged()...)
	for _, step := range n.ledger.Steps() {
		if !visible(step.Job().JobInfo, uid) {
			status.OtherSteps++
			continue
		}
		usage := describe(n.ledger.Running(step, now))
		if milliwatts := n.powerReply(step).Milliwatts; milliwatts != nil {
			usage.Watts = new(float64(*milliwatts) / 1000)
		}
		usage.End = time.Time{}
		status.Steps = append(status.Steps, usage)
	}
	return status
}

func (n *Node) describeGPU(report sampler.Report) api.GPU {
	g := api.GPU{
		ID: report.ID, Vendor: report.Vendor, Name: report.Name, PCI: report.PCI, Scope: string(report.Scope),
		Method: string(report.Method), Health: string(report.Health), Warning: report.Warning,
	}
	for _, part := range report.Parts {
		g.Files = append(g.Files, part.File)
	}
	g.Files = slices.Compact(g.Files)
	if power, known := n.power(report); known {
		g.Watts = new(power.Watts())
	}
	if account := n.ledger.Accounts[report.ID]; account != nil {
		g.Joules, g.JobJoules, g.UnallocatedJoules = account.Total.Joules(), account.Jobs.Joules(), account.Unallocated.Joules()
	}
	return g
}

// Records lists the stored records of a job that this user may see.
func (n *Node) Records(uid, job uint32) ([]api.Usage, error) {
	records, err := n.Store.Records(job)
	usages := []api.Usage{}
	for _, record := range records {
		if visible(record.JobInfo, uid) {
			usages = append(usages, describe(record))
		}
	}
	return usages, err
}

func describe(r ledger.Record) api.Usage {
	usage := api.Usage{
		Node: r.Node, Job: r.ID, Restarts: r.Restarts, UID: r.UID, Partition: r.Partition, Account: r.Account,
		Start: r.Start, End: r.End, Sensors: []api.SensorUsage{},
		UnmeteredGPUs: r.Unmetered, Partial: r.Partial, Interrupted: r.Interrupted,
	}
	if r.Step != nil {
		usage.Step = r.Step.String()
	}
	if r.Gate != nil {
		usage.Gate = new(describeGate(*r.Gate))
	}
	var total ledger.Figure
	measured := len(r.Sensors) == 0 && r.Unmetered == 0 // no GPUs use no joules
	for _, use := range r.Sensors {
		s := api.SensorUsage{ID: use.Sensor, Indexes: []int{}, Method: method(use.Figure), Doubtful: use.Doubtful, GapSeconds: use.Gap.Seconds()}
		for _, part := range use.Parts {
			s.Indexes, s.Scope = append(s.Indexes, part.Index), string(part.Scope)
		}
		if s.Method != string(meter.Unmeasured) {
			s.Joules, measured = new(use.Energy.Joules()), true
		}
		total.Energy += use.Energy
		usage.Sensors = append(usage.Sensors, s)
	}
	if measured {
		usage.Joules = new(total.Energy.Joules())
	}
	return usage
}

// method names the least exact thing that went into a figure.
func method(f ledger.Figure) string {
	switch {
	case f.Energy == 0 && f.Gap > 0:
		return string(meter.Unmeasured)
	case f.Estimated:
		return "estimated share"
	case f.Integrated:
		return string(meter.IntegratedPower)
	default:
		return string(meter.Counter)
	}
}
