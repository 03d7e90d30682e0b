package link

import (
	"time"

	"github.com/stepwatt/stepwatt/sidecar/wire"
)

// verdictWait is how long tasks wait for the sidecar's first answer, and beyond the end of a wait.
const verdictWait = time.Second

// Tasks are a step's tasks, held at the gate. Hold is called at most once, and then Open once.
type Tasks interface {
	Hold(notice string, until time.Duration)
	Open(verdict wire.Gate)
}

// limitedTasks have asked for limits on their GPUs, and are warned if they start without the sidecar's word on those.
type limitedTasks struct {
	Tasks
	limits string
}

func (t limitedTasks) Open(verdict wire.Gate) {
	if !verdict.TookLimits && !verdict.Refused {
		const cause = " is not in force as the step starts: the sidecar has not answered, or is too old to set limits"
		verdict.Warnings = append(verdict.Warnings, t.limits+cause)
	}
	t.Tasks.Open(verdict)
}

// gate holds a step's tasks until the sidecar gives a verdict, or until a timer shows that none is coming. Its
// session's lock guards it. The zero value is an open gate.
type gate struct {
	tasks   Tasks         // nil once it is open
	until   time.Duration // when the timer opens it, by wire.Now; 0 once it is open
	timer   *time.Timer
	waiting bool // the sidecar has told the step to wait
}

// closeGate holds the tasks for the sidecar's first answer. The caller must hold s.mu.
func (s *session) closeGate(tasks Tasks) {
	until := wire.Now() + verdictWait
	timer := time.AfterFunc(verdictWait, s.openGateOnTimeout)
	s.gate = gate{tasks: tasks, until: until, timer: timer}
}

func (s *session) openGateOnTimeout() {
	s.locked(func() {
		s.gate.follow(nil)
		s.reregister() // the sidecar must hear that the tasks are running
	})
	s.wake()
}

// follow carries out the sidecar's order: a verdict opens the gate, and a wait keeps it closed. A nil order opens it
// with no verdict. Only the first order to wait counts, so a wait cannot be prolonged.
func (g *gate) follow(order *wire.Gate) {
	switch {
	case g.tasks == nil: // it is open already
	case order == nil || order.Wait == 0:
		if order == nil {
			order = &wire.Gate{}
			if g.waiting {
				order.Message = "starting: the sidecar has stopped answering"
			}
		}
		g.timer.Stop()
		g.tasks.Open(*order)
		*g = gate{}
	case !g.waiting:
		g.waiting = true
		g.until = wire.Now() + order.Wait + verdictWait
		g.timer.Reset(order.Wait + verdictWait)
		g.tasks.Hold(order.Message, g.until)
	}
}
