package cputime

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/kernelfile"
)

// census is one look at a step's processes.
type census struct {
	at        uint64          // when it began, in ticks since boot
	processes map[int]process // by pid, with slurmstepd
	unread    map[int]bool    // the pids that may be there, but could not be read
	strangers map[int]bool    // the pids that do not descend from slurmstepd, if no cgroup lists the step's
}

// acquaintance is what a census needs from the last one.
type acquaintance struct {
	members   []processID
	strangers map[int]bool
}

// census reads the processes that the step had last time, wherever they are now, and any new ones.
func (r *reading) census(where place, stepd process, known acquaintance) (census, error) {
	at, err := r.uptime()
	if err != nil {
		return census{}, err
	}
	c := census{at: at, processes: map[int]process{stepd.pid: stepd}, unread: map[int]bool{}}
	// Parents are read before their children. A child's time is then never seen in both at once.
	slices.SortFunc(known.members, byAge)
	for _, id := range known.members {
		p, found := c.read(r, id.pid)
		if found && p.processID == id {
			c.processes[id.pid] = p
		}
	}
	if !where.tracked {
		err := c.addDescendants(r, known.strangers)
		return c, err
	}
	for _, pid := range where.trackedPIDs() {
		p, found := c.read(r, pid)
		if found {
			c.processes[pid] = p
		}
	}
	return c, nil
}

func byAge(a, b processID) int {
	return cmp.Or(cmp.Compare(a.started, b.started), cmp.Compare(a.pid, b.pid))
}

// read reads a process, unless the census has it already.
func (c *census) read(r *reading, pid int) (p process, found bool) {
	_, has := c.processes[pid]
	if has || c.unread[pid] {
		return process{}, false
	}
	p, err := r.process(pid)
	if err != nil && !errors.Is(err, errGone) {
		c.unread[pid] = true
	}
	return p, err == nil
}

// addDescendants finds the step's new processes as proctrack/linuxproc does: by their parents. It lists all of /proc,
// but reads each stranger only once.
func (c *census) addDescendants(r *reading, strangers map[int]bool) error {
	all, err := r.proc.AllProcs()
	if err != nil {
		return err
	}
	c.strangers = map[int]bool{}
	newcomers := map[int]process{}
	for _, listed := range all {
		if strangers[listed.PID] {
			c.strangers[listed.PID] = true
			continue
		}
		p, found := c.read(r, listed.PID)
		if found {
			newcomers[p.pid] = p
		}
	}
	oldestFirst := func(a, b process) int { return byAge(a.processID, b.processID) }
	for _, p := range slices.SortedFunc(maps.Values(newcomers), oldestFirst) {
		_, parentIsOurs := c.processes[p.parent]
		switch {
		case parentIsOurs:
			c.processes[p.pid] = p
		case c.unread[p.parent]:
			c.unread[p.pid] = true
		default:
			c.strangers[p.pid] = true
		}
	}
	return nil
}

// uptime is in ticks, on the clock of a process's start.
func (r *Reader) uptime() (uint64, error) {
	text, err := kernelfile.Start(r.procRoot + "/uptime")
	if err != nil {
		return 0, err
	}
	seconds, _, _ := strings.Cut(text, " ")
	uptime, err := time.ParseDuration(seconds + "s")
	return uint64(uptime / tick), err
}
