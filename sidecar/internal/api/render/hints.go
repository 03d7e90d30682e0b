package render

import (
	"fmt"
	"slices"
	"strings"
)

// totalHints say what the run is a part of, and which command gives the total.
func (r Run) totalHints() []string {
	var notes []string
	add := func(statement, purpose, job string) { notes = append(notes, statement+r.reportHint(purpose, job)) }
	first := r.first()
	missing := r.missingNodes()
	if missing > 0 {
		add(fmt.Sprintf("There is no record here from %d of its nodes.", missing), "sacct's total", first.JobLabel())
	}
	leader := r.ran().Leader
	if leader != 0 {
		add("This is one component of a heterogeneous job.", "all of them", fmt.Sprint(leader))
	}
	if array := r.Array(); array != "" {
		add("This is one task of an array.", "all of them", array)
	}
	if first.Restarts > 0 && first.Step == "" {
		add("It was requeued.", "all of its runs, on any node", first.JobLabel())
	}
	return notes
}

// Array is the id of the array that the run is a task of, or empty.
func (r Run) Array() string {
	array, _, _ := strings.Cut(r.arrayTask(), "_")
	return array
}

// reportHint is a sentence with a report's command. It is empty while the run goes on, as a report would leave it out.
func (r Run) reportHint(purpose, job string) string {
	step := r.first().Step
	if step == "extern" { // a report has it only as its job
		step = ""
	}
	switch {
	case r.running():
		return ""
	case r.first().Step == "" && !slices.ContainsFunc(r.Steps, showsJobsEnd):
		purpose += ", once it has ended" // it may only be between two steps here
	}
	// The id may have been used again since, by a job that has no record here or that this user may not see.
	_, end := r.span()
	which := unlessZero(" -M %s", r.cluster()) + " --at " + end.Local().Format("2006-01-02T15:04:05")
	return fmt.Sprintf(" For %s: %s%s", purpose, reportCommand(job, step), which)
}

func showsJobsEnd(step Run) bool { return lastsAsItsJob(step.first().Step) }

func reportCommand(job, step string) string {
	if step == "" {
		return "stepwatt report --by job -j " + job
	}
	return "stepwatt report --by step -j " + job + "." + step
}
