package cputime

import (
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

// family adds up the time of a step's processes, from one census to the next.
//
// A plain sum would not do. It falls when an orphan ends, and the step's next seconds would then be free.
type family struct {
	stepd   int
	used    time.Duration
	counted uint64          // when the last census began, in ticks since boot
	members map[int]*member // by pid, with slurmstepd
	// These are the last census's, and are never changed.
	listed, unread map[int]bool
}

// member is a process as it was last seen.
type member struct {
	process
	// When a process is reaped, all of its time is added to its parent's, though most of that has been counted.
	// due is how much is expected to come back in this way. The parent may have been read just before it reaped, so
	// what has not come is overdue for one more census. After that it is not coming: the parent did not wait.
	due, overdue time.Duration
}

func newFamily(stepd slurm.Stepd) family {
	return family{stepd: stepd.PID, counted: stepd.Started, members: map[int]*member{}}
}

func (f *family) known() acquaintance {
	known := acquaintance{listed: f.listed, unread: f.unread}
	for _, m := range f.members {
		known.members = append(known.members, m.processID)
	}
	return known
}

// count adds the time that has been used since the last census. A new process is counted only if claim allows it, and
// release is told of those that have gone.
func (f *family) count(c census, claim func(processID) bool, release func(processID)) {
	var gone []*member
	for _, m := range f.members {
		if !c.includes(m) {
			gone = append(gone, m)
		}
	}
	for _, m := range gone {
		heir := f.survivingAncestor(m, c)
		if heir != nil {
			heir.due += m.own + m.reaped + m.due + m.overdue
		}
	}
	for _, m := range gone {
		delete(f.members, m.pid)
		release(m.processID)
	}

	for pid, p := range c.processes {
		if f.members[pid] == nil && claim(p.processID) {
			f.admit(p)
		}
		if f.members[pid] != nil {
			f.advance(f.members[pid], p)
		}
	}
	f.counted = c.at
	f.listed = c.listed
	f.unread = c.unread
}

// includes reports whether a member is still there, as far as the census can tell.
func (c *census) includes(m *member) bool {
	return c.unread[m.pid] || c.processes[m.pid].processID == m.processID
}

// survivingAncestor finds the member that has the time of one that has gone, if each parent between them waited.
func (f *family) survivingAncestor(m *member, c census) *member {
	for range len(f.members) { // reused pids could form a loop
		m = f.members[m.parent]
		if m == nil || c.includes(m) {
			return m
		}
	}
	return nil
}

// admit adds a process. One that is older than the last census has been adopted, and its past is not the step's.
func (f *family) admit(p process) {
	m := &member{}
	if p.started < f.counted {
		m.process = p
	}
	f.members[p.pid] = m
}

// advance counts what a member has used or reaped since it was last seen.
func (f *family) advance(m *member, now process) {
	if now.pid != f.stepd {
		f.used += max(now.own-m.own, 0)
	}
	reaped := max(now.reaped-m.reaped, 0)
	beyondOverdue := max(reaped-m.overdue, 0)
	f.used += max(beyondOverdue-m.due, 0)
	m.overdue = max(m.due-beyondOverdue, 0)
	m.due = 0
	m.process = now
}
