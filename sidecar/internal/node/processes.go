package node

import (
	"slices"
	"sync"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu"
	"github.com/stepwatt/stepwatt/sidecar/internal/node/accounting"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

// identifyEvery is how often /proc is asked whether the processes on the GPUs are still there.
const identifyEvery = 2 * time.Second

// refreshProcessList makes a new list if the last is old, or a GPU has a process that is not in it.
func (n *Node) refreshProcessList() {
	listed := n.sampler.ListedProcesses()
	n.mu.Lock()
	last := n.accounting.Processes()
	n.mu.Unlock()
	isNew := func(process gpu.ProcessMemory) bool {
		_, known := last.Identities[process.PID]
		return !known
	}
	if n.Now()-last.At < identifyEvery && !slices.ContainsFunc(listed, isNew) {
		return
	}
	list := n.listProcesses()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.accounting.SetProcesses(list)
}

// listProcesses asks /proc about the processes that the GPUs last listed, and about the foreign ones that jobs
// remember. It calls on no GPU. The given slurmstepds are those of steps that have yet to register.
func (n *Node) listProcesses(unregistered ...slurm.Stepd) accounting.ProcessList {
	n.mu.Lock()
	stepds := append(n.accounting.Stepds(), unregistered...)
	pids := n.accounting.Ledger().ForeignProcesses()
	n.mu.Unlock()
	list := accounting.ProcessList{At: n.Now(), BySensor: map[string][]gpu.ProcessMemory{}}
	for _, report := range n.sampler.Reports() {
		list.BySensor[report.ID] = report.ProcessMemory
		pids = append(pids, pidsOf(report.ProcessMemory)...)
	}
	slices.Sort(pids)
	pids = slices.Compact(pids)
	list.Identities = n.identify(pids, stepds)
	return list
}

// identify asks /proc whose these processes are. It leaves out any whose files there block.
func (n *Node) identify(pids []int, stepds []slurm.Stepd) map[int]accounting.Identity {
	owners := sync.OnceValue(func() func(int) (slurm.Stepd, bool) { return n.Processes.Owners(stepds) })
	return readEach(&n.blockedReads, pids, func(pid int) accounting.Identity {
		var id accounting.Identity
		id.UID, id.Name = n.Processes.Identity(pid)
		ownerOf := owners()
		id.Stepd, id.InStep = ownerOf(pid)
		return id
	})
}

func pidsOf(processes []gpu.ProcessMemory) (pids []int) {
	for _, process := range processes {
		pids = append(pids, process.PID)
	}
	return pids
}
