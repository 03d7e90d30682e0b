package render

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

// notableClockError is by how many seconds a node's clock must be wrong for that to be said.
const notableClockError = 30

// FleetFrame is the lines of `top --cluster`. Each table but the last has at most this many rows, or with 0, all.
func FleetFrame(fleet api.Fleet, palette term.Palette, mostRows int) []string {
	var out strings.Builder
	view := fleetView{Fleet: fleet}
	for _, node := range fleet.Nodes {
		view.severalClusters = view.severalClusters || node.Cluster != fleet.Nodes[0].Cluster
		if node.Silent {
			view.silent = append(view.silent, node)
		} else {
			view.heard = append(view.heard, node)
		}
	}
	headline := fmt.Sprintf("%s, %d silent", term.Count(len(fleet.Nodes), "node"), len(view.silent))
	fmt.Fprintf(&out, "%s  %s  %s\n", palette.Bold("Cluster"), time.Now().Format(time.TimeOnly), headline)
	printFacts(&out, palette, view.totals())
	for _, rows := range [][][]string{view.silentRows(), view.idleRows(), view.jobRows()} {
		printSome(&out, palette, rows, mostRows)
	}
	printSome(&out, palette, view.nodeRows(), 0)
	return linesOf(out.String())
}

func printSome(out *strings.Builder, palette term.Palette, rows [][]string, most int) {
	count := len(rows) - 1
	if count == 0 {
		return
	}
	if most == 0 || most > count {
		most = count
	}
	fmt.Fprintln(out)
	term.Print(out, palette, rows[:1+most], "")
	fmt.Fprint(out, unlessZero("… and %d more\n", count-most))
}

// fleetView has the nodes that are heard apart from the silent ones, whose last figures count for nothing.
type fleetView struct {
	api.Fleet
	heard, silent   []api.NodeNow
	severalClusters bool
}

func (v fleetView) label(name api.NodeName) string {
	if v.severalClusters {
		return name.Node + unlessZero("@%s", name.Cluster)
	}
	return name.Node
}

// powerSum adds up the readings that are known, and counts them.
type powerSum struct {
	watts          float64
	known, unknown int
}

func (s *powerSum) add(watts *float64) {
	if watts == nil {
		s.unknown++
		return
	}
	s.watts += *watts
	s.known++
}

// describe says what the sum lacks, which is some of these things. It is "-" if there are none at all.
func (s powerSum) describe(noun string) string {
	switch {
	case s.known+s.unknown == 0:
		return "-"
	case s.known == 0:
		return term.Unknown
	case s.unknown > 0:
		return fmt.Sprintf("%s (lacks %s)", term.Watts(s.watts), term.Count(s.unknown, noun))
	default:
		return term.Watts(s.watts)
	}
}

// gpuTally counts some GPUs.
type gpuTally struct {
	all, allocated, idle, capped int
	unjudged                     int // allocated, and of unknown busyness
	power, idlePower, limits     powerSum
}

func (t *gpuTally) add(gpus []api.GPUNow) {
	for _, g := range gpus {
		t.all++
		t.power.add(g.Watts)
		t.limits.add(g.LimitWatts)
		if g.Allocated {
			t.allocated++
		}
		if g.Allocated && g.BusyPercent == nil {
			t.unjudged++
		}
		if g.Idle() {
			t.idle++
			t.idlePower.add(g.Watts)
		}
		if g.CappedBy != "" || g.CeilingMHz != 0 {
			t.capped++
		}
	}
}

func (v fleetView) totals() (f facts) {
	var gpus gpuTally
	var hosts, meters, budgets powerSum
	var oldest float64
	for _, node := range v.heard {
		gpus.add(node.GPUs)
		hosts.add(node.HostWatts)
		meters.add(node.NodeWatts)
		budgets.add(node.BudgetWatts)
		oldest = max(oldest, node.AgeSeconds)
	}
	if gpus.all > 0 {
		f.add("GPUs", gpus.describe())
		f.add("GPU power", gpus.power.describe("GPU"))
		limits := gpus.limits.describe("GPU")
		f.add("Caps", term.Count(gpus.capped, "GPU")+" capped; the limits add up to "+limits)
	}
	if budgets.known > 0 {
		f.add("Budgets", term.Watts(budgets.watts)+" on "+term.Count(budgets.known, "node"))
	}
	if hosts.known > 0 {
		f.add("Host power", hosts.describe("node"))
	}
	if meters.known > 0 {
		f.add("Nodes' meters", meters.describe("node"))
	}
	if len(v.heard) > 0 {
		f.add("Data age", "up to "+age(oldest))
	}
	if len(v.silent) > 0 {
		f.add("Left out", term.Count(len(v.silent), "silent node"))
	}
	f.add("Not publishing", v.describeTotalsOnly())
	return f
}

func (t gpuTally) describe() string {
	count := func(n int) string { return term.Fixed(float64(n), 0) }
	const format = "%s, of which %s allocated and %s of those idle"
	text := fmt.Sprintf(format, count(t.all), count(t.allocated), count(t.idle))
	if t.idle > 0 {
		text += ", drawing " + t.idlePower.describe("GPU")
	}
	return text + unlessZero("; the busyness of %d is unknown", t.unjudged)
}

func (v fleetView) describeTotalsOnly() string {
	const mostNamed = 5
	if len(v.TotalsOnly) == 0 {
		return ""
	}
	var names []string
	for _, name := range v.TotalsOnly[:min(mostNamed, len(v.TotalsOnly))] {
		names = append(names, v.label(name))
	}
	more := unlessZero(" and %d more", len(v.TotalsOnly)-len(names))
	return join(names...) + more + " (an older sidecar, or retired)"
}

// silentRows begin with the node that fell silent last, which is the likeliest to be news.
func (v fleetView) silentRows() [][]string {
	rows := [][]string{{"SILENT NODE", "FOR", "HAD GPUS", "HAD JOBS"}}
	byAge := func(a, b api.NodeNow) int { return cmp.Compare(a.AgeSeconds, b.AgeSeconds) }
	for _, node := range slices.SortedStableFunc(slices.Values(v.silent), byAge) {
		rows = append(rows, []string{
			v.label(node.NodeName), age(node.AgeSeconds), fmt.Sprint(len(node.GPUs)), fmt.Sprint(node.JobCount),
		})
	}
	return rows
}

func (v fleetView) nodeRows() [][]string {
	rows := [][]string{{"NODE", "JOBS", "GPUS", "IDLE", "GPU POWER", "LIMITS", "CAPPED", "HOST POWER", "AGE", "NOTES"}}
	for _, node := range v.heard {
		var gpus gpuTally
		gpus.add(node.GPUs)
		host := "-"
		if node.HostMeasured {
			host = watts(node.HostWatts)
		}
		rows = append(rows, []string{
			v.label(node.NodeName), fmt.Sprint(node.JobCount), fmt.Sprint(gpus.allocated, "/", gpus.all),
			fmt.Sprint(gpus.idle), gpus.power.describe("GPU"), gpus.limits.describe("GPU"), fmt.Sprint(gpus.capped),
			host, age(node.AgeSeconds), nodeNotes(node),
		})
	}
	return rows
}

func nodeNotes(node api.NodeNow) string {
	var notes []string
	if node.Paused {
		notes = append(notes, "paused")
	}
	if node.BudgetWatts != nil {
		notes = append(notes, "budget of "+term.Watts(*node.BudgetWatts))
	}
	if node.OverWatts > 0 {
		notes = append(notes, term.Watts(node.OverWatts)+" over it")
	}
	for _, g := range node.GPUs {
		if g.Health != "ok" && !node.Paused {
			notes = append(notes, g.Label+" "+g.Health)
		}
	}
	if math.Abs(node.ClockAheadSeconds) > notableClockError {
		notes = append(notes, "its clock is off by "+age(math.Abs(node.ClockAheadSeconds)))
	}
	return join(append(notes, node.Faults...)...)
}
