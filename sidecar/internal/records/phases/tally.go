package phases

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// The most entries in one phase's series, and in all of a step's.
const (
	MaxSeries    = 128
	MaxAllSeries = 1024
)

// maxAlsoWithin bounds the further outer phases that one name remembers.
const maxAlsoWithin = 8

// pauseWeight makes brief stretches in a row measurable as one if their pauses are under a tenth of their time.
const pauseWeight = 10

// tally is the total for one name. The phase lasts while any rank is in it.
type tally struct {
	Name     string             `json:"name"`
	Within   string             `json:"within,omitempty"`
	Counts   map[string]float64 `json:"counts,omitempty"`
	Times    int                `json:"times"`
	Untimed  int                `json:"untimed,omitempty"`
	Doubtful bool               `json:"doubtful,omitempty"`
	Used     level              `json:"used"`
	Alone    level              `json:"alone"`  // the part of Used in which no other phase was open
	Needed   time.Duration      `json:"needed"` // the least time that its edges leave measurable

	AlsoWithin []string `json:"also_within,omitempty"`

	Series []stretch `json:"series,omitempty"`
	Stride int       `json:"stride"` // how many stretches an entry of the series may hold

	Holders int   `json:"holders,omitempty"` // how many of the open phases have this name
	Since   level `json:"since"`             // up to which Used goes
	Members []key `json:"members,omitempty"` // the ranks and processes that have taken part in the present stretch
}

type stretch struct {
	Start time.Duration `json:"start"`
	End   time.Duration `json:"end"`
	Used  level         `json:"used"`
	Times int           `json:"times"`
}

// open is a phase that one rank or process is in.
type open struct {
	key
	Name     string `json:"name"`
	Since    level  `json:"since"`
	Doubtful bool   `json:"doubtful,omitempty"`
}

func (l *Log) tally(name string) *tally {
	i := slices.IndexFunc(l.Tallies, func(t *tally) bool { return t.Name == name })
	if i < 0 {
		return nil
	}
	return l.Tallies[i]
}

// tallyOrNew is nil if there are too many names.
func (l *Log) tallyOrNew(name string) *tally {
	t := l.tally(name)
	if t == nil && len(l.Tallies) < MaxNames {
		t = &tally{Name: name, Stride: 1}
		l.Tallies = append(l.Tallies, t)
	}
	return t
}

// count adds a mark's counts, and says why if it leaves one out.
func (t *tally) count(m api.PhaseMark) (refused string) {
	t.Untimed += m.Untimed
	if t.Counts == nil && len(m.Counts) > 0 {
		t.Counts = map[string]float64{}
	}
	for _, name := range slices.Sorted(maps.Keys(m.Counts)) {
		_, known := t.Counts[name]
		if known || len(t.Counts) < api.MaxCounts {
			t.Counts[name] += m.Counts[name]
		} else {
			refused = fmt.Sprintf("a phase has at most %d names of counts", api.MaxCounts)
		}
	}
	return refused
}

// enter applies a mark. One that is older than the last counts from then.
func (l *Log) enter(m mark, courses Courses) {
	now, sure := l.levelAt(max(m.At, l.Entered.At), courses)
	doubtful := m.Doubtful || !sure || now.At-m.At > lateness
	l.advanceTo(now)
	ends := func(o open) bool { return o.key == m.key || (m.Exit && o.Process == m.Process) }
	for _, o := range l.Open {
		if ends(o) {
			l.end(o, doubtful)
		}
	}
	l.Open = slices.DeleteFunc(l.Open, ends)
	switch {
	case m.Name == "":
	case len(l.Open) == MaxOpen:
		l.Refused = cmp.Or(l.Refused, fmt.Sprintf("a step has at most %d phases open at once", MaxOpen))
		l.tally(m.Name).Untimed++
	default:
		l.begin(open{key: m.key, Name: m.Name, Since: now, Doubtful: doubtful})
	}
}

// advanceTo notes what was used since the last mark, if that was in no phase or in only one.
func (l *Log) advanceTo(now level) {
	used := now.minus(l.Entered)
	l.Entered = now
	if len(l.Open) == 0 {
		l.Outside = l.Outside.plus(used)
		return
	}
	t := l.tally(l.Open[0].Name)
	if t.Holders == len(l.Open) {
		t.Alone = t.Alone.plus(used)
	}
}

// begin starts a new stretch, unless the rank only joins the others in theirs.
func (l *Log) begin(o open) {
	t := l.tally(o.Name)
	t.Doubtful = t.Doubtful || o.Doubtful
	t.noteOuter(l.enclosing(o))
	member := key{Process: o.Process, Rank: o.Rank}
	t.catchUp(l.Entered)
	if t.Holders == 0 || slices.Contains(t.Members, member) {
		t.startStretch()
		l.shortenSeries(t)
	}
	if len(t.Members) < MaxOpen {
		t.Members = append(t.Members, member)
	}
	t.Holders++
	l.Open = append(l.Open, o)
}

func (t *tally) noteOuter(name string) {
	switch {
	case t.Times == 0:
		t.Within = name
	case name != t.Within && !slices.Contains(t.AlsoWithin, name) && len(t.AlsoWithin) < maxAlsoWithin:
		t.AlsoWithin = append(t.AlsoWithin, name)
	}
}

// enclosing names the latest phase that is open around this one: its process's own, or else a rank's.
func (l *Log) enclosing(inner open) string {
	var own, ofRank string
	for _, o := range l.Open {
		switch {
		case inner.ID == "" || o.Name == inner.Name:
		case o.ID == "":
			ofRank = o.Name
		case o.Process == inner.Process:
			own = o.Name
		}
	}
	return cmp.Or(own, ofRank)
}

func (l *Log) end(o open, doubtful bool) {
	t := l.tally(o.Name)
	t.Doubtful = t.Doubtful || doubtful
	t.catchUp(l.Entered)
	t.Holders--
	if t.Holders == 0 {
		t.Members = nil
	}
	if o.ID == "" {
		return
	}
	used := l.Entered.minus(o.Since)
	result := api.Marked{Settled: true, Seconds: used.At.Seconds()}
	if !doubtful && !o.Doubtful && used.Gap == 0 {
		result.Joules = l.joules(used, api.ShortestPhase)
	}
	l.keepResult(o.key, result)
}

// catchUp adds what was used until now, if the phase is open.
func (t *tally) catchUp(now level) {
	if t.Holders > 0 {
		used := now.minus(t.Since)
		t.Used = t.Used.plus(used)
		last := &t.Series[len(t.Series)-1]
		last.Used = last.Used.plus(used)
		last.End = now.At
	}
	t.Since = now
}

func (t *tally) startStretch() {
	t.Times++
	t.Members = nil
	next := stretch{Start: t.Since.At, End: t.Since.At, Times: 1}
	if len(t.Series) == 0 {
		t.Needed = api.ShortestPhase
		t.Series = []stretch{next}
		return
	}
	last := &t.Series[len(t.Series)-1]
	t.Needed += min(pauseWeight*(next.Start-last.End), api.ShortestPhase)
	if last.Times < t.Stride {
		last.Times++
	} else {
		t.Series = append(t.Series, next)
	}
}

// shortenSeries keeps to the limits after this tally's series has grown.
func (l *Log) shortenSeries(grown *tally) {
	if len(grown.Series) > MaxSeries {
		grown.halveSeries()
	}
	longest, all := grown, 0
	for _, t := range l.Tallies {
		all += len(t.Series)
		if len(t.Series) > len(longest.Series) {
			longest = t
		}
	}
	if all > MaxAllSeries {
		longest.halveSeries()
	}
}

// halveSeries joins neighbours in pairs.
func (t *tally) halveSeries() {
	var joined []stretch
	for pair := range slices.Chunk(t.Series, 2) {
		first := pair[0]
		for _, second := range pair[1:] {
			first = stretch{first.Start, second.End, first.Used.plus(second.Used), first.Times + second.Times}
		}
		joined = append(joined, first)
	}
	t.Series = joined
	t.Stride *= 2
}
