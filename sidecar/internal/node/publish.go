package node

import (
	"os"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// Name is the node's in Slurm. It has no Node until slurmd has started, or if only a step can tell.
func (n *Node) Name() api.NodeName {
	hostname, _ := os.Hostname() // without it, a step will tell
	cluster, node := n.confs.Names(hostname)
	return api.NodeName{Cluster: cluster, Node: node}
}

// RunningRecords gives the whole record of every running step and job.
func (n *Node) RunningRecords() (records []api.Usage) {
	n.lockAndCloseDeadSteps(checkStepsEvery)
	running := n.collectRelocking(n.view.AllRunningRecords())
	n.mu.Unlock()
	for _, r := range running {
		records = append(records, r.Usage())
	}
	return records
}

// CountSteps counts those that run, and says whether all that have ended have been handed to the store.
func (n *Node) CountSteps() (running int, handedOver bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, job := range n.accounting.Ledger().Jobs {
		running += len(job.Steps)
	}
	return running, len(n.accounting.Unsaved()) == 0
}

// Mark gives the accounts as they stand. It is not ready while they may yet recover the time before a restart.
func (n *Node) Mark() (mark api.Mark, ready bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	mark.Time = time.Now().UTC()
	mark.GPUs = n.accounting.BookedOfGPUs()
	mark.Host = n.accounting.BookedOfHost()
	return mark, n.accounting.HasRecovered()
}
