package cputime

import (
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

// maxStuck caps the readings of one step that are left blocked, since each holds a thread.
const maxStuck = 8

// step is what is known of one step. No file is read while mu is held.
type step struct {
	reader *Reader
	stepd  slurm.Stepd
	asked  time.Time

	mu      sync.Mutex
	used    time.Duration
	from    Source
	ended   bool
	place   place
	family  family
	reading *reading         // the latest
	stuck   map[int]*reading // abandoned readings, by the pid at which they blocked
}

func newStep(r *Reader, stepd slurm.Stepd) *step {
	return &step{reader: r, stepd: stepd, from: None, family: newFamily(stepd), stuck: map[int]*reading{}}
}

func (s *step) time() Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Time{s.used, s.from}
}

func (s *step) hasEnded() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ended
}

// startReading gives the reading that is under way, or else starts one. If that under way is blocked at a process, it
// is abandoned, and later ones pass over that process until it answers.
func (s *step) startReading(list lister) *reading {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.stuck, func(_ int, r *reading) bool { return r.finished() })
	if s.reading != nil && !s.reading.finished() {
		pid, blocked := s.reading.blockedAt(s.reader.wait)
		if !blocked || len(s.stuck) >= maxStuck {
			return s.reading
		}
		s.stuck[pid] = s.reading
	}
	r := &reading{
		Reader: s.reader, stepd: s.stepd, began: time.Now(), done: make(chan struct{}),
		list: list, passOver: maps.Clone(s.stuck),
	}
	s.reading = r
	go s.read(r, s.place, s.family.known())
	return r
}

// read takes one reading. Files that cannot be read leave the step's time as it was.
func (s *step) read(r *reading, where place, known acquaintance) {
	defer close(r.done)
	stepd, err := r.process(s.stepd.PID)
	// The check of its start matters to cgroups too: a job that is requeued gets the same ones again.
	if errors.Is(err, errGone) || (err == nil && stepd.started != s.stepd.Started) {
		s.update(r, s.end)
		return
	}
	if err != nil {
		return
	}
	if !where.settled() {
		where = r.locate(s.stepd.PID)
		s.update(r, func() { s.place = where })
	}

	counted, err := where.counter()
	hasCounter := err == nil
	if hasCounter {
		s.update(r, func() { s.raise(counted, Cgroup) })
	}
	// Under v1, the script of srun --task-epilog is outside the counter. It runs once slurmstepd has reaped a task.
	if where.unified || (hasCounter && !stepd.hasReaped) {
		return
	}
	seen, err := r.census(where, stepd, known)
	if err == nil {
		s.update(r, func() { s.countProcesses(seen) })
	}
}

// update changes the step on behalf of a reading, unless that has been abandoned.
func (s *step) update(r *reading, change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reading == r {
		change()
	}
}

func (s *step) raise(used time.Duration, from Source) {
	s.used = max(s.used, used)
	if s.from != Cgroup {
		s.from = from
	}
}

func (s *step) countProcesses(seen census) {
	s.family.count(seen, s.claim, s.release)
	if s.from == None {
		// The processes that an earlier reader counted may have gone. Later time must not just make up for theirs.
		s.family.used = max(s.family.used, s.used)
	}
	s.raise(s.family.used, Processes)
}

// claim reports whether this step counts a process. The first step to see it does so for good.
func (s *step) claim(id processID) bool {
	owner, _ := s.reader.owners.LoadOrStore(id, s)
	return owner == s
}

func (s *step) release(id processID) { s.reader.owners.CompareAndDelete(id, s) }

func (s *step) end() {
	s.ended = true
	for _, m := range s.family.members {
		s.release(m.processID)
	}
	s.family = newFamily(s.stepd)
}
