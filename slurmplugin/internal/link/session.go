package link

import (
	"cmp"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/wire"
)

// Redials start fast, to catch a restart or slurmstepd's moment under the user's uid, and slow down.
const (
	firstRedial = 25 * time.Millisecond
	lastRedial  = time.Second
)

// call is a request that has yet to be answered.
type call struct {
	op       wire.Op
	at       time.Duration
	answered chan Result
}

type state struct {
	connected   bool
	registered  bool // a sidecar has answered for the step, at some time
	microjoules int64
	meanPower   int64
	trouble     error // why the last request went unanswered, if that is known
}

func (s state) result() Result {
	return Result{wire.Reply{Microjoules: s.microjoules, MeanMilliwatts: s.meanPower}, cmp.Or(s.trouble, errSilent)}
}

// session keeps a step registered. Its goroutine owns the connection, makes a new one whenever that
// is lost, and sends the step and its last checkpoint with every request.
type session struct {
	path    string
	posted  chan struct{}
	stopped chan struct{}
	stop    func()

	mu         sync.Mutex
	current    state
	step       wire.Step
	checkpoint json.RawMessage
	next       *call // only the latest matters
	gate       gate
	begun      bool
	launched   bool
}

func startSession(path string) *session {
	s := &session{path: path, posted: make(chan struct{}, 1), stopped: make(chan struct{})}
	s.stop = sync.OnceFunc(func() { close(s.stopped) })
	go s.run(s.dial())
	return s
}

func (s *session) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *session) state() (current state) {
	s.locked(func() { current = s.current })
	return current
}

func (s *session) post(op wire.Op) <-chan Result {
	c := &call{op: op, at: wire.Now(), answered: make(chan Result, 1)}
	s.locked(func() { s.next, s.begun, s.launched = c, true, s.launched || op != wire.OpBegin })
	s.wake()
	return c.answered
}

func (s *session) wake() {
	select {
	case s.posted <- struct{}{}:
	default:
	}
}

func (s *session) dial() *conn {
	c, err := dial(s.path)
	s.locked(func() {
		// Nonsense stays the cause until the sidecar sends something better.
		if s.current.connected = err == nil; err != nil || !errors.Is(s.current.trouble, errNonsense) {
			s.current.trouble = err
		}
	})
	return c
}

func (s *session) run(c *conn) {
	for pause := firstRedial; ; c = s.dial() {
		if c != nil {
			answered, err := s.converse(c)
			c.close()
			s.locked(func() {
				s.current.connected, s.current.trouble = false, err
				s.gate.follow(nil)
			})
			if answered {
				pause = firstRedial
			}
		}
		select {
		case <-s.stopped:
			return
		case <-s.posted:
			pause = firstRedial // Slurm may be waiting
		case <-time.After(pause):
			pause = min(pause*9/8, lastRedial)
		}
	}
}

func (s *session) reregister() {
	if s.next == nil && s.begun {
		s.next = &call{op: wire.OpBegin, at: wire.Now(), answered: make(chan Result, 1)}
	}
}

// converse makes requests until the connection fails.
func (s *session) converse(c *conn) (answered bool, err error) {
	s.locked(s.reregister)
	var sent *call
	for {
		if sent == nil {
			if sent, err = s.sendNext(c); err != nil {
				return answered, err
			}
		}
		select {
		case <-s.stopped:
			return answered, nil
		case <-s.posted:
		case result := <-c.replies:
			if result.Err != nil {
				return answered, result.Err
			}
			if result.Unasked {
				s.locked(func() {
					s.gate.follow(result.Gate)
					s.reregister() // for a checkpoint with the verdict in it
				})
				continue
			}
			if sent == nil && result.Error != "" {
				return answered, errors.New(result.Error) // the sidecar says why it hangs up
			}
			if sent == nil || !s.accept(sent, result.Reply) {
				return answered, errNonsense
			}
			sent, answered = nil, true
		}
	}
}

// sendNext leaves the call in place, to be sent again if the connection is lost first.
func (s *session) sendNext(c *conn) (next *call, err error) {
	var request wire.Request
	s.locked(func() {
		if next = s.next; next != nil {
			request = wire.Request{Op: next.op, At: next.at, Step: new(s.step), GateUntil: s.gate.until, Checkpoint: s.checkpoint}
		}
	})
	if next != nil && c.send(request) != nil {
		return nil, errHungUp
	}
	return next, nil
}

// accept takes in a reply, even one that Slurm has stopped waiting for. It is false for an absurd one.
func (s *session) accept(sent *call, reply wire.Reply) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !possible(reply.Microjoules, wire.Now()-s.step.Began) {
		return false
	}
	if s.gate.follow(reply.Gate); s.next == sent {
		s.next = nil
	}
	if reply.Error != "" {
		s.current.trouble = errors.New(reply.Error)
		sent.answered <- s.current.result()
		return true
	}

	s.current.registered, s.current.trouble = true, nil
	if reply.Checkpoint != nil {
		s.checkpoint = reply.Checkpoint
		// Until Slurm's first read the sidecar may start the count again.
		if sent.op != wire.OpBegin || (s.launched && s.next == nil) {
			s.current.microjoules, s.current.meanPower = max(s.current.microjoules, reply.Microjoules), reply.MeanMilliwatts
		}
	}
	reply.Microjoules, reply.MeanMilliwatts = s.current.microjoules, s.current.meanPower
	sent.answered <- Result{Reply: reply}
	return true
}
