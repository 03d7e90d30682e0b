package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

// MethodsOf sums up all the runs of one job, step or command. It counts the host wherever that was measured.
func MethodsOf(runs []Run, rates tariff.Tariff) Methods {
	var all Run
	for _, r := range runs {
		all.Records = append(all.Records, r.Records...)
	}
	last := runs[len(runs)-1]
	gpuUses, hostUses := all.uses()
	m := Methods{
		Subject:      strings.ToUpper(last.title()[:1]) + last.title()[1:],
		GPUHours:     all.gpuHours(),
		Hardware:     last.hardwareInWords(),
		Carbon:       rates.Of(tariff.Carbon, slices.Concat(gpuUses, hostUses)...),
		LeftOut:      leftOutOf(runs),
		Reservations: all.reservations(),
	}
	if len(runs) > 1 {
		m.Subject += fmt.Sprintf(", in its %d runs,", len(runs))
	}
	if all.heldGPUs() {
		m.Joules = all.Joules()
	}
	// The host's energy alone would pass for all of it if the GPUs' is unknown.
	if all.hostJoules() != nil && (m.Joules != nil || !all.heldGPUs()) {
		m.HostJoules = all.hostJoules()
		m.Joules = new(valueOr(m.Joules, 0) + *m.HostJoules)
		m.HostCovers = all.coverage()
		m.HostIsShare = all.hostEstimated()
	}
	for _, g := range all.gpus() {
		if g.Joules != nil {
			m.Scopes = append(m.Scopes, g.Scope)
			m.GPUMethods = append(m.GPUMethods, g.Method)
		}
	}
	for _, part := range all.parts() {
		if part.Joules != nil {
			m.HostSources = append(m.HostSources, part.Source)
		}
	}
	for _, record := range all.Records {
		if record.Snapshot != nil {
			m.Versions = append(m.Versions, record.Snapshot.Version)
		}
	}
	return m
}

// gpuHours are by model. They count GPUs as Slurm does.
func (r Run) gpuHours() map[string]float64 {
	hours := map[string]float64{}
	for _, record := range r.Records {
		elapsed := endOf(record).Sub(record.Start).Hours()
		for _, sensor := range record.Sensors {
			hours[gpuUse{SensorUsage: sensor}.spec().Name] += elapsed * float64(max(1, len(sensor.Indexes)))
		}
		if record.UnmeteredGPUs > 0 {
			hours[""] += elapsed * float64(record.UnmeteredGPUs)
		}
	}
	return hours
}

// hardwareInWords is like "8 × A100 in 2 nodes with EPYC 7763 CPUs".
func (r Run) hardwareInWords() string {
	cpus := sortedOnce(distinct(r.Records, func(u api.Usage) string {
		if u.Snapshot == nil {
			return ""
		}
		return u.Snapshot.Machine.CPU
	}))
	nodes := term.Count(len(r.nodes()), "node") + unlessZero(" with %s CPUs", inWords(cpus))
	return unlessZero("%s in ", r.models()) + nodes
}

// leftOutOf lists the parts of the runs that are in no figure.
func leftOutOf(runs []Run) (items []string) {
	var nodes, unmetered, noHost int
	var gpuGap, hostGap float64
	var interrupted, partial bool
	for _, r := range runs {
		nodes += r.missingNodes()
		hostGap += r.hostGap()
		for _, record := range r.Records {
			unmetered += record.UnmeteredGPUs
			interrupted = interrupted || record.Interrupted
			partial = partial || record.Partial
			if record.HostJoules == nil && r.hostJoules() != nil {
				noHost++
			}
		}
		for _, g := range r.gpus() {
			gpuGap += g.GapSeconds
		}
	}
	add := func(applies bool, item string) {
		if applies {
			items = append(items, item)
		}
	}
	earlier := runs[len(runs)-1].first().Restarts + 1 - len(runs)
	add(earlier > 0 && runs[0].first().Step == "", term.Count(earlier, "earlier run")+" with no record")
	add(nodes > 0, term.Count(nodes, "node")+" with no record")
	add(unmetered > 0, term.Count(unmetered, "GPU")+" with no sensor")
	add(noHost > 0, term.Count(noHost, "host")+" with no measurement")
	add(gpuGap > 0, gapLength(gpuGap)+" in which a GPU was not measured")
	add(hostGap > 0, gapLength(hostGap)+" in which a part of the host was not measured")
	add(interrupted, "the time after its last reading, as its end was not seen")
	add(partial, "any GPU that it held before a step used it")
	return items
}

// reservations are the sentences that a reader needs to judge the figures.
func (r Run) reservations() (sentences []string) {
	add := func(applies bool, sentence string) {
		if applies {
			sentences = append(sentences, sentence)
		}
	}
	someGPU := func(is func(gpuUse) bool) bool { return slices.ContainsFunc(r.gpus(), is) }
	add(someGPU(gpuUse.isPart), "It held only parts of some GPUs, and each part counts as one GPU in the hours.")
	add(someGPU(func(g gpuUse) bool { return g.Scope == "module" || g.Scope == "apu" }),
		"A GPU's sensor includes the CPU beside it.")
	add(len(r.heldCaps()) > 0, "The GPUs were capped at "+r.CapsInBrief()+".")
	add(r.first().Job == 0, "The figures are all that the sensors measured meanwhile, whoever used it.")
	causes := inWords(sortedOnce(strings.Split(doubtCauses(r.Records...)+","+r.hostDoubtCauses(), ",")))
	causes = cmp.Or(strings.ReplaceAll(causes, "_", " "), "cause unknown")
	add(r.doubtful() || r.hostDoubtful(), "Some readings were doubtful ("+causes+"), and are counted.")
	add(r.running(), "It was still running, so the figures are not final.")
	return sentences
}

func (g gpuUse) isPart() bool {
	return g.Evidence != nil && (g.Evidence.Share > 0 || g.Evidence.Size < g.Evidence.SensorSize)
}
