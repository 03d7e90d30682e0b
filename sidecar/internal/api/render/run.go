// Package render puts records into words and pictures: the summary, show, diff, the page and top.
package render

import (
	"cmp"
	"slices"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/snapshot"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

// Run is one run of a job or a step, joined over its nodes.
type Run struct {
	// Records has one for each node, or without PrologFlags=Contain, for each stretch of time on it.
	Records []api.Usage
	Steps   []Run // of a job
}

// Step finds one of a job's steps.
func (r Run) Step(id string) (Run, bool) {
	i := slices.IndexFunc(r.Steps, func(step Run) bool { return step.first().Step == id })
	if i < 0 {
		return Run{}, false
	}
	return r.Steps[i], true
}

func (r Run) first() api.Usage { return r.Records[0] }

// ID is as in sacct's JobIDRaw.
func (r Run) ID() string { return r.first().ID() }

func (r Run) title() string {
	first := r.first()
	switch {
	case first.Job == 0:
		return "the command"
	case first.Step != "":
		return "step " + first.Label()
	default:
		return "job " + first.Label()
	}
}

// name is a job's own, and not that of its only step.
func (r Run) name() string {
	main := r.main().first()
	if main.Step == r.first().Step || isScript(main.Step) {
		return cmp.Or(r.first().Name, r.ran().Name)
	}
	return r.first().Name
}

// shownName is as in sacct's JobName, and is for people. Scripts get name, which for a step may be its job's.
func (r Run) shownName() string {
	if r.first().Step == "" {
		return r.name()
	}
	return r.first().ShownName()
}

// arrayTask is empty for any other job.
func (r Run) arrayTask() string { return cmp.Or(r.ran().ArrayTask, r.first().ArrayTask) }

// cluster is empty if only older releases recorded the run.
func (r Run) cluster() (name string) {
	for _, record := range r.Records {
		name = cmp.Or(name, record.Cluster)
	}
	return name
}

// main is the step that says what a job ran: its script, or its only srun.
func (r Run) main() Run {
	others := slices.DeleteFunc(slices.Clone(r.Steps), func(step Run) bool { return step.first().Step == "extern" })
	for _, step := range others {
		if isScript(step.first().Step) || len(others) == 1 {
			return step
		}
	}
	return r
}

// ran is what was run, with the worst exit of any node.
func (r Run) ran() snapshot.Step {
	main := r.main()
	ran := main.first().Ran()
	for _, record := range main.Records {
		exit := record.Ran().Exit
		noFailureYet := ran.Exit == nil || *ran.Exit == snapshot.Exit{}
		if exit != nil && noFailureYet {
			ran.Exit = exit
		}
	}
	for _, record := range r.Records {
		own := record.Ran()
		if own.NodeCount > 0 {
			ran.Nodes = cmp.Or(own.Nodes, ran.Nodes)
			ran.NodeCount = own.NodeCount
		}
	}
	if isScript(r.first().Step) {
		ran.Nodes = r.first().Node
		ran.NodeCount = 1
	}
	return ran
}

func (r Run) nodes() []string {
	var names []string
	for _, record := range r.Records {
		names = append(names, record.Node)
	}
	return slices.Compact(names)
}

// missingNodes counts the nodes that it ran on, but from which there is no record.
func (r Run) missingNodes() int { return max(0, r.ran().NodeCount-len(r.nodes())) }

// Joules are its GPUs', whatever Slurm was told. They are nil if nothing was measured.
func (r Run) Joules() *float64 { return r.sum(api.Usage.GPUEnergy) }

func (r Run) doubtful() bool {
	return slices.ContainsFunc(r.gpus(), func(g gpuUse) bool { return g.Doubtful })
}

func (r Run) running() bool {
	return slices.ContainsFunc(r.Records, func(u api.Usage) bool { return u.End.IsZero() })
}

func endOf(u api.Usage) time.Time {
	switch {
	case !u.End.IsZero():
		return u.End
	case u.Published != nil:
		return u.Published.AsOf
	default:
		return time.Now()
	}
}

func (r Run) span() (start, end time.Time) {
	start = r.first().Start
	for _, record := range r.Records {
		if record.Start.Before(start) {
			start = record.Start
		}
		if endOf(record).After(end) {
			end = endOf(record)
		}
	}
	return start, end
}

func (r Run) elapsed() time.Duration {
	start, end := r.span()
	return end.Sub(start)
}

// meanWatts is its GPUs'. It is nil unless all of the time was measured.
func (r Run) meanWatts() *float64 {
	gaps := slices.ContainsFunc(r.gpus(), func(g gpuUse) bool { return g.GapSeconds > 0 })
	joules := r.Joules()
	if joules != nil && !gaps && r.elapsed() >= time.Millisecond {
		return new(*joules / r.elapsed().Seconds())
	}
	return nil
}

func energy(joules float64) string { return term.Energy(joules) + " (" + term.Joules(joules) + ")" }
