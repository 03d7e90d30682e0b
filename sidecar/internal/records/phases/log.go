// Package phases turns the marks that a step's processes make into the time and the energy of each of its phases.
// It does no I/O, and only reads what the step has been charged, so it cannot change a bill.
//
// Add takes marks in. They wait until the step's sensors have been booked beyond them, and Settle then enters them in
// order of time. Figures adds them up.
//
// An instant is the time since boot. The exported fields, as JSON, are the stored form.
package phases

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

// The limits for one step on one node.
const (
	MaxNames     = 256
	MaxOpen      = 1024 // phases that have begun and not ended, over all ranks
	MaxProcesses = 512  // running ones that have sent an id or a serial
	maxWaiting   = 20000
	maxResults   = 4096
)

const (
	// holdTime lets the marks of ranks that send in batches come in order, and the power readings catch up.
	holdTime = 400 * time.Millisecond
	// patience is how long a mark waits for its sensors to be booked.
	patience = 5 * time.Second
	// lateness is how far a mark may be moved, because a later one has been entered, without a doubt.
	lateness = 50 * time.Millisecond
)

// Process tells a process from any other in this boot.
type Process = slurm.Stepd

// Log is one step's phases on one node. It is not safe for concurrent use.
type Log struct {
	Waiting []mark             `json:"waiting,omitempty"` // in order of time
	Tallies []*tally           `json:"tallies"`
	Open    []open             `json:"open,omitempty"` // in the order in which they began
	Senders []sender           `json:"senders,omitempty"`
	Trails  map[string][]Point `json:"trails,omitempty"` // by sensor
	Entered level              `json:"entered"`          // at the last mark that was entered
	Outside level              `json:"outside"`          // what was used in no phase until then
	Refused string             `json:"refused,omitempty"`

	results     map[key]api.Marked
	resultOrder []key
}

// key names something that holds one phase open at a time: a process's id, or a rank.
type key struct {
	Process Process `json:"process,omitzero"`
	ID      string  `json:"id,omitempty"`
	Rank    string  `json:"rank,omitempty"`
}

// mark ends what its key has open, and starts a phase if it has a name.
type mark struct {
	key
	Name     string        `json:"name,omitempty"`
	At       time.Duration `json:"at"`
	Doubtful bool          `json:"doubtful,omitempty"`
	Exit     bool          `json:"exit,omitempty"` // it ends all that its process has open

	arrived time.Duration
}

type sender struct {
	Process Process `json:"process"`
	Serial  uint64  `json:"serial,omitempty"`
}

// New starts the log of a step that began at this time.
func New(began time.Duration) *Log { return &Log{Entered: level{At: began}} }

// Add takes marks that have passed their Check. wall is the wall clock's time now. It says why, if any of them was
// left out.
func (l *Log) Add(from Process, marks []api.PhaseMark, now time.Duration, wall time.Time) (refused string) {
	known := len(l.Waiting)
	for _, m := range marks {
		at := now
		if m.At > 0 {
			at -= max(0, wall.Sub(time.UnixMicro(int64(m.At*1e6))))
		}
		refused = cmp.Or(l.add(from, m, at, now), refused)
	}
	l.sortWaiting(known)
	l.Refused = cmp.Or(l.Refused, refused)
	return refused
}

func (l *Log) add(from Process, m api.PhaseMark, at, now time.Duration) (refused string) {
	if len(l.Waiting) >= maxWaiting {
		l.doubtOpen()
		return fmt.Sprintf("more than %d marks were waiting for a sensor", maxWaiting)
	}
	if m.ID != "" || m.Serial > 0 {
		s := l.sender(from)
		if s == nil {
			return fmt.Sprintf("at most %d processes of a step may mark at once", MaxProcesses)
		}
		if !l.advance(s, m.Serial) {
			return ""
		}
	}
	next := mark{key: key{Rank: m.Rank}, At: at, arrived: now}
	if m.ID != "" {
		next.key = key{Process: from, ID: m.ID}
	}
	if !m.End {
		t := l.tallyOrNew(m.Name)
		if t == nil {
			refused = fmt.Sprintf("a step has at most %d names of phases: use one name many times instead", MaxNames)
		} else {
			refused = t.count(m)
			next.Name = m.Name
		}
	}
	if m.Untimed == 0 {
		l.Waiting = append(l.Waiting, next)
	}
	return refused
}

// sortWaiting merges the marks from this position on into the earlier ones, in one pass. Each goes after all that
// are no later.
func (l *Log) sortWaiting(from int) {
	added := slices.Clone(l.Waiting[from:])
	slices.SortStableFunc(added, func(a, b mark) int { return cmp.Compare(a.At, b.At) })
	for i, m := range slices.Backward(added) {
		place := sort.Search(from, func(j int) bool { return l.Waiting[j].At > m.At })
		copy(l.Waiting[place+i+1:], l.Waiting[place:from])
		l.Waiting[place+i] = m
		from = place
	}
}

// sender is nil if there are too many.
func (l *Log) sender(process Process) *sender {
	i := slices.IndexFunc(l.Senders, func(s sender) bool { return s.Process == process })
	switch {
	case i >= 0:
		return &l.Senders[i]
	case len(l.Senders) == MaxProcesses:
		return nil
	}
	l.Senders = append(l.Senders, sender{Process: process})
	return &l.Senders[len(l.Senders)-1]
}

// advance reports whether the mark with this serial is new, and notes it if some before it never came.
func (l *Log) advance(s *sender, serial uint64) (isNew bool) {
	if serial == 0 {
		return true
	}
	if serial <= s.Serial {
		return false
	}
	if s.Serial > 0 && serial > s.Serial+1 {
		l.Refused = cmp.Or(l.Refused, "some never came, or came just before the sidecar was killed")
		l.doubtOpen()
	}
	s.Serial = serial
	return true
}

func (l *Log) doubtOpen() {
	for _, o := range l.Open {
		l.tally(o.Name).Doubtful = true
	}
}

// Processes lists those whose exit the log must be told of.
func (l *Log) Processes() (processes []Process) {
	for _, s := range l.Senders {
		processes = append(processes, s.Process)
	}
	return processes
}

// Exited ends the phases that a process has left open. They are doubtful, as it is not known when it went.
func (l *Log) Exited(process Process, now time.Duration) {
	l.Senders = slices.DeleteFunc(l.Senders, func(s sender) bool { return s.Process == process })
	// No mark is later than now, so the order holds.
	l.Waiting = append(l.Waiting, mark{key: key{Process: process}, At: now, Exit: true, Doubtful: true, arrived: now})
}

// Settle enters up to so many of the marks whose energy is known, and says how many it did. listening is when this
// sidecar began to read the sensors.
func (l *Log) Settle(now, listening time.Duration, courses Courses, most int) (entered int) {
	courses = courses.remembered()
	for ; entered < min(most, len(l.Waiting)); entered++ {
		m := l.Waiting[entered]
		overdue := now-max(m.arrived, listening) > patience
		if m.At > now-holdTime || (!overdue && !l.bookedUntil(m.At)) {
			break
		}
		l.enter(m, courses)
	}
	l.Waiting = l.Waiting[entered:]
	return entered
}

// Flush enters every mark, as no later than end.
func (l *Log) Flush(end time.Duration, courses Courses) {
	courses = courses.remembered()
	for _, m := range l.Waiting {
		m.At = min(m.At, end)
		l.enter(m, courses)
	}
	l.Waiting = nil
}

// Result gives the figures of a process's phase with this id. It is false if there is none, or no longer.
func (l *Log) Result(process Process, id string) (api.Marked, bool) {
	k := key{Process: process, ID: id}
	waiting := slices.ContainsFunc(l.Waiting, func(m mark) bool { return m.key == k })
	if waiting || slices.ContainsFunc(l.Open, func(o open) bool { return o.key == k }) {
		return api.Marked{}, true
	}
	result, found := l.results[k]
	return result, found
}

func (l *Log) keepResult(k key, result api.Marked) {
	if l.results == nil {
		l.results = map[key]api.Marked{}
	}
	_, known := l.results[k]
	l.results[k] = result
	if !known {
		l.resultOrder = append(l.resultOrder, k)
	}
	if len(l.resultOrder) > maxResults {
		delete(l.results, l.resultOrder[0])
		l.resultOrder = l.resultOrder[1:]
	}
}

// clone has no results.
func (l *Log) clone() *Log {
	c := &Log{
		Waiting: slices.Clone(l.Waiting), Open: slices.Clone(l.Open), Trails: map[string][]Point{},
		Entered: l.Entered, Outside: l.Outside, Refused: l.Refused,
	}
	for sensor, trail := range l.Trails {
		c.Trails[sensor] = slices.Clone(trail)
	}
	for _, t := range l.Tallies {
		copied := *t
		copied.Counts, copied.Series = maps.Clone(t.Counts), slices.Clone(t.Series)
		copied.Members = slices.Clone(t.Members)
		copied.AlsoWithin = slices.Clone(t.AlsoWithin)
		c.Tallies = append(c.Tallies, &copied)
	}
	return c
}
