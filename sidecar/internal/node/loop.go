package node

import (
	"context"
	"sync"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/measure/sampler"
	"github.com/stepwatt/stepwatt/sidecar/internal/node/accounting"
	"github.com/stepwatt/stepwatt/sidecar/internal/node/admission"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/ledger"
)

// yieldThreshold is the number of jobs and steps on one sensor above which a tick lets plugins in after it.
const yieldThreshold = 64

// Run samples until the context ends, and then saves the state.
func (n *Node) Run(ctx context.Context) {
	defer func() { _ = n.Log.Sync() }()
	defer n.sampler.Close()
	defer n.stopHostMeter()
	var limiting sync.WaitGroup
	limiting.Go(func() { n.limits.Run(ctx) })
	next := time.NewTimer(0)
	for {
		select {
		case <-next.C:
		case <-n.wake:
		case <-ctx.Done():
			limiting.Wait() // its last pass lifts the jobs' caps, which needs the sampler
			n.stop()
			return
		}
		wait := n.Tick()
		next.Reset(wait)
	}
}

// Silence is how long it has been since the last tick. It does not return if the node is stuck.
func (n *Node) Silence() time.Duration {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.Now() - n.tickedAt
}

// Tick takes one round of samples and books them. It returns the time until the next is due.
func (n *Node) Tick() time.Duration {
	n.mu.Lock()
	began := n.Now()
	demand := n.accounting.Demand()
	extra := sampler.ExtraReads{Memory: n.admission.NeedsMeasurements(), ProcessMemory: n.Gate.Active()}
	n.sleeping = true // so that news that comes during this tick brings the next one forward
	n.mu.Unlock()

	n.followSlurmd()
	n.sampler.Discover(false, 0)
	due, readingOften := n.sampler.Poll(demand, extra)
	n.refreshAdmission(false)
	n.refreshProcessList()

	n.lockAndCloseDeadSteps(checkStepsEvery)
	defer n.mu.Unlock()
	n.accounting.StopDeferringIfDue()
	updates := n.sampler.TakeUpdates()
	n.bookUpdatesRelocking(updates)
	n.recordReadingsRelocking(updates)
	n.reallocateRelocking()
	n.settlePhasesRelocking()
	n.saveIfDueLocked(!readingOften && !n.accounting.HostNeedsSaves())

	if n.accounting.Changed() || n.accounting.Deferring() || n.admission.HasWaiters() {
		due = min(due, began+n.Sampler.Interval)
	} else if extra.Memory {
		due = min(due, began+admission.ObserveEvery)
	}
	n.tickedAt = n.Now()
	if due-n.Now() <= n.Sampler.Interval {
		n.cancelWakeLocked()
	}
	return due - n.Now()
}

// bookUpdatesRelocking books the meters' final energy. It lets go of the lock to learn whose any listed
// processes are.
func (n *Node) bookUpdatesRelocking(updates []sampler.Update) {
	pids := n.accounting.QueueUpdates(updates)
	var identities map[int]accounting.Identity
	if len(pids) > 0 {
		stepds := n.accounting.Stepds()
		n.mu.Unlock()
		identities = n.identify(pids, stepds)
		n.lockAndCloseDeadSteps(checkStepsEvery)
	}
	n.accounting.BookUpdates(updates, identities)
}

func (n *Node) recordReadingsRelocking(updates []sampler.Update) {
	owners := n.accounting.ProcessOwners()
	for _, update := range updates {
		holders := n.accounting.RecordReadings(update, owners)
		if holders > yieldThreshold {
			n.yieldLock()
		}
	}
}

// reallocateRelocking works out every step's GPUs anew if the sensors have changed.
func (n *Node) reallocateRelocking() {
	version := n.sampler.SensorsVersion()
	if version == n.sensorsVersion {
		return
	}
	n.sensorsVersion = version
	registrations := n.accounting.Registrations()
	n.mu.Unlock()

	allocations := map[*ledger.Step]ledger.Allocation{}
	for step, r := range registrations {
		allocations[step] = n.resolveGPUs(r)
	}

	n.lockAndCloseDeadSteps(checkStepsEvery)
	for step, r := range registrations {
		n.accounting.Reallocate(step, r, allocations[step])
		n.notifyLimitsLocked(step)
	}
}

// wakeLoopLocked brings the next tick forward, if it is far off.
func (n *Node) wakeLoopLocked() {
	if !n.sleeping {
		return
	}
	n.sleeping = false
	select {
	case n.wake <- struct{}{}:
	default:
	}
}

// cancelWakeLocked is for when the next tick comes soon enough as it is.
func (n *Node) cancelWakeLocked() {
	n.sleeping = false
	select {
	case <-n.wake:
	default:
	}
}
