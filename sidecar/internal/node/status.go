package node

import (
	"iter"

	"github.com/stepwatt/stepwatt/cgo/claim"
	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/node/view"
)

// copyBatch is how many records are copied before plugins are let in.
const copyBatch = 16

// Status describes the node as this viewer may see it.
func (n *Node) Status(viewer api.Viewer) api.Status {
	storeStatus := n.Store.Status()
	archive := n.Archive()
	confProblem := n.ConfProblem()

	status, running := n.copyStatus(viewer)
	status.Store = storeStatus
	status.Archive = archive
	status.Power = n.limitsInStatus()
	status.SlurmConfProblem = confProblem
	view.AddRunning(&status, running)
	return status
}

// copyStatus does the part of Status that needs the lock.
func (n *Node) copyStatus(viewer api.Viewer) (api.Status, []view.Running) {
	n.lockAndCloseDeadSteps(checkStepsEvery)
	defer n.mu.Unlock()
	status, running := n.view.Status(viewer)
	copies := n.collectRelocking(running)
	return status, copies
}

// collectRelocking lets go of the lock after each batch of records.
func (n *Node) collectRelocking(records iter.Seq[view.Running]) (copies []view.Running) {
	for record := range records {
		copies = append(copies, record)
		if len(copies)%copyBatch == 0 {
			n.yieldLock()
		}
	}
	return copies
}

// Governor describes the governor as this viewer may see it. The channel is closed at its next change.
func (n *Node) Governor(viewer api.Viewer) (state api.Governor, changed <-chan struct{}) {
	n.refreshForViewer()
	return n.LastGovernor(viewer)
}

// LastGovernor is the same by the last measurements. It causes no reads, so it suits a regular scrape.
func (n *Node) LastGovernor(viewer api.Viewer) (state api.Governor, changed <-chan struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.view.Governor(viewer)
}

// Try says what a new job's step with this claim would be told on each GPU, and reserves nothing.
func (n *Node) Try(uid uint32, text string) ([]api.Trial, error) {
	claimed, err := claim.Parse(text)
	if err != nil {
		return nil, err
	}
	n.refreshForViewer()
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.view.Try(uid, claimed)
}
