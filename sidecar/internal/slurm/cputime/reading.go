package cputime

import (
	"errors"
	"io/fs"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/kernelfile"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

var (
	errGone  = errors.New("the process has gone")
	errStuck = errors.New("an earlier read of the process is still blocked")
)

// reading is one look at a step's files, on a goroutine of its own.
type reading struct {
	*Reader
	stepd    slurm.Stepd
	began    time.Time
	done     chan struct{}
	list     lister
	passOver map[int]*reading // by pid
	current  atomic.Pointer[attempt]
}

// lister gives all of the node's pids. Steps share one listing, so it may be older than a reading.
type lister func() (listing, error)

type listing struct {
	at   uint64 // when it began, in ticks since boot
	pids map[int]bool
}

// attempt is a read of one process that has not yet returned.
type attempt struct {
	pid   int
	began time.Time
}

func (r *reading) finished() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// await returns when the reading has finished, or has had this long.
func (r *reading) await(wait time.Duration) {
	if r.finished() {
		return
	}
	select {
	case <-r.done:
	case <-time.After(wait - time.Since(r.began)):
	}
}

// blockedAt names the process that the reading has been at for this long, if there is one.
func (r *reading) blockedAt(wait time.Duration) (pid int, blocked bool) {
	current := r.current.Load()
	if current == nil || time.Since(current.began) < wait {
		return 0, false
	}
	return current.pid, true
}

// processID identifies a process within one boot.
type processID struct {
	pid     int
	started uint64 // in ticks since boot
}

// process is what /proc says of one process.
type process struct {
	processID
	parent    int
	own       time.Duration // of all its threads
	reaped    time.Duration // of the children that it has waited for, with what they had reaped
	hasReaped bool          // true even if their time rounds to nothing
}

func (r *reading) process(pid int) (process, error) {
	if r.procErr != nil {
		return process{}, r.procErr
	}
	if r.passOver[pid] != nil {
		return process{}, errStuck
	}
	r.current.Store(&attempt{pid, time.Now()})
	defer r.current.Store(nil)
	text, err := kernelfile.Start(r.procRoot + "/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return process{}, goneIfMissing(err)
	}
	return parseStat(pid, text)
}

func goneIfMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) {
		return errGone
	}
	return err
}
