package render

import (
	"cmp"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// clockCorrection is how far one node's dates for an instant may differ: its boot time follows the wall clock.
const clockCorrection = time.Second

// Join sorts records with one id into runs, oldest first, and keeps unrelated jobs apart. A record that is there
// twice counts once. A run has no records of its own if only its steps' were given.
func Join(records []api.Usage) []Run {
	records = slices.Clone(records)
	slices.SortStableFunc(records, func(a, b api.Usage) int {
		return cmp.Or(a.Start.Compare(b.Start), strings.Compare(b.Step, a.Step))
	})
	var all []*candidate
	byKey := map[runKey][]*candidate{}
	for _, s := range staysOf(withoutCopies(records)) {
		key := keyOf(*s[0])
		c := choose(byKey[key], s)
		if c == nil {
			c = newCandidate()
			all = append(all, c)
			byKey[key] = append(byKey[key], c)
		}
		c.add(s)
	}
	var runs []Run
	for _, c := range all {
		runs = append(runs, runOf(c.records))
	}
	return runs
}

// nodeKey groups the records of one step, or of the job itself, on nodes of one name.
type nodeKey struct {
	runKey
	node, step string
}

// withoutCopies keeps one copy of each record, and prefers a finished one, and then a live one to one that was
// published. The records must come oldest first.
func withoutCopies(records []api.Usage) (kept []*api.Usage) {
	seen := map[nodeKey][]*api.Usage{}
	for i := range records {
		record := &records[i]
		key := nodeKey{keyOf(*record), record.Node, record.Step}
		earlier := latestBeside(seen[key], record)
		switch {
		case earlier == nil || !covers(earlier, record.Start):
			kept = append(kept, record)
			seen[key] = append(seen[key], record)
		case earlier.End.IsZero() && record.Published == nil:
			*earlier = *record
		}
	}
	return kept
}

// latestBeside is the last of these that can be from the same stay as the record, or nil.
func latestBeside(others []*api.Usage, record *api.Usage) *api.Usage {
	for _, other := range slices.Backward(others) {
		if mayShareStay(*other, *record) {
			return other
		}
	}
	return nil
}

// covers reports whether a record that had started by this time had not ended.
func covers(record *api.Usage, t time.Time) bool {
	return record.End.IsZero() || record.Start.Equal(t) || t.Before(record.End)
}

// stay is a job's record on one node, followed by those of the steps that ran there meanwhile. A step whose
// job's record is not there is a stay of its own.
type stay []*api.Usage

// staysOf groups records into stays. They must come oldest first, and the stays keep that order.
func staysOf(records []*api.Usage) []stay {
	jobs := map[nodeKey][]*api.Usage{}
	for _, record := range records {
		if record.Step == "" {
			key := nodeKey{runKey: keyOf(*record), node: record.Node}
			jobs[key] = append(jobs[key], record)
		}
	}
	var stays []stay
	steps := map[*api.Usage][]*api.Usage{}
	for _, record := range records {
		job := jobAround(jobs[nodeKey{runKey: keyOf(*record), node: record.Node}], record)
		if job == nil {
			stays = append(stays, stay{record})
		} else {
			steps[job] = append(steps[job], record)
		}
	}
	for i, s := range stays {
		stays[i] = append(s, steps[s[0]]...)
	}
	return stays
}

// jobAround finds, among a node's job records, the one in whose time a step started. Otherwise it is nil.
func jobAround(jobs []*api.Usage, step *api.Usage) *api.Usage {
	if step.Step == "" {
		return nil
	}
	latest := step.Start.Add(clockCorrection)
	started := sort.Search(len(jobs), func(i int) bool { return jobs[i].Start.After(latest) })
	job := latestBeside(jobs[:started], step)
	if job == nil || !covers(job, step.Start) {
		return nil
	}
	return job
}

// runOf arranges one run's records, and gives each the names that only some nodes know.
func runOf(records []*api.Usage) (r Run) {
	slices.SortStableFunc(records, func(a, b *api.Usage) int { return a.Start.Compare(b.Start) })
	scriptName, anyName, task := namesIn(records)
	component := componentIn(records)
	steps := map[string]int{}
	for _, record := range records {
		record.ArrayTask = task
		record.Component = component
		if record.Step == "" {
			record.Name = cmp.Or(scriptName, record.Name, anyName)
			r.Records = append(r.Records, *record)
			continue
		}
		i, known := steps[record.Step]
		if !known {
			i = len(r.Steps)
			steps[record.Step] = i
			r.Steps = append(r.Steps, Run{})
		}
		r.Steps[i].Records = append(r.Steps[i].Records, *record)
	}
	slices.SortStableFunc(r.Records, byNode)
	for _, step := range r.Steps {
		slices.SortStableFunc(step.Records, byNode)
	}
	return r
}

// namesIn gives the job's name as its script has it and as any node has it, and its array task.
func namesIn(records []*api.Usage) (scriptName, anyName, task string) {
	for _, record := range records {
		task = cmp.Or(record.Ran().ArrayTask, task, record.ArrayTask)
		if isScript(record.Step) {
			scriptName = cmp.Or(scriptName, record.Name)
		} else if record.Step == "" {
			anyName = cmp.Or(anyName, record.Name)
		}
	}
	return scriptName, anyName, task
}

// componentIn gives the job's label as a component of a heterogeneous job, if any node knows it.
func componentIn(records []*api.Usage) (label string) {
	for _, record := range records {
		label = cmp.Or(label, record.Component)
	}
	return label
}

func byNode(a, b api.Usage) int { return strings.Compare(a.Node, b.Node) }

func isScript(step string) bool { return step == "batch" || step == "interactive" }

// lastsAsItsJob reports whether the step's end is its job's.
func lastsAsItsJob(step string) bool { return isScript(step) || step == "extern" }
