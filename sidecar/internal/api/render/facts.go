package render

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/snapshot"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

// fact is a labelled line about a run. Its text is not yet printable.
type fact struct {
	Label, Text string
	number      *float64 // for a diff
}

type facts []fact

func (f *facts) add(label, text string) {
	if text != "" {
		*f = append(*f, fact{Label: label, Text: text})
	}
}

func (f *facts) addNumber(label string, value *float64, spell func(float64) string) {
	if value != nil {
		*f = append(*f, fact{label, spell(*value), value})
	}
}

// addEach adds one fact that lists the distinct texts that say gives for the items.
func addEach[T any](f *facts, label string, items []T, say func(T) string) {
	var texts []string
	for _, item := range items {
		text := say(item)
		if text != "" && !slices.Contains(texts, text) {
			texts = append(texts, text)
		}
	}
	f.add(label, strings.Join(texts, "; "))
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./\[\]-]+$`)

// command is quoted as for a shell. Slurm runs a copy of a batch script, whose path says nothing.
func (r Run) command() string {
	words := slices.Clone(r.ran().Command)
	for i, word := range words {
		if i == 0 && r.main().first().Step == "batch" {
			words[i] = "(batch script)"
		} else if !plainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

func (r Run) outcome() string {
	exit := r.ran().Exit
	switch {
	case slices.ContainsFunc(r.Records, isSilent):
		return "running when last heard of"
	case r.running():
		return "running"
	case exit == nil:
		return ""
	case exit.Signal != 0:
		return fmt.Sprint("signal ", exit.Signal)
	default:
		return fmt.Sprint("exit ", exit.Code)
	}
}

// about says what ran under this name, for whom, where and when.
func (r Run) about(name string) (f facts) {
	first := r.first()
	ran := r.ran()
	start, _ := r.span()
	f.add("Name", name)
	f.add("Array task", r.arrayTask())
	if r.arrayTask() != "" || first.Component != "" {
		f.add("Raw id", r.ID())
	}
	if first.User != "" {
		f.add("User", first.User)
	} else {
		f.add("User", term.UserName(first.UID))
	}
	f.add("Account", first.Account)
	f.add("Cluster", r.cluster())
	f.add("Partition", first.Partition)
	f.add("Nodes", cmp.Or(ran.Nodes, strings.Join(r.nodes(), ",")))
	f.add("Earlier runs", unlessZero("%d", first.Restarts))
	f.add("Started", start.Local().Format(time.DateTime))
	f.addNumber("Elapsed", new(r.elapsed().Seconds()), term.Seconds)
	f.add("Outcome", r.outcome())
	f.add("Data age", r.dataAge())
	f.add("Command", r.command())
	f.add("Directory", ran.Directory)
	f.add("Container", ran.Container)
	f.add("Job option", ran.Claim)
	f.add("Gate", describeGate(r.main().first().Gate))
	return append(f, r.capFacts()...)
}

// describeGate says what the gate decided. It is empty for a step that was just let start.
func describeGate(gate *api.Decision) string {
	if gate == nil {
		return ""
	}
	notable := gate.Verdict != "START" || gate.WaitedFor != "" || gate.Batch+gate.Threads > 0
	if !notable {
		return ""
	}
	verdict := gate.Verdict + " (" + gate.Mode + ")"
	batch := unlessZero("batch=%d", gate.Batch)
	threads := unlessZero("threads=%d", gate.Threads)
	waited := unlessZero("after waiting "+term.Seconds(gate.WaitedSeconds)+" because %s", gate.WaitedFor)
	return join(verdict, batch, threads, gate.Reason, waited)
}

// figures has the run's energy and what follows from it. Carbon and cost are left out if a node's record is missing.
func (r Run) figures(rates tariff.Tariff) facts {
	f := slices.Concat(r.gpuFigures(), r.hostFigures(r.onSomeNodes()))
	if r.missingNodes() > 0 {
		return f
	}
	return append(f, r.footprint(rates)...)
}

func (r Run) gpuFigures() (f facts) {
	joules := r.Joules()
	switch {
	case r.hostOnly() && r.first().Job == 0:
		return facts{{Label: "Energy", Text: "no GPU was measured"}}
	case r.hostOnly():
		return facts{{"Energy", noGPU, joules}}
	case joules == nil:
		return facts{{Label: "Energy", Text: "not measured" + unlessZero(": %s", r.whyZero())}}
	}
	f.addNumber("Energy", joules, func(joules float64) string {
		return energy(joules) + r.onSomeNodes() + unlessZero(": %s", r.whyZero())
	})
	f.add("Method", r.methods())
	f.addNumber("Mean power", r.meanWatts(), term.Watts)
	return f
}

// onSomeNodes follows a figure that lacks the records of some nodes. Otherwise it is empty.
func (r Run) onSomeNodes() string {
	missing := r.missingNodes()
	if missing == 0 {
		return ""
	}
	return fmt.Sprintf(" on %d of its %d nodes", len(r.nodes()), len(r.nodes())+missing)
}

// gpuLabels are what people read for the GPUs' figures, when the host's stand beside them.
var gpuLabels = map[string]string{
	"Energy": "GPU energy", "Method": "GPU method", "Mean power": "Mean GPU power", "Power": "GPU power",
}

// gpuLabel is the label, or if the host's figures stand beside it, one that says that it is the GPUs'.
func (r Run) gpuLabel(label string) string {
	if r.hasHost() {
		return cmp.Or(gpuLabels[label], label)
	}
	return label
}

// shownFigures are the figures as people read them.
func (r Run) shownFigures(rates tariff.Tariff) facts {
	f := r.figures(rates)
	for i := range f {
		f[i].Label = r.gpuLabel(f[i].Label)
	}
	return f
}

// load sums up how hard its GPUs worked.
func (r Run) load() (f facts) {
	gpus := r.gpus()
	peakWatts := overGPUs(gpus, highest, func(g gpuUse) *float64 { return g.PeakWatts })
	coreMHz := overGPUs(gpus, average, func(g gpuUse) *float64 { return g.MeanCoreMHz })
	peakMemory := overGPUs(gpus, highest, func(g gpuUse) *float64 {
		peak, _ := g.memory()
		if peak == nil {
			return nil
		}
		return new(float64(*peak))
	})
	f.addNumber("Peak of one GPU", peakWatts, term.Watts)
	f.addNumber("Busy", overGPUs(gpus, average, gpuUse.busy), term.Percent)
	f.addNumber("Clock when busy", coreMHz, func(mhz float64) string { return term.Fixed(mhz, 0) + " MHz" })
	f.addNumber("Peak GPU memory", peakMemory, func(bytes float64) string { return units.Size(int64(bytes)) })
	addEach(&f, "Throttled", gpus, gpuUse.throttling)
	return f
}

// overGPUs combines a figure over the GPUs for which it is known. It is nil if it is known for none.
func overGPUs(gpus []gpuUse, combine func([]float64) float64, figure func(gpuUse) *float64) *float64 {
	var values []float64
	for _, g := range gpus {
		value := figure(g)
		if value != nil {
			values = append(values, *value)
		}
	}
	if values == nil {
		return nil
	}
	return new(combine(values))
}

func average(values []float64) (mean float64) {
	for _, value := range values {
		mean += value / float64(len(values))
	}
	return mean
}

func (g gpuUse) throttling() string {
	if g.Throttled == nil {
		return ""
	}
	var causes []string
	for _, cause := range slices.Sorted(maps.Keys(g.Throttled)) {
		causes = append(causes, cause+" "+term.Percent(g.Throttled[cause]))
	}
	return cmp.Or(join(causes...), "never")
}

// change is a setting at the start, and if it differed, at the end.
func change[T comparable](format string, from, to T) string {
	if to == from || to == *new(T) {
		return unlessZero(format, from)
	}
	return join(unlessZero(format+" at the start", from), unlessZero(format+" at the end", to))
}

func (r Run) hardware() (f facts) {
	var machines []snapshot.Machine
	var versions []string
	for _, record := range r.Records {
		if record.Snapshot != nil {
			machines = append(machines, record.Snapshot.Machine)
			versions = append(versions, record.Snapshot.Version)
		}
	}
	ofGPUs := func(label string, say func(snapshot.GPU) string) {
		addEach(&f, label, r.gpus(), func(g gpuUse) string { return say(g.spec()) })
	}
	f.add("GPUs", r.models())
	addEach(&f, "GPU ids", r.gpus(), func(g gpuUse) string {
		if g.ID == g.spec().PCI {
			return g.ID
		}
		return g.ID + unlessZero(" at %s", g.spec().PCI)
	})
	ofGPUs("Architecture", func(g snapshot.GPU) string {
		capability := unlessZero("compute capability %s", g.ComputeCapability)
		return join(g.Architecture, capability, unlessZero("%d cores", g.Cores), size(g.MemoryBytes))
	})
	addEach(&f, "Mode", r.gpus(), func(g gpuUse) string {
		mode := g.spec().Mode
		for _, part := range g.Parts {
			if part.Part < len(g.spec().Parts) {
				mode += unlessZero(" %s", g.spec().Parts[part.Part].Instance)
			}
		}
		return mode
	})
	ofGPUs("Driver", func(g snapshot.GPU) string { return join(g.Driver, g.Runtime) })
	ofGPUs("Power limit", func(g snapshot.GPU) string {
		return change("%g W", g.AtStart.PowerLimitWatts, g.AtEnd.PowerLimitWatts)
	})
	ofGPUs("Highest clock", func(g snapshot.GPU) string {
		return change("%d MHz", g.AtStart.MaxCoreMHz, g.AtEnd.MaxCoreMHz)
	})
	ofGPUs("Memory clock", func(g snapshot.GPU) string {
		return change("%d MHz", g.AtStart.MemoryMHz, g.AtEnd.MemoryMHz)
	})
	addEach(&f, "Node", machines, func(m snapshot.Machine) string {
		cpus := ""
		if m.CPUs != 0 {
			cpus = counted(m.CPUs, "CPU", "CPUs")
		}
		return join(m.CPU, cpus, size(m.MemoryBytes))
	})
	f.add("CPUs allocated", unlessZero("%d", r.ran().CPUs))
	f = append(f, r.hostUse()...)
	addEach(&f, "System", machines, func(m snapshot.Machine) string {
		return join(m.OS, unlessZero("kernel %s", m.Kernel))
	})
	addEach(&f, "stepwatt", versions, func(version string) string { return version })
	return f
}

func (r Run) environment() (f facts) {
	env := r.ran().Environment
	for _, name := range slices.Sorted(maps.Keys(env)) {
		f.add(name, cmp.Or(env[name], `""`))
	}
	return f
}
