package node

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/governor"
	"github.com/stepwatt/stepwatt/sidecar/internal/gpu"
	"github.com/stepwatt/stepwatt/sidecar/internal/ledger"
	"github.com/stepwatt/stepwatt/sidecar/internal/sampler"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
	"github.com/stepwatt/stepwatt/sidecar/internal/units"
)

const (
	surveyEvery   = 500 * time.Millisecond
	restingSurvey = 30 * time.Second // while nothing depends on it, since each decision has its own
	residentEvery = 2 * time.Second  // it reads all of /proc, so only while a step has claimed host memory
	longestComm   = 15               // the kernel cuts a command's name to this
)

// survey is what is read for the governor outside the node's lock.
type survey struct {
	host     governor.Host
	resident map[slurm.Stepd]int64 // nil to keep the last
}

// surveyFor looks at the GPUs of a step that is about to be decided on.
func (n *Node) surveyFor(stepd slurm.Stepd, r *registration, sensors []string) *survey {
	n.mu.Lock()
	step, stepds := n.ledger.Find(stepd), n.stepds()
	wanted := (step == nil || step.Passage == nil) && n.Gate.modeOf(r.jobInfo().Partition) != Off
	n.mu.Unlock()
	if !wanted {
		return nil
	}
	n.sampler.Inspect(sensors)
	seen := &survey{host: n.Host()}
	if c, _ := r.claim(); c.HostMemory() {
		seen.resident = n.Processes.Resident(stepds)
	}
	return seen
}

// attentive reports whether anything depends on the governor's view between decisions.
func (n *Node) attentive() bool {
	return n.Gate.active() && (len(n.waiters) > 0 || n.governor.Attentive() || n.Now() < n.askedAt+restingSurvey)
}

// watch keeps the governor's view current, and answers the waiters. With forWaiters, it does so at once
// if there are any, and otherwise not at all.
func (n *Node) watch(forWaiters bool) {
	n.mu.Lock()
	now, age := n.Now(), n.Now()-n.surveyedAt
	routine := n.Gate.active() && (age >= restingSurvey || (age >= surveyEvery-n.Sampler.Interval/2 && n.attentive()))
	if len(n.waiters) == 0 && (forWaiters || !routine) {
		n.mu.Unlock()
		return
	}
	stepds := n.stepds()
	var sensors []string
	for step := range n.waiters {
		sensors = append(sensors, step.Sensors()...)
	}
	claimed := slices.ContainsFunc(n.ledger.Steps(), func(s *ledger.Step) bool {
		return s.Passage != nil && s.Passage.Request.Claim.HostMemory()
	})
	countResident := claimed && !forWaiters && now-n.residentAt >= residentEvery
	n.mu.Unlock()

	n.sampler.Inspect(sensors)
	seen := &survey{host: n.Host()}
	if countResident {
		seen.resident = n.Processes.Resident(stepds)
	} else if !claimed {
		seen.resident = map[slurm.Stepd]int64{}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.observe(seen)
	n.advance()
}

// asked brings a resting view up to date for someone who looks, and keeps it so for a while.
func (n *Node) asked() {
	n.mu.Lock()
	resting := n.Gate.active() && !n.attentive()
	if n.askedAt = n.Now(); resting {
		n.rouse()
	}
	n.mu.Unlock()
	if resting {
		n.sampler.ReadMemory(n.sensorIDs())
		n.watch(false)
	}
}

func jobKey(job ledger.JobInfo) string {
	return fmt.Sprintf("%s/%d/%d", job.Node, job.ID, job.Restarts)
}

func partKey(sensor string, part int) string { return fmt.Sprintf("%s/%d", sensor, part) }

func partName(report sampler.Report, part int) string {
	if p := report.Parts[part]; p.Instance {
		return fmt.Sprintf("%s (%s, MIG instance %d)", report.ID, p.File, part)
	}
	return fmt.Sprintf("%s (%s)", report.ID, report.Parts[part].File)
}

// observe shows the governor the node as it is now.
func (n *Node) observe(seen *survey) {
	if n.surveyedAt = n.Now(); seen.resident != nil {
		n.resident, n.residentAt = seen.resident, n.Now()
	}
	snapshot := governor.Snapshot{Host: seen.host, GPUs: map[string]*governor.GPU{}, JobMemory: map[string]int64{}}
	for stepd, bytes := range n.resident {
		if step := n.ledger.Find(stepd); step != nil {
			snapshot.JobMemory[jobKey(step.Job().JobInfo)] += bytes
		}
	}
	owner := n.Processes.Owners(n.stepds())
	for _, report := range withoutReplaced(n.sampler.Reports()) {
		parts := n.describeParts(report)
		for _, tenant := range report.Tenants {
			if tenant.Part < len(parts) { // MIG may have changed since the list was made
				parts[tenant.Part].Processes = append(parts[tenant.Part].Processes, n.describeTenant(tenant, owner))
			}
		}
		for i, part := range parts {
			snapshot.GPUs[partKey(report.ID, i)] = part
		}
	}
	n.snapshot = snapshot
	n.governor.Observe(snapshot, n.Now())
}

func (n *Node) describeParts(report sampler.Report) []*governor.GPU {
	power, metered := n.power(report)
	var whole int64
	for _, part := range report.Parts {
		whole += int64(part.Size)
	}
	parts := make([]*governor.GPU, len(report.Parts))
	for i, part := range report.Parts {
		parts[i] = &governor.GPU{
			Name: partName(report, i), Lost: report.Health == sampler.Lost, SharesHostMemory: report.SharesHostMemory,
			Limit: units.Scale(report.Limit, int64(part.Size), whole), Metered: metered, Holders: map[string]units.Power{},
		}
		if report.Memory != nil {
			parts[i].Memory, parts[i].Used = report.Memory[i].Total, report.Memory[i].Used
		}
	}
	for job, portion := range n.ledger.JobPortions(report.ID) {
		tab, share := job.Tabs[report.ID], units.Scale(power, portion, ledger.Whole)
		for _, held := range tab.Parts {
			if held.Part < len(parts) { // MIG may have changed under the job
				parts[held.Part].Holders[jobKey(job.JobInfo)] = units.Scale(share, int64(held.Size), tab.Size())
			}
		}
	}
	return parts
}

func (n *Node) describeTenant(tenant gpu.Tenant, owner func(int) (slurm.Stepd, bool)) governor.Process {
	uid, name := n.Processes.Identity(tenant.PID)
	process := governor.Process{PID: tenant.PID, Memory: tenant.Bytes, UID: uid}
	process.System = slices.ContainsFunc(n.Gate.SystemProcesses, func(known string) bool {
		return known == name || (len(name) == longestComm && strings.HasPrefix(known, name))
	})
	if stepd, ok := owner(tenant.PID); ok {
		process.Job = jobKey(n.ledger.Find(stepd).Job().JobInfo)
	}
	return process
}
