package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

const notesInSummary = 3 // of each kind

// Location decides which command will have more to say after a summary.
type Location struct {
	OnlyOnNode bool // there is no archive
	JobGoesOn  bool // after the step
}

// Summary is a few printable lines about one node's record.
func Summary(record api.Usage, rates tariff.Tariff) []string {
	return Location{}.Summary(record, rates)
}

// Summary is like the function Summary, but its last line names the command that suits this location.
func (w Location) Summary(record api.Usage, rates tariff.Tariff) []string {
	r := Run{Records: []api.Usage{record}}
	ran := record.Ran()
	whole := ran.NodeCount <= 1 && ran.Leader == 0
	subject := r.title()
	if ran.Leader != 0 {
		subject += fmt.Sprintf(" has other components. Its part on %s alone", record.Node)
	} else if !whole {
		subject += fmt.Sprintf(" ran on %d nodes. Its part on %s alone", ran.NodeCount, record.Node)
	}

	lines := []string{subject + r.gpuSummary()}
	figures := slices.DeleteFunc(r.hostFigures(""), func(f fact) bool { return f.Label == hostPowerLabel })
	usedEnergy := r.hostJoules() != nil || (r.heldGPUs() && record.ZeroReason == "")
	if whole && usedEnergy {
		figures = append(figures, r.footprint(rates)...)
	}
	for _, f := range figures {
		lines = append(lines, strings.ToLower(f.Label)+": "+f.Text)
	}
	lines = append(lines, r.phaseLines()...)
	for _, sentence := range r.capSentences() {
		lines = append(lines, "cap: "+sentence)
	}
	for _, notes := range [][]string{r.caveats(), r.advice()} {
		more := len(notes) - notesInSummary
		if more > 0 {
			notes = append(notes[:notesInSummary], fmt.Sprintf("(and %d more of the kind)", more))
		}
		lines = append(lines, notes...)
	}

	switch {
	case record.Job == 0:
	case whole && w.OnlyOnNode:
		lines = append(lines, fmt.Sprintf("on %s, for more: stepwatt show %s", record.Node, record.Label()))
	case whole:
		lines = append(lines, "for more: stepwatt show "+record.Label())
	default:
		lines = append(lines, "for the total: "+w.totalCommand(record))
	}
	for i := range lines {
		lines[i] = term.Clip(lines[i], 200)
	}
	return lines
}

// gpuSummary is the first line of a summary, without its subject.
func (r Run) gpuSummary() string {
	joules := r.Joules()
	reason := r.first().ZeroReason
	elapsed := term.Duration(r.elapsed())
	onGPUs := ""
	if r.hasHost() {
		onGPUs = " on its GPUs"
	}
	switch {
	case r.hostOnly() && r.first().Job == 0:
		return " ran for " + elapsed + ", and no GPU was measured"
	case r.hostOnly():
		return " ran for " + elapsed + " with no GPUs"
	case !r.heldGPUs():
		return " had no GPUs"
	case joules == nil:
		return " was not measured" + onGPUs + unlessZero(": %s", reason)
	case reason != "":
		return " used 0 J" + onGPUs + ": " + reason
	}
	line := fmt.Sprintf(" used %s on %s in %s", energy(*joules), r.models(), elapsed)
	mean := r.meanWatts()
	if mean != nil {
		line += ", a mean of " + term.Watts(*mean)
	}
	return line + ", by " + r.methods()
}

// totalCommand names the step if its job will still be running, as a report leaves out such a job.
func (w Location) totalCommand(record api.Usage) string {
	job := record.JobLabel()
	step := record.Step
	leader := record.Ran().Leader
	if leader != 0 {
		job = fmt.Sprint(leader)
		if !w.JobGoesOn {
			step = ""
		}
	}
	return reportCommand(job, step)
}
