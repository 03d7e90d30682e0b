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

	// After a call has timed out, later calls do not wait for this long. Slurm reads once for each task, so the waits
	// would otherwise add up.
	quietFor = 5 * time.Second
	// A read that may be the step's last still waits, unless another such read failed less than this long ago.
	lastQuietFor = 500 * time.Millisecond
)

// Step makes one slurmstepd's calls to the sidecar. They must not overlap.
type Step struct {
	session        *session
	quietUntil     time.Time // calls do not wait until then
	lastQuietUntil time.Time // the same, for a read that may be the last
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
		if tasks == nil {
			return
		}
		spank := s.session.step.Spank
		if spank != nil && spank.Limits != "" {
			tasks = limitedTasks{tasks, spank.Limits}
		}
		if s.session.current.connected {
			s.session.closeGate(tasks)
		} else {
			tasks.Open(wire.Gate{})
		}
	})
	s.session.post(wire.OpBegin)
	return Result{}
}

// Launch is Slurm's first read. It does not wait if no sidecar is running: the step registers when one starts.
func (s *Step) Launch() Result {
	if !s.session.state().connected {
		return s.call(wire.OpLaunch, 0)
	}
	return s.call(wire.OpLaunch, launchWait)
}

// Read is any later read. If childless is true, no task is left, so it may be the last: the one that sacct keeps.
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

// brief is how long a call may wait if sacct's figure does not depend on it.
func (s *Step) brief() time.Duration {
	if !s.session.state().connected || time.Now().Before(s.quietUntil) {
		return 0
	}
	return briefWait
}

// call posts a request, and waits at most this long for its answer. The request is sent even if the wait runs out.
func (s *Step) call(op wire.Op, wait time.Duration) Result {
	answered := s.session.post(op)
	select {
	case result := <-answered:
		if result.Err == nil {
			s.quietUntil = time.Time{}
			s.lastQuietUntil = time.Time{}
		}
		return result
	case <-time.After(wait):
		if wait > 0 {
			s.quietUntil = time.Now().Add(quietFor)
		}
		return s.session.state().result()
	}
}
