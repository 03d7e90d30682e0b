package node

import (
	"net/http"
	"slices"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/ledger"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/phases"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

const (
	// marksAtOnce is how many marks are entered before plugins are let in.
	marksAtOnce = 64
	// checkSendersEvery is how often the processes that have marked are looked for.
	checkSendersEvery = time.Second
	// Marks may cause markSavesAtOnce writes of the state in a row, and then one in each markSaveEvery.
	markSavesAtOnce = 10
	markSaveEvery   = 2 * time.Second
)

var (
	errInNoStep = api.Refusal{
		Status: http.StatusForbidden,
		Reason: "this process is in no step of yours on this node: mark from inside a job, or under `stepwatt run`",
	}
	errJustStarted = api.Refusal{Status: http.StatusServiceUnavailable, Reason: "the sidecar has only just started"}
)

// markState is what the node keeps about all steps' marks.
type markState struct {
	unsaved          bool
	savesPaidUntil   time.Duration // each write that marks cause moves it on by markSaveEvery
	checkedSendersAt time.Duration
}

// MarkPhases adds marks to the step that the process is in. It reads no sensor.
func (n *Node) MarkPhases(uid uint32, pid int, marks []api.PhaseMark) (taken api.MarksTaken, err error) {
	err = n.withStepOf(uid, pid, func(step *ledger.Step, process phases.Process) {
		taken.Refused = step.PhaseLog().Add(process, marks, n.Now(), time.Now())
		n.sampler.NoteMark(step.Billed().Sensors())
		n.marks.unsaved = true
		n.wakeLoopLocked()
	})
	return taken, err
}

// Marked gives the figures of the process's phase with this id.
func (n *Node) Marked(uid uint32, pid int, id string) (result api.Marked, found bool, err error) {
	err = n.withStepOf(uid, pid, func(step *ledger.Step, process phases.Process) {
		if step.Phases != nil {
			result, found = step.Phases.Result(process, id)
		}
	})
	return result, found, err
}

// withStepOf asks the kernel which of the user's steps a process is in, and calls use with the lock held.
func (n *Node) withStepOf(uid uint32, pid int, use func(*ledger.Step, phases.Process)) error {
	stepds := n.stepdsOf(uid)
	ownerOf := n.Processes.Owners(stepds)
	stepd, owned := ownerOf(pid)
	process, err := n.Processes.Stepd(pid)

	n.mu.Lock()
	defer n.mu.Unlock()
	step := n.accounting.Ledger().Find(stepd)
	switch {
	case owned && err == nil && step != nil && slices.Contains(stepds, stepd):
		use(step, process)
		return nil
	case n.accounting.Deferring():
		return errJustStarted
	default:
		return errInNoStep
	}
}

func (n *Node) stepdsOf(uid uint32) (stepds []slurm.Stepd) {
	n.mu.Lock()
	defer n.mu.Unlock()
	viewer := api.Viewer{UID: uid, Admin: uid == 0}
	for _, job := range n.accounting.Ledger().Jobs {
		if !viewer.Sees(job.UID) {
			continue
		}
		for _, step := range job.Steps {
			stepds = append(stepds, step.Stepd)
		}
	}
	return stepds
}

// settlePhasesRelocking enters the marks whose energy has been booked, and has them saved soon.
func (n *Node) settlePhasesRelocking() {
	accounts := n.accounting.Ledger()
	steps := n.markedStepsLocked()
	n.checkSendersRelocking(steps)
	for _, step := range steps {
		for accounts.Find(step.Stepd) == step && accounts.SettlePhases(step, n.Now(), marksAtOnce) > 0 {
			n.marks.unsaved = true
			n.yieldLock()
		}
	}
	paidUntil := max(n.marks.savesPaidUntil, n.Now()) + markSaveEvery
	if n.marks.unsaved && !n.accounting.Changed() && paidUntil-n.Now() <= markSavesAtOnce*markSaveEvery {
		n.accounting.NoteChange()
		n.marks.savesPaidUntil = paidUntil
	}
	n.marks.unsaved = n.marks.unsaved && !n.accounting.Changed()
}

func (n *Node) markedStepsLocked() (steps []*ledger.Step) {
	for _, job := range n.accounting.Ledger().Jobs {
		for _, step := range job.Steps {
			if step.Phases != nil {
				steps = append(steps, step)
			}
		}
	}
	return steps
}

// checkSendersRelocking ends the phases of processes that have gone.
func (n *Node) checkSendersRelocking(steps []*ledger.Step) {
	if len(steps) == 0 || n.Now()-n.marks.checkedSendersAt < checkSendersEvery {
		return
	}
	n.marks.checkedSendersAt = n.Now()
	var senders []phases.Process
	for _, step := range steps {
		senders = append(senders, step.Phases.Processes()...)
	}
	n.mu.Unlock()
	gone := readEach(&n.blockedReads, senders, n.Processes.Gone)
	n.mu.Lock()
	for _, step := range steps {
		for _, process := range step.Phases.Processes() {
			if gone[process] {
				step.Phases.Exited(process, n.Now())
			}
		}
	}
}

// flushPhasesLocked enters every mark before the sidecar stops, as the next one will lack the readings around them.
func (n *Node) flushPhasesLocked() {
	for _, step := range n.markedStepsLocked() {
		n.accounting.Ledger().FlushPhases(step, n.Now())
	}
}
