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
	listed    map[int]bool    // all of the node's pids, if no cgroup lists the step's; steps share it
}

// acquaintance is what a census needs from the last one.
type acquaintance struct {
	members        []processID
	listed, unread map[int]bool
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
		err := c.addDescendants(r, known)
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
func (c *census) addDescendants(r *reading, known acquaintance) error {
	all, err := r.list()
	if err != nil {
		return err
	}
	c.listed = all.pids
	c.at = min(c.at, all.at) // or a process that began since the listing would later seem to have been adopted
	var doubtful []int
	for pid := range c.listed {
		if !known.listed[pid] || known.unread[pid] {
			doubtful = append(doubtful, pid)
		}
	}
	for _, id := range known.members { // another process may have its pid now
		doubtful = append(doubtful, id.pid)
	}
	slices.Sort(doubtful)
	newcomers := map[int]process{}
	for _, pid := range doubtful {
		p, found := c.read(r, pid)
		if found {
			newcomers[p.pid] = p
		}
	}
	oldestFirst := func(a, b process) int { return byAge(a.processID, b.processID) }
	for _, p := range slices.SortedFunc(maps.Values(newcomers), oldestFirst) {
		_, parentIsOurs := c.processes[p.parent]
		if parentIsOurs {
			c.processes[p.pid] = p
		} else if c.unread[p.parent] {
			c.unread[p.pid] = true
		}
	}
	return nil
}

func (r *Reader) listPIDs() (listing, error) {
	at, err := r.uptime()
	if err != nil {
		return listing{}, err
	}
	all, err := r.proc.AllProcs()
	pids := make(map[int]bool, len(all))
	for _, listed := range all {
		pids[listed.PID] = true
	}
	return listing{at, pids}, err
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
