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

// gate lets the tasks run unless the sidecar keeps saying otherwise. Its session's lock guards it.
type gate struct {
	tasks   Tasks         // nil once it is open
	until   time.Duration // 0 once it is open
	timer   *time.Timer
	waiting bool
}

func (s *session) closeGate(tasks Tasks) {
	s.gate = gate{tasks: tasks, until: wire.Now() + verdictWait, timer: time.AfterFunc(verdictWait, func() {
		s.locked(func() {
			s.gate.follow(nil)
			s.reregister() // the sidecar must hear that the tasks are running
		})
		s.wake()
	})}
}

// follow does as the sidecar says. With nil, it opens the gate. A wait cannot be prolonged.
func (g *gate) follow(order *wire.Gate) {
	switch {
	case g.tasks == nil:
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
		g.waiting, g.until = true, wire.Now()+order.Wait+verdictWait
		g.timer.Reset(order.Wait + verdictWait)
		g.tasks.Hold(order.Message, g.until)
	}
}
