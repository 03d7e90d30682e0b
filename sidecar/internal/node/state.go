package node

import (
	"slices"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/records/store"
)

const (
	// saveEvery is how much of a running step a crash can lose on a sensor with no counter.
	saveEvery = 10 * time.Second
	// saveAtRest is for when every sensor in use has a steady counter, so that only a crash of the node loses anything.
	saveAtRest = 30 * time.Second
	// saveSpacing gathers a burst of short steps into one write.
	saveSpacing = 250 * time.Millisecond
	// spacingPerStep is some twenty times what a running step takes to encode, with the lock held.
	spacingPerStep = time.Millisecond
)

// restore closes the stored steps that have ended since the last sidecar did, and takes up the rest.
func (n *Node) restore(state store.State) {
	n.mu.Lock()
	n.accounting.EndStoredWaits(state.Positions)
	state.Ledger.EndStoredCaps()
	if state.BootID != n.BootID {
		for _, step := range state.Ledger.Steps() {
			n.closeInterruptedLocked(step, 0)
		}
		n.accounting.ForgetBoot()
	}
	n.setBootTimeLocked()
	stored := slices.Clone(state.Ledger.Jobs)
	n.mu.Unlock()

	n.lockAndCloseDeadSteps(0)
	defer n.mu.Unlock()
	n.accounting.NoteRestored(stored)
	for _, step := range state.Ledger.Steps() {
		effects := n.admission.Readmit(step)
		n.carryOutLocked(effects)
	}
}

func (n *Node) setBootTimeLocked() { n.accounting.Ledger().Booted = time.Now().Add(-n.Now()).UTC() }

// saveIfDueLocked never writes for an idle node.
func (n *Node) saveIfDueLocked(atRest bool) {
	if n.accounting.HasDeferredEnergy() {
		return
	}
	extraSpacing := time.Duration(n.accounting.CountRegistrations()) * spacingPerStep
	elapsed := n.Now() - n.savedAt - extraSpacing
	period := saveEvery
	if atRest {
		period = saveAtRest
	}
	dueForChange := n.accounting.Changed() && elapsed >= saveSpacing
	dueForJobs := len(n.accounting.Ledger().Jobs) > 0 && elapsed >= period
	if dueForChange || dueForJobs {
		n.saveLocked()
	}
}

// saveLocked encodes the state and hands it to the store, which writes it in a goroutine of its own.
func (n *Node) saveLocked() {
	n.setBootTimeLocked() // follows the wall clock as it is corrected
	state := store.State{
		BootID:        n.BootID,
		Ledger:        n.accounting.Ledger(),
		Positions:     n.accounting.Positions(),
		History:       n.admission.History(),
		HostPositions: n.accounting.HostPositions(),
	}
	n.Store.Put(state, n.accounting.Unsaved())
	n.accounting.NoteSaved()
	n.savedAt = n.Now()
}

// stop books and saves for the last time.
func (n *Node) stop() {
	n.sampler.ReadIfStale(sensorIDs(n.sampler))
	n.lockAndCloseDeadSteps(checkStepsEvery)
	defer n.mu.Unlock()
	n.accounting.Stop(sensorIDs(n.sampler))
	n.flushPhasesLocked()
	n.saveLocked()
}
