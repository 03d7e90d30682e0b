package node

import (
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/records/ledger"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

const (
	// checkStepsEvery is how often dead steps are looked for.
	checkStepsEvery = 500 * time.Millisecond
	// stallTime with no check means that the sidecar was stopped, and may not have heard of a hang-up yet.
	stallTime = 2 * time.Second
)

// lockAndCloseDeadSteps returns with the lock held, having closed the steps whose slurmstepd has gone, unless
// that was done within the given time. It comes before any booking, so that after a stall no dead step is
// charged for its successor.
func (n *Node) lockAndCloseDeadSteps(unlessWithin time.Duration) {
	n.mu.Lock()
	if n.Now()-n.checkedStepsAt < unlessWithin {
		return
	}
	n.mu.Unlock()

	n.deadStepCheck.Lock()
	defer n.deadStepCheck.Unlock()
	n.mu.Lock()
	if n.Now()-n.checkedStepsAt < unlessWithin {
		return
	}
	n.closeDeadStepsRelocking()
	if n.Now()-n.checkedStepsAt > stallTime { // it stalled in the middle
		n.closeDeadStepsRelocking()
	}
}

// closeDeadStepsRelocking looks in /proc for each step that has no open connection, and after a stall, for all.
func (n *Node) closeDeadStepsRelocking() {
	began := n.Now()
	stalled := began-n.checkedStepsAt > stallTime
	var suspects []slurm.Stepd
	for _, stepd := range n.accounting.Stepds() {
		c := n.connections[stepd.PID]
		connected := c.count > 0 && c.stepd == stepd
		if stalled || !connected {
			suspects = append(suspects, stepd)
		}
	}
	n.mu.Unlock()
	gone := readEach(&n.blockedReads, suspects, n.Processes.Gone)
	if len(gone) < len(suspects) { // one that blocks must not hide the dead behind it
		gone = readEach(&n.blockedReads, suspects, n.Processes.Gone)
	}
	n.mu.Lock()

	n.checkedStepsAt = began
	for _, stepd := range suspects {
		step := n.accounting.Ledger().Find(stepd)
		if step != nil && gone[stepd] {
			n.closeInterruptedLocked(step, n.Now())
		}
	}
}

func (n *Node) closeInterruptedLocked(step *ledger.Step, now time.Duration) {
	records := n.accounting.CloseInterrupted(step, now)
	n.releaseLocked(step, records[0])
}

// connection stands for all that one process has open.
type connection struct {
	count int
	stepd slurm.Stepd // zero if it had ended
}

// Connect notes a plugin's connection, which spares looking in /proc for its process until it hangs up.
func (n *Node) Connect(pid int) (hangUp func()) {
	stepd, err := n.Processes.Stepd(pid)
	if err != nil {
		stepd = slurm.Stepd{}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.connections[pid] = connection{count: n.connections[pid].count + 1, stepd: stepd}
	if n.accounting.Ledger().Find(stepd) == nil {
		go n.readAhead(pid)
	}
	return func() { n.disconnect(pid) }
}

func (n *Node) disconnect(pid int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	c := n.connections[pid]
	c.count--
	if c.count > 0 {
		n.connections[pid] = c
	} else {
		delete(n.connections, pid)
	}
}

// stepdOf identifies the process behind a request, from its connection if it can.
func (n *Node) stepdOf(pid int) (slurm.Stepd, error) {
	n.mu.Lock()
	c := n.connections[pid]
	n.mu.Unlock()
	if c.stepd != (slurm.Stepd{}) {
		return c.stepd, nil
	}
	return n.Processes.Stepd(pid)
}
