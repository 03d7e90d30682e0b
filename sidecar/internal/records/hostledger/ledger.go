// Package hostledger splits the host's joules among jobs and steps: idle energy by what they hold, and the active
// energy by their CPU time. It does no I/O. docs/who-pays.md has the rules.
//
// Book settles each beat. Between beats, Estimate says what a holder has used so far, and Read remembers what Slurm
// was told. Close makes the accounts agree with a job's last read.
//
// An instant of type time.Duration is the time since boot. The exported fields, as JSON, are the stored form.
package hostledger

import (
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

// The parts of the host, which index the arrays of this package.
const (
	CPU = iota
	DRAM
	Rest
	partCount
)

// keptSpans is how many beats a holder that is heard of late can still be charged for.
const keptSpans = 32

// Settings are the site's choices.
type Settings struct {
	Idle              [partCount]units.Power // 0 for a part whose idle power is learned
	MeterExcludesGPUs bool
}

// Ledger is the host's accounts. The zero value is an empty one. It is not safe for concurrent use.
type Ledger struct {
	Accounts [partCount]Account `json:"accounts"`
	Debt     Debt               `json:"debt,omitzero"`
	Idle     Learner            `json:"idle"`
	Baseline Baseline           `json:"baseline,omitzero"`
	Last     LastBeat           `json:"last,omitzero"`
	// Reported is the energy that has been added to the GPUs' for slurmd, while the node basis was in force.
	Reported units.Energy `json:"reported,omitempty"`
	// Measured is the time that the accounts cover, summed over the parts.
	Measured time.Duration `json:"measured,omitempty"`

	settings    Settings
	idleLacking units.Energy // see idleOf
	spans       []span       // the latest beats that this process has settled, oldest first
}

// LastBeat is what estimates go by. It is stored for the moments between a restart and the next beat.
type LastBeat struct {
	From  time.Duration     `json:"from"`
	To    time.Duration     `json:"to"`
	Parts [partCount]Figure `json:"parts"`
	Busy  time.Duration     `json:"busy"`
	Jobs  int               `json:"jobs"`
}

// Account is where one part's joules went. Total equals Jobs plus Unallocated, and none of the three falls, except that
// Unallocated gives up the share of a job that is heard of late.
type Account struct {
	Source      string       `json:"source,omitempty"` // the latest; empty if the part has never been measured
	Total       units.Energy `json:"total"`
	Jobs        units.Energy `json:"jobs"`
	Unallocated units.Energy `json:"unallocated"`
	// Advanced is the part of Total that jobs were billed ahead of the beat that measures it. It comes out of the next
	// energy that no job pays for.
	Advanced units.Energy `json:"advanced,omitempty"`
	// Unread is the part of Jobs that was booked after a job's last read, and so is on no bill. That much of what jobs
	// pay next is counted as unallocated.
	Unread units.Energy `json:"unread,omitempty"`
	// Carried is the part of Total that only a checkpoint told of.
	Carried units.Energy `json:"carried,omitempty"`
}

// book adds a beat's energy, of which jobs have paid some.
func (a *Account) book(energy, paid units.Energy) {
	repaid := min(a.Advanced, energy-paid)
	a.Advanced -= repaid
	returned := min(a.Unread, paid)
	a.Unread -= returned
	a.Total += energy - repaid
	a.Jobs += paid - returned
	a.Unallocated += energy - repaid - paid + returned
}

// advance notes that a job is billed this much more than the beats have booked to it. The amount may be negative.
func (a *Account) advance(amount units.Energy) {
	a.Unread -= amount
	if a.Unread >= 0 {
		return
	}
	ahead := -a.Unread
	a.Unread = 0
	a.Total += ahead
	a.Jobs += ahead
	a.Advanced += ahead
}

// Configure takes settings for the beats to come. Nothing is billed again.
func (l *Ledger) Configure(settings Settings) { l.settings = settings }

// Job is a running job's charge, with those of its steps that are being charged.
type Job struct {
	Charge *Charge
	Steps  []*Charge
}

// Book settles a beat among the jobs that are running. Their CPU time must have been noted up to its end. It
// returns the energy of all the parts together.
func (l *Ledger) Book(beat Beat, jobs []Job) (energy units.Energy) {
	s := l.spanOf(beat)
	paid := s.settle(jobs)
	for part := range partCount {
		figure := s.parts[part]
		account := &l.Accounts[part]
		account.book(figure.Energy(), paid[part])
		energy += figure.Energy()
		l.Measured += figure.Measured
		s.unpaid[part] = figure.Energy() - paid[part]
		if figure.Measured > 0 {
			account.Source = figure.Source
		}
	}
	if len(jobs) > 0 {
		l.Idle.NoteJob()
	}
	l.Idle.add(beat, s.parts, l.settings)
	l.Last = LastBeat{From: s.from, To: s.to, Parts: s.parts, Busy: s.busy, Jobs: s.jobs}
	l.spans = append(l.spans, s)
	if len(l.spans) > keptSpans {
		l.spans = l.spans[1:]
	}
	return energy
}

// Close makes the accounts agree with what Slurm last read of a job that has ended.
func (l *Ledger) Close(job *Charge) {
	for part := range partCount {
		l.Accounts[part].advance(job.Read.Parts[part].Energy() - job.Booked.Parts[part].Energy())
	}
}

// Through is the end of the last beat, or 0 if this process has settled none.
func (l *Ledger) Through() time.Duration {
	if len(l.spans) == 0 {
		return 0
	}
	return l.spans[len(l.spans)-1].to
}

// latest is the last beat, if it ended a short time before now.
func (l *Ledger) latest(now time.Duration) (s span, recent bool) {
	last := l.Last
	if last.To == 0 || now-last.To > LongestTail {
		return span{}, false
	}
	return span{from: last.From, to: last.To, parts: last.Parts, busy: last.Busy, jobs: last.Jobs}, true
}

// ForgetBoot drops all that means nothing in a later boot.
func (l *Ledger) ForgetBoot() {
	l.Debt = Debt{}
	l.Baseline = Baseline{}
	l.Last = LastBeat{}
}

// Power is a part's mean in the last beat. It is unknown if that was long ago, or did not measure the part.
func (l *Ledger) Power(part int, now time.Duration) (power units.Power, known bool) {
	s, _ := l.latest(now)
	figure := s.parts[part]
	return figure.Energy().Over(figure.Measured), figure.Measured > 0
}
