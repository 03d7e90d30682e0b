package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

// CurrentRun picks the last of these runs that a node says is running, or else the last. A job with the same id on
// another cluster may have come and gone since it began.
func CurrentRun(runs []Run) Run {
	isHeard := func(u api.Usage) bool { return u.End.IsZero() && !isSilent(u) }
	for _, run := range slices.Backward(runs) {
		if slices.ContainsFunc(run.Records, isHeard) {
			return run
		}
	}
	return runs[len(runs)-1]
}

// JobFrame is the lines of `top -j`: a job's total, and then each of its nodes and its running steps.
func JobFrame(r Run, palette term.Palette) []string {
	var out strings.Builder
	first := r.first()
	about := join(term.Clip(r.shownName(), 40), cmp.Or(first.User, term.UserName(first.UID)))
	state := "ended after "
	if r.running() {
		state = "running for "
	}
	heading := palette.Bold(term.Printable(r.heading()))
	clock := time.Now().Format(time.TimeOnly)
	fmt.Fprintf(&out, "%s  %s  %s, %s\n", heading, clock, term.Printable(about), state+term.Duration(r.elapsed()))
	printFacts(&out, palette, r.presentFigures())
	for _, rows := range [][][]string{r.presentNodeRows(), r.presentStepRows()} {
		if len(rows) > 1 {
			fmt.Fprintln(&out)
			term.Print(&out, palette, rows, "")
		}
	}
	for _, note := range slices.Concat(r.totalHints(), r.caveats()) {
		fmt.Fprintln(&out, palette.Warning("* "+term.Printable(note)))
	}
	return linesOf(out.String())
}

func linesOf(text string) []string { return strings.Split(strings.TrimSuffix(text, "\n"), "\n") }

func gpuWattsOf(u api.Usage) *float64  { return u.Watts }
func hostWattsOf(u api.Usage) *float64 { return hostOf(u).Watts }

// presentPower adds up the records that still run. It is unknown if that of any is, or if its node is silent.
func (r Run) presentPower(of func(api.Usage) *float64, counts func(api.Usage) bool) string {
	if !r.running() {
		return "-"
	}
	var total float64
	for _, record := range r.Records {
		if !record.End.IsZero() || !counts(record) {
			continue
		}
		if of(record) == nil || isSilent(record) {
			return term.Unknown
		}
		total += *of(record)
	}
	return term.Watts(total)
}

func (r Run) presentGPUPower() string { return r.presentPower(gpuWattsOf, hasGPUs) }

func (r Run) presentHostPower() string {
	return r.presentPower(hostWattsOf, func(u api.Usage) bool { return u.Host != nil })
}

func (r Run) presentFigures() (f facts) {
	add := func(what, power string, joules *float64) {
		if r.running() {
			f.add(what+" power", power+r.onSomeNodes())
		}
		f.add(what+" energy", term.Or(joules, energy)+r.onSomeNodes())
	}
	if !r.hostOnly() {
		add("GPU", r.presentGPUPower(), r.Joules())
	}
	if r.hasHost() {
		add("Host", r.presentHostPower(), r.hostJoules())
	}
	f.add("Data age", r.dataAge())
	return f
}

// presentColumns and presentCells are the figures of a part of the run, in the columns that the whole has.
func (r Run) presentColumns() (header []string) {
	if !r.hostOnly() {
		header = append(header, "GPUS", "GPU POWER", "GPU ENERGY", "MEAN BUSY")
	}
	if r.hasHost() {
		header = append(header, "HOST POWER", "HOST ENERGY")
	}
	return header
}

func (r Run) presentCells(part Run) (cells []string) {
	switch {
	case r.hostOnly():
	case !part.heldGPUs():
		cells = []string{"0", "-", "-", "-"}
	default:
		count := fmt.Sprint(len(part.gpus()))
		cells = []string{count, part.presentGPUPower(), part.energyCell(part.Joules(), ""), part.meanBusyness()}
	}
	switch {
	case part.hasHost():
		cells = append(cells, part.presentHostPower(), wattHours(part.hostJoules()))
	case r.hasHost():
		cells = append(cells, term.Unknown, term.Unknown)
	}
	return cells
}

// meanBusyness is over the time so far, and over the GPUs that report any.
func (r Run) meanBusyness() string {
	var sum, count float64
	for _, g := range r.gpus() {
		if g.busy() != nil {
			sum += *g.busy()
			count++
		}
	}
	if count == 0 {
		return term.Unknown
	}
	return term.Percent(sum / count)
}

func (r Run) presentNodeRows() [][]string {
	rows := [][]string{slices.Concat([]string{"NODE"}, r.presentColumns(), []string{"AGE", "CAPS"})}
	for _, record := range r.Records {
		// The job's count of nodes is not this node's, so the row has no record that is lacking.
		record.Snapshot = nil
		onNode := Run{Records: []api.Usage{record}}
		last := []string{recordAge(record), cmp.Or(onNode.CapsInBrief(), "-")}
		rows = append(rows, slices.Concat([]string{record.Node}, r.presentCells(onNode), last))
	}
	return rows
}

func recordAge(record api.Usage) string {
	switch {
	case !record.End.IsZero():
		return "ended"
	case record.Published == nil:
		return "live"
	case record.Published.Silent:
		return age(record.Published.AgeSeconds) + " (silent)"
	default:
		return age(record.Published.AgeSeconds)
	}
}

// presentStepRows leaves out the extern step, which is the job over again.
func (r Run) presentStepRows() [][]string {
	rows := [][]string{slices.Concat([]string{"STEP", "NAME", "ELAPSED", "NODES"}, r.presentColumns())}
	for _, step := range r.Steps {
		if !step.running() || step.first().Step == "extern" {
			continue
		}
		about := []string{
			step.first().Label(), term.Clip(step.shownName(), 20), term.Duration(step.elapsed()),
			fmt.Sprint(len(step.nodes())),
		}
		rows = append(rows, append(about, r.presentCells(step)...))
	}
	return rows
}
