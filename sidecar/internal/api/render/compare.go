package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// Entry is one of the runs to be compared.
type Entry struct {
	Label string
	Run   *Run   // nil if it has no record
	State string // sacct's, if it is known
}

// Comparison ranks runs by their energy, or by their time.
type Comparison struct {
	// Energy says whose it is: "gpu", "host" or "node", which is both.
	Energy string     `json:"energy"`
	Per    string     `json:"per,omitempty"`
	Runs   []Compared `json:"runs"` // the best first, and those with no rank last
}

// Compared is one run in a Comparison. A figure is null if it is not known.
type Compared struct {
	Run  string `json:"run"`
	Name string `json:"name"`
	Rank *int   `json:"rank"`
	// Unbeaten is set if no other ranked run is better in time or energy without being worse in the other.
	Unbeaten  bool   `json:"unbeaten"`
	Outcome   string `json:"outcome"`
	NotRanked string `json:"not_ranked,omitempty"` // why not
	Doubtful  bool   `json:"doubtful"`
	// These have only what is not the same in all the runs.
	Arguments []string `json:"arguments"`
	Variables []string `json:"variables"`
	Caps      string   `json:"caps"`
	GPUs      string   `json:"gpus"`

	Seconds     *float64 `json:"seconds"`
	Joules      *float64 `json:"joules"`
	MeanWatts   *float64 `json:"mean_watts"`
	BusyPercent *float64 `json:"busy_percent"`
	// Count is the work that its phases gave under the name in Per. The next two are the whole run's, divided by it.
	Count       *float64 `json:"count,omitempty"`
	JoulesEach  *float64 `json:"joules_each,omitempty"`
	SecondsEach *float64 `json:"seconds_each,omitempty"`
}

// Compare ranks the entries, by time if byTime is set. With a count's name in per, it goes by the figures for each.
func Compare(entries []Entry, per string, byTime bool) Comparison {
	var runs []Run
	for _, entry := range entries {
		if entry.Run != nil {
			runs = append(runs, *entry.Run)
		}
	}
	c := Comparison{Energy: comparedEnergy(runs), Per: per}
	arguments := differing(runs, Run.arguments)
	variables := differing(runs, Run.variables)
	caps := differing(runs, whole(Run.CapsInBrief))
	gpus := differing(runs, whole(Run.models))
	i := 0
	for _, entry := range entries {
		if entry.Run == nil {
			c.Runs = append(c.Runs, Compared{
				Run: entry.Label, Outcome: stateWord(entry.State), NotRanked: "no record",
				Arguments: []string{}, Variables: []string{},
			})
			continue
		}
		row := c.measure(entry)
		row.Arguments = arguments[i]
		row.Variables = variables[i]
		row.Caps = strings.Join(caps[i], "")
		row.GPUs = strings.Join(gpus[i], "")
		c.Runs = append(c.Runs, row)
		i++
	}
	c.rank(byTime)
	return c
}

// whole makes one choice of a text about a run.
func whole(say func(Run) string) func(Run) []choice {
	return func(r Run) []choice { return []choice{{text: say(r)}} }
}

// comparedEnergy is what the runs were billed for, as long as that is the same for all of them.
func comparedEnergy(runs []Run) string {
	billedForHost := func(r Run) bool { return !r.basesDiffer() && basisOf(r.first()) == api.NodeBasis }
	alike := len(distinct(runs, Run.coverage)) == 1 && runs[0].coverage() != mixedHost
	switch {
	case alike && !slices.ContainsFunc(runs, Run.heldGPUs):
		return "host"
	case alike && !slices.ContainsFunc(runs, func(r Run) bool { return !billedForHost(r) }):
		return "node"
	default:
		return "gpu"
	}
}

func (c Comparison) measure(entry Entry) Compared {
	r := *entry.Run
	seconds := r.elapsed().Seconds()
	row := Compared{
		Run: entry.Label, Name: r.shownName(), Outcome: r.outcome(), Seconds: &seconds,
		BusyPercent: overGPUs(r.gpus(), average, gpuUse.busy),
	}
	if entry.State != "" && entry.State != "COMPLETED" && (entry.State != "FAILED" || !r.failed()) {
		row.Outcome = stateWord(entry.State)
	}
	gaps := false
	if c.Energy != "host" && r.heldGPUs() {
		row.Joules = r.Joules()
		row.Doubtful = r.doubtful()
		gaps = r.gpusInPart()
	}
	if c.Energy != "gpu" {
		row.Joules = r.sum(func(u api.Usage) *float64 { return plus(u.HostJoules, u.GPUEnergy()) })
		row.Doubtful = row.Doubtful || r.hostDoubtful()
		gaps = gaps || r.hostGap() > 0
	}
	if row.Joules != nil && !gaps && seconds > 0 {
		row.MeanWatts = new(*row.Joules / seconds)
	}
	count, isClear := r.counted(c.Per)
	if count > 0 {
		row.Count = &count
		row.SecondsEach = new(seconds / count)
	}
	if count > 0 && row.Joules != nil {
		row.JoulesEach = new(*row.Joules / count)
	}
	row.NotRanked = c.whyNotRanked(entry, row, gaps, isClear)
	return row
}

// plus is nil if either is.
func plus(a, b *float64) *float64 {
	if a == nil || b == nil {
		return nil
	}
	return new(*a + *b)
}

// stateWord is sacct's state without what may follow it, as in "CANCELLED by 0".
func stateWord(state string) string {
	word, _, _ := strings.Cut(state, " ")
	return strings.ToLower(strings.ReplaceAll(word, "_", " "))
}

func (r Run) failed() bool {
	exit := r.ran().Exit
	return exit != nil && exit.Code+exit.Signal != 0
}

// failedStep is the first of its sruns that failed, or empty. A script may end well after that.
func (r Run) failedStep() string {
	i := slices.IndexFunc(r.Steps, func(step Run) bool { return step.first().Step != "extern" && step.failed() })
	if i < 0 {
		return ""
	}
	return r.Steps[i].first().Step
}

// gpusInPart reports whether some of its GPUs, nodes or time are not in its figure.
func (r Run) gpusInPart() bool {
	short := func(u api.Usage) bool { return u.Partial || u.Interrupted || u.UnmeteredGPUs > 0 }
	hasGap := func(g gpuUse) bool { return g.GapSeconds > 0 }
	return slices.ContainsFunc(r.Records, short) || slices.ContainsFunc(r.gpus(), hasGap)
}

// counted adds up one of its phases' counts, over its steps and nodes. A script's count is of the same work as its
// steps', so it is used only if they have none. The total is 0 if it is not clear.
func (r Run) counted(name string) (total float64, isClear bool) {
	ofScript, ofSteps := r.StepPhases()
	for _, phases := range [][]api.Phase{r.Phases(), ofSteps, ofScript} {
		total, isClear = countIn(phases, name)
		if total > 0 || !isClear {
			break
		}
	}
	return total, isClear
}

// countIn leaves out a phase that lies inside another with that count, as a batch does inside its epoch. The total is
// not clear if only a part of a phase does.
func countIn(phases []api.Phase, name string) (total float64, isClear bool) {
	byName := map[string]api.Phase{}
	for _, phase := range phases {
		byName[phase.Name] = phase
	}
	for _, phase := range phases {
		if phase.Counts[name] == 0 {
			continue
		}
		inside, outside := placesOf(phase, byName, name)
		if inside && outside {
			return 0, false
		}
		if !inside {
			total += phase.Counts[name]
		}
	}
	return total, true
}

// placesOf reports whether a phase ran inside others that have this count, and whether it ran outside all of those.
func placesOf(phase api.Phase, byName map[string]api.Phase, count string) (inside, outside bool) {
	seen := map[string]bool{phase.Name: true} // two steps may nest the same names both ways
	for names := phase.Outers(); len(names) > 0; names = names[1:] {
		name := names[0]
		switch {
		case seen[name]:
		case name == "":
			outside = true
		case byName[name].Counts[count] > 0:
			inside = true
		default:
			names = append(names, byName[name].Outers()...)
		}
		seen[name] = true
	}
	return inside, outside
}

// whyNotRanked is empty for a run whose figures are of all of its work. Any other would rank too well.
func (c Comparison) whyNotRanked(entry Entry, row Compared, gaps, countIsClear bool) string {
	r := *entry.Run
	switch {
	case r.running(), entry.State == "RUNNING":
		return "still running"
	case r.failed(), entry.State != "" && entry.State != "COMPLETED":
		return "failed"
	case r.failedStep() != "":
		return fmt.Sprintf("step %s failed", r.failedStep())
	case r.first().Restarts > 0 && r.first().Step == "":
		return "requeued, and this is only its last run"
	case c.Energy == "gpu" && !r.heldGPUs():
		return "no GPU"
	case valueOr(row.Joules, 0) == 0:
		return "not measured"
	case r.missingNodes() > 0:
		return "measured" + r.onSomeNodes()
	case gaps:
		return "measured only in part"
	case !countIsClear:
		return "some " + c.Per + " may be counted twice"
	case c.Per != "" && row.Count == nil:
		return "no count of " + c.Per
	default:
		return ""
	}
}

// scores are what a ranked run is judged by.
func (c Comparison) scores(row Compared) (seconds, joules float64) {
	if c.Per != "" {
		return *row.SecondsEach, *row.JoulesEach
	}
	return *row.Seconds, *row.Joules
}

// split gives the ranked runs and the others.
func (c Comparison) split() (ranked, apart []Compared) {
	for _, row := range c.Runs {
		if row.NotRanked == "" {
			ranked = append(ranked, row)
		} else {
			apart = append(apart, row)
		}
	}
	return ranked, apart
}

func (c *Comparison) rank(byTime bool) {
	ranked, apart := c.split()
	keys := func(row Compared) (first, second float64) {
		seconds, joules := c.scores(row)
		if byTime {
			return seconds, joules
		}
		return joules, seconds
	}
	slices.SortStableFunc(ranked, func(a, b Compared) int {
		a1, a2 := keys(a)
		b1, b2 := keys(b)
		return cmp.Or(cmp.Compare(a1, b1), cmp.Compare(a2, b2))
	})
	// In this order, only an earlier run can beat a later one, and the last unbeaten one is the likeliest to.
	var bestFirst, bestSecond float64
	for i := range ranked {
		first, second := keys(ranked[i])
		ranked[i].Rank = new(i + 1)
		ranked[i].Unbeaten = i == 0 || second < bestSecond || (second == bestSecond && first == bestFirst)
		if ranked[i].Unbeaten {
			bestFirst = first
			bestSecond = second
		}
	}
	c.Runs = slices.Concat(ranked, apart)
}

// CountNames lists the names of the counts that the entries' phases have.
func CountNames(entries []Entry) (names []string) {
	for _, entry := range entries {
		if entry.Run == nil {
			continue
		}
		for _, record := range Records([]Run{*entry.Run}) {
			for _, phase := range record.Phases {
				names = slices.AppendSeq(names, maps.Keys(phase.Counts))
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
