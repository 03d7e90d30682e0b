package link

import (
	"cmp"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/wire"
)

// How long each kind of call waits for the sidecar.
const (
	launchWait = 700 * time.Millisecond
	readWait   = time.Second // long enough for a restart
	briefWait  = 250 * time.Millisecond

	// After a wait has failed, calls do not wait for a while: a step with many tasks reads once for each.
	quietFor = 5 * time.Second
	// A read that may be the last waits all the same, unless another such has just failed.
	lastQuietFor = 500 * time.Millisecond
)

// Step speaks for one slurmstepd. Its calls must not overlap.
type Step struct {
	session        *session
	quietUntil     time.Time
	lastQuietUntil time.Time
}

// NewStep dials at once, while slurmstepd is still root. It goes on trying in the background.
func NewStep(path string) *Step { return &Step{session: startSession(path)} }

// Describe sets what each request says about the step. A probe, once given, stays.
func (s *Step) Describe(step wire.Step) {
	s.session.locked(func() {
		step.Probe = cmp.Or(s.session.step.Probe, step.Probe)
		s.session.step = step
	})
}

// Begin registers the step without waiting. Its tasks, if it has any, are let go as the sidecar decides.
func (s *Step) Begin(tasks Tasks) Result {
	s.session.locked(func() {
		if tasks != nil && s.session.current.connected {
			s.session.closeGate(tasks)
		} else if tasks != nil {
			tasks.Open(wire.Gate{})
		}
	})
	s.session.post(wire.OpBegin)
	return Result{}
}

// Launch is Slurm's first read. A step does not wait for a sidecar that is not there: it is adopted later.
func (s *Step) Launch() Result {
	if !s.session.state().connected {
		return s.call(wire.OpLaunch, 0)
	}
	return s.call(wire.OpLaunch, launchWait)
}

// Read is any later read. With no task left it may be the last, which is the one that sacct keeps.
func (s *Step) Read(childless bool) Result {
	quietUntil := s.quietUntil
	if childless {
		quietUntil = s.lastQuietUntil
	}
	// A sidecar that has never seen the step has nothing to tell about it.
	if !s.session.state().registered || time.Now().Before(quietUntil) {
		return s.call(wire.OpRead, 0)
	}
	result := s.call(wire.OpRead, readWait)
	if childless && result.Err != nil {
		s.lastQuietUntil = time.Now().Add(lastQuietFor)
	}
	return result
}

// Power asks for watts alone.
func (s *Step) Power() Result { return s.call(wire.OpPower, s.brief()) }

// End tells the sidecar that the step is over, and hangs up.
func (s *Step) End() Result {
	defer s.session.stop()
	return s.call(wire.OpEnd, s.brief())
}

func (s *Step) brief() time.Duration {
	if !s.session.state().connected || time.Now().Before(s.quietUntil) {
		return 0
	}
	return briefWait
}

func (s *Step) call(op wire.Op, wait time.Duration) Result {
	answered := s.session.post(op)
	select {
	case result := <-answered:
		if result.Err == nil {
			s.quietUntil, s.lastQuietUntil = time.Time{}, time.Time{}
		}
		return result
	case <-time.After(wait):
		if wait > 0 {
			s.quietUntil = time.Now().Add(quietFor)
		}
		return s.session.state().result()
	}
}
