package render

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

const phasesInSummary = 8

// phaseRows is the table of a job's, a step's or a command's phases, with its header.
func (r Run) phaseRows() [][]string {
	rows := [][]string{{"PHASE", "TIMES", "TIME", "GPU ENERGY", "MEAN", "WORK"}}
	ofScript, ofSteps := r.StepPhases()
	suffix := ""
	if len(ofSteps) > 0 {
		suffix = " (script)"
	}
	rows = append(rows, nestedRows(ofScript, suffix)...)
	rows = append(rows, nestedRows(slices.Concat(ofSteps, r.Phases()), "")...)

	marked := r.markedSteps()
	if len(marked) == 1 {
		outside := marked[0].OutsidePhases()
		energy := term.Or(outside.Joules, term.Energy)
		rows = append(rows, []string{"(outside them)", "", term.Seconds(outside.Seconds), energy, "", ""})
	}
	return rows
}

// briefPhases gives the table and the notes for show, which has only the first steps of a job with many. Their
// phases would not be the job's, so only the script's are listed then.
func (r Run) briefPhases() (rows [][]string, notes []string) {
	isNumbered := func(step Run) bool { return !lastsAsItsJob(step.first().Step) }
	if len(r.Steps) > stepsListed && slices.ContainsFunc(r.markedSteps(), isNumbered) {
		notes = []string{"Its steps have phases, which --phases adds up."}
		r.Steps = slices.DeleteFunc(slices.Clone(r.Steps), isNumbered)
	}
	return r.phaseRows(), append(notes, r.phaseNotes()...)
}

// markedSteps are the run itself if it has phases, and otherwise those of its steps that have.
func (r Run) markedSteps() []Run {
	return slices.DeleteFunc(slices.Concat([]Run{r}, r.Steps), func(step Run) bool {
		return !slices.ContainsFunc(step.Records, func(record api.Usage) bool { return len(record.Phases) > 0 })
	})
}

// OutsidePhases is what a step used in no phase, on all of its nodes. That includes all of a node that has none.
func (r Run) OutsidePhases() api.Outside {
	total := api.Outside{Joules: new(0.0)}
	for _, record := range r.Records {
		outside := valueOr(record.OutsidePhases, api.Outside{Joules: record.GPUEnergy()})
		total.Seconds = max(total.Seconds, outside.Seconds)
		total.Joules = addKnown(total.Joules, outside.Joules)
		total.Refused = cmp.Or(total.Refused, outside.Refused)
	}
	return total
}

// nestedRows indents each phase that always began inside the same other one, and puts it under that one.
func nestedRows(phases []api.Phase, suffix string) (rows [][]string) {
	listed := map[string]bool{}
	var list func(phase api.Phase, indent string)
	list = func(phase api.Phase, indent string) {
		if listed[phase.Name] {
			return
		}
		listed[phase.Name] = true
		rows = append(rows, []string{
			indent + phase.Name + suffix + severalOuters(phase), term.Fixed(float64(phase.Times+phase.Untimed), 0),
			phaseTime(phase), phaseEnergy(phase), term.Or(phaseWatts(phase), term.Watts), phaseWork(phase),
		})
		for _, inner := range phases {
			if inner.Within == phase.Name && len(inner.AlsoWithin) == 0 {
				list(inner, indent+"  ")
			}
		}
	}
	for _, phase := range phases {
		list(phase, "")
	}
	return rows
}

// severalOuters says where a phase ran, if it cannot be listed under one other.
func severalOuters(phase api.Phase) string {
	if len(phase.AlsoWithin) == 0 {
		return ""
	}
	names := term.Clip(inWords(sortedOnce(phase.Outers())), 40)
	if slices.Contains(phase.Outers(), "") {
		return " (partly in " + names + ")"
	}
	return " (in " + names + ")"
}

func phaseTime(phase api.Phase) string {
	if phase.Untimed > 0 {
		return "over " + term.Seconds(phase.Seconds)
	}
	return term.Seconds(phase.Seconds)
}

func phaseEnergy(phase api.Phase) string {
	switch {
	case phase.Untimed > 0:
		return "marked too often to measure"
	case phase.TooShort:
		return "too short to measure"
	case phase.Joules == nil:
		return "not measured"
	}
	var doubts []string
	if phase.Doubtful {
		doubts = append(doubts, "doubtful")
	}
	if phase.GapSeconds > 0 {
		doubts = append(doubts, "lacks "+term.Seconds(phase.GapSeconds))
	}
	return term.Energy(*phase.Joules) + unlessZero(" (%s)", join(doubts...))
}

func phaseWatts(phase api.Phase) *float64 {
	if phase.Joules == nil || phase.GapSeconds > 0 || phase.Seconds <= 0 {
		return nil
	}
	return new(*phase.Joules / phase.Seconds)
}

// phaseWork gives each count, with the joules for one.
func phaseWork(phase api.Phase) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(phase.Counts)) {
		count := phase.Counts[name]
		part := term.Number(count) + " " + name
		if count >= 1 && count == float64(int64(count)) {
			part = term.Fixed(count, 0) + " " + name
		}
		if count > 0 && phaseWatts(phase) != nil {
			part += " at " + joulesEach(*phase.Joules/count) + " each"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "; ")
}

// joulesEach has a prefix only for a very small figure, as for a count of tokens or operations.
func joulesEach(joules float64) string {
	if joules > 0 && joules < 1e-3 {
		return spellJoules(joules)
	}
	return term.Number(joules) + " J"
}

// phaseNotes say what the phases' figures leave out.
func (r Run) phaseNotes() (notes []string) {
	for _, step := range r.markedSteps() {
		notes = append(notes, unlessZero("Some marks were left out: %s.", step.OutsidePhases().Refused))
		if lastsAsItsJob(step.first().Step) && r.ran().NodeCount > 1 {
			notes = append(notes, "The script's phases have only the GPUs of the node that it ran on.")
		}
		nodes := map[string]int{}
		for _, record := range step.Records {
			for _, phase := range record.Phases {
				nodes[phase.Name]++
			}
		}
		for _, phase := range step.Phases() {
			if nodes[phase.Name] < len(step.Records)+step.missingNodes() {
				notes = append(notes, "A phase has the GPUs only of the nodes that marked it, and some did not.")
			}
			if phase.Doubtful {
				notes = append(notes, "A doubtful phase began or ended while its GPUs were not being read, "+
					"or had a mark that came late or never.")
			}
		}
	}
	return distinct(slices.DeleteFunc(notes, func(note string) bool { return note == "" }), strings.Clone)
}

// phaseLines are for the summary of one record.
func (r Run) phaseLines() (lines []string) {
	phases := r.Phases()
	for i, phase := range phases {
		if i == phasesInSummary {
			return append(lines, fmt.Sprintf("(and %s)", counted(len(phases)-i, "more phase", "more phases")))
		}
		times := ""
		if phase.Times+phase.Untimed > 1 {
			times = term.Count(phase.Times+phase.Untimed, "time")
		}
		figures := join(times, phaseTime(phase), phaseEnergy(phase), phaseWork(phase))
		lines = append(lines, "phase "+phase.Name+": "+figures)
	}
	return lines
}

// ShowPhases prints only the phases of each run.
func ShowPhases(out io.Writer, runs []Run) {
	palette := term.PaletteOf(out)
	for _, r := range runs {
		term.Print(out, palette, r.phaseRows(), term.Printable(r.heading())+" has no phases.")
		fmt.Fprint(out, unlessZero("The data's age is %s.\n", r.dataAge()))
		for _, note := range slices.Concat(r.phaseNotes(), r.silenceNotes()) {
			fmt.Fprintln(out, palette.Warning("* "+term.Printable(note)))
		}
	}
}

// StepPhase is a phase of one step, joined over its nodes.
type StepPhase struct {
	ID       string `json:"id"`
	Restarts int    `json:"restarts"`
	api.Phase
}

// PhasesByStep lists the phases of the runs and of their steps.
func PhasesByStep(runs []Run) []StepPhase {
	all := []StepPhase{}
	for _, r := range runs {
		for _, step := range r.markedSteps() {
			for _, phase := range step.Phases() {
				all = append(all, StepPhase{step.ID(), step.first().Restarts, phase})
			}
		}
	}
	return all
}

// PhaseHeader names the columns of StepPhase.Row.
var PhaseHeader = []string{
	"JobID", "Restarts", "Phase", "Within", "Times", "Untimed", "Seconds", "Joules", "Counts", "TooShort", "Doubtful",
	"GapSeconds",
}

// Row is the phase for scripts. An unknown figure is empty.
func (p StepPhase) Row() []string {
	number := func(x float64) string { return strconv.FormatFloat(x, 'f', 3, 64) }
	joules := ""
	if p.Joules != nil {
		joules = number(*p.Joules)
	}
	var counts []string
	for _, name := range slices.Sorted(maps.Keys(p.Counts)) {
		counts = append(counts, name+"="+strconv.FormatFloat(p.Counts[name], 'f', -1, 64))
	}
	return []string{
		p.ID, strconv.Itoa(p.Restarts), p.Name, p.Within, strconv.Itoa(p.Times), strconv.Itoa(p.Untimed),
		number(p.Seconds), joules, strings.Join(counts, ","), strconv.FormatBool(p.TooShort),
		strconv.FormatBool(p.Doubtful), number(p.GapSeconds),
	}
}
