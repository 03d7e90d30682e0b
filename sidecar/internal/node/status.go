package node

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/ledger"
	"github.com/stepwatt/stepwatt/sidecar/internal/sampler"
)

// Status describes the node as this viewer may see it.
func (n *Node) Status(viewer api.Viewer) api.Status {
	n.freshen()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.sweep(sweepEvery)
	n.cut(n.sensorIDs())
	now := n.Now()

	status := api.Status{
		Version: api.Version, UptimeSeconds: (now - n.started).Seconds(), Store: n.Store.Status(), Archive: n.Archive(),
		GPUs: []api.GPU{}, Jobs: []api.Usage{}, Steps: []api.Usage{}, Faults: []string{},
	}
	libraries, paused := n.sampler.Libraries()
	for _, library := range libraries {
		if library.Lost {
			status.Faults = append(status.Faults, strings.ReplaceAll(library.Problem, "\n", "; "))
		}
	}
	status.Libraries, status.Paused = libraries, paused
	reports, demand := n.sampler.Reports(), n.demand()
	for _, report := range reports {
		if report.Swapped {
			continue
		}
		status.GPUs = append(status.GPUs, n.describeGPU(report, demand[report.ID] != sampler.Idle))
		if report.Health == sampler.Lost {
			status.Faults = append(status.Faults, fmt.Sprintf("%s is lost or needs a reset", partName(report, 0)))
		}
	}
	status.Faults = append(status.Faults, n.governor.Clogged()...)

	for _, job := range slices.Clone(n.ledger.Jobs) {
		if !viewer.Sees(job.UID) || len(job.Steps) == 0 {
			status.OtherSteps += len(job.Steps)
			continue
		}
		status.Jobs = append(status.Jobs, n.running(n.ledger.RunningJob(job, now).Brief(), &job.Holder, reports))
		for _, step := range slices.Clone(job.Steps) {
			if n.ledger.Find(step.Stepd) == step {
				status.Steps = append(status.Steps, n.running(n.ledger.Running(step, now).Brief(), step.Billed(), reports))
			}
			if len(status.Steps)%16 == 0 {
				n.breathe()
			}
		}
	}
	return status
}

func (n *Node) running(usage api.Usage, holder *ledger.Holder, reports []sampler.Report) api.Usage {
	if milliwatts := n.powerReply(holder, reports).Milliwatts; milliwatts != nil {
		usage.Watts = new(float64(*milliwatts) / 1000)
	}
	usage.End = time.Time{}
	return usage
}

func (n *Node) describeGPU(report sampler.Report, allocated bool) api.GPU {
	g := report.Described()
	g.Allocated = allocated
	if power, known := n.power(report); known {
		g.Watts = new(power.Watts())
	}
	if account := n.ledger.Accounts[report.ID]; account != nil {
		g.Joules, g.JobJoules, g.UnallocatedJoules = account.Total.Joules(), account.Jobs.Joules(), account.Unallocated.Joules()
		g.CarriedJoules = account.Carried.Joules()
	}
	return g
}

// Records hands over those of a job that this viewer may see. With live, that is not only the stored ones,
// and one that is just being stored may come twice.
func (n *Node) Records(viewer api.Viewer, name api.JobName, live bool, take func(api.Usage)) error {
	var fresh []api.Usage
	var unstored []ledger.Record
	if live {
		fresh, unstored = n.liveRecords(viewer, name)
	}
	offer := func(record ledger.Record) {
		if viewer.Sees(record.UID) {
			take(record.Usage())
		}
	}
	// If there is anything to show, the status tells of the store's trouble.
	if err := n.Store.Records(name, offer); err != nil && len(fresh)+len(unstored) == 0 {
		return err
	}
	for _, record := range unstored {
		offer(record)
	}
	for _, usage := range fresh {
		take(usage)
	}
	return nil
}

func (n *Node) liveRecords(viewer api.Viewer, name api.JobName) (running []api.Usage, unstored []ledger.Record) {
	n.freshen()
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, job := range n.ledger.Jobs {
		if !viewer.Sees(job.UID) || !(ledger.Record{JobInfo: job.JobInfo, Snapshot: job.Snapshot}).Is(name) {
			continue
		}
		n.cut(job.Sensors())
		var reports []sampler.Report
		for _, step := range job.Steps {
			reports = n.witness(step)
			running = append(running, n.running(n.ledger.Running(step, n.Now()).Usage(), step.Billed(), reports))
		}
		running = append(running, n.running(n.ledger.RunningJob(job, n.Now()).Usage(), &job.Holder, reports))
	}
	for _, record := range n.saving.records {
		if record.Is(name) {
			unstored = append(unstored, record)
		}
	}
	return running, append(n.Store.Waiting(name), unstored...)
}
