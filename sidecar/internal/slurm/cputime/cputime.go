// Package cputime reads how much CPU time each of Slurm's steps has used, and how busy the node has been.
//
// A step's time is that of its tasks and of whatever they start. slurmstepd's own is left out, because any user can
// keep it busy by connecting to its socket. No time is counted for two steps.
package cputime

import (
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

// Source says where a step's time came from.
type Source string

// The sources.
const (
	Cgroup    Source = "cgroup"    // the kernel's counter, which misses nothing
	Processes Source = "processes" // the step's processes; this misses a short one that none of them waits for
	None      Source = "none"      // nothing has been read
)

// Time is the CPU time that a step has used since it started. It never falls, and outlasts the step.
type Time struct {
	Used time.Duration
	From Source
}

const (
	// tick is the unit of times in /proc, on every architecture that Slurm runs on.
	tick = 10 * time.Millisecond
	// readWait is how long a caller waits for a reading. A process that is stuck in the kernel can block its files
	// in /proc for good.
	readWait = 250 * time.Millisecond
	// headStart is how long a step's reading has to itself. Most need less, so they do not crowd out Slurm's requests.
	headStart = 2 * time.Millisecond
	// sweepEvery is how often the ended steps are looked for.
	sweepEvery = time.Minute
	// keepEnded is how long an ended step is remembered after it was last asked for.
	keepEnded = 5 * time.Minute
)

// Reader reads CPU times. Its methods may be called from several goroutines.
type Reader struct {
	proc                 procfs.FS
	procErr              error // why proc cannot be used
	procRoot, cgroupRoot string
	wait                 time.Duration

	// owners holds, for each processID that has been counted, the *step that counts it.
	owners sync.Map

	mu        sync.Mutex // guards what follows, and each step's asked
	steps     map[slurm.Stepd]*step
	busyTicks int64
	sweptAt   time.Time
}

// New makes a reader of the file systems that are mounted at these roots, such as /proc and /sys/fs/cgroup.
func New(procRoot, cgroupRoot string) *Reader {
	proc, err := procfs.NewFS(procRoot)
	return &Reader{
		proc: proc, procErr: err, procRoot: procRoot, cgroupRoot: cgroupRoot,
		wait: readWait, steps: map[slurm.Stepd]*step{},
	}
}

// Steps gives a Time for each of these slurmstepds. A step that cannot be read within a quarter of a second of its
// turn has its last one.
func (r *Reader) Steps(stepds []slurm.Stepd) map[slurm.Stepd]Time {
	steps := r.find(stepds)
	list := sync.OnceValues(r.listPIDs)
	readings := make([]*reading, len(steps))
	for i, s := range steps {
		readings[i] = s.startReading(list)
		readings[i].await(headStart)
	}
	times := make(map[slurm.Stepd]Time, len(steps))
	for i, s := range steps {
		readings[i].await(r.wait)
		times[s.stepd] = s.time()
	}
	return times
}

// Resume tells the reader what an earlier one last gave for a step, so that its time does not fall.
func (r *Reader) Resume(stepd slurm.Stepd, used time.Duration) {
	s := r.find([]slurm.Stepd{stepd})[0]
	s.mu.Lock()
	defer s.mu.Unlock()
	s.used = max(s.used, used)
}

// find gives the steps of these slurmstepds, and forgets those that ended long ago.
func (r *Reader) find(stepds []slurm.Stepd) []*step {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	steps := make([]*step, len(stepds))
	for i, stepd := range stepds {
		if r.steps[stepd] == nil {
			r.steps[stepd] = newStep(r, stepd)
		}
		steps[i] = r.steps[stepd]
		steps[i].asked = now
	}
	if now.Sub(r.sweptAt) >= sweepEvery {
		r.sweepLocked(now)
	}
	return steps
}

func (r *Reader) sweepLocked(now time.Time) {
	r.sweptAt = now
	for stepd, s := range r.steps {
		switch {
		case now.Sub(s.asked) < keepEnded:
		case s.hasEnded():
			delete(r.steps, stepd)
		default:
			s.asked = now
			s.startReading(r.listPIDs) // which finds out whether it has ended
		}
	}
}
