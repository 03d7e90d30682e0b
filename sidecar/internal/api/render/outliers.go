package render

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

const (
	fewestPeers   = 4  // with fewer, a median says little
	shortestRun   = 10 // seconds; in a shorter run, a late start makes any GPU differ
	outliersNamed = 4
)

// outlier is a GPU that ran unlike the others of its kind, such as a straggler.
type outlier struct {
	gpuUse
	distance float64 // from the median, in units of what counts as different
	how      string
}

// trait is a figure in which a GPU can differ from its peers.
type trait struct {
	name   string
	figure func(gpuUse) *float64
	spell  func(float64) string
	// tolerance is how far from this median a GPU may be.
	tolerance func(median float64) float64
}

var traits = []trait{
	{"mean power", func(g gpuUse) *float64 { return g.MeanWatts }, term.Watts,
		func(median float64) float64 { return max(0.15*median, 25) }},
	{"busy", gpuUse.busy, term.Percent, func(float64) float64 { return 15 }},
	{"clock", func(g gpuUse) *float64 { return g.MeanCoreMHz }, megahertz,
		func(median float64) float64 { return 0.08 * median }},
}

func megahertz(mhz float64) string { return term.Fixed(mhz, 0) + " MHz" }

// outliers lists the GPUs that stand out, furthest first.
func (r Run) outliers() (all []outlier) {
	if r.elapsed().Seconds() < shortestRun {
		return nil
	}
	kinds := map[string][]gpuUse{}
	for _, g := range r.gpus() {
		kind := fmt.Sprint(g.spec().Name, len(g.Indexes), g.Method)
		kinds[kind] = append(kinds[kind], g)
	}
	for _, peers := range kinds {
		all = append(all, outliersAmong(peers)...)
	}
	slices.SortFunc(all, func(a, b outlier) int {
		return cmp.Or(cmp.Compare(b.distance, a.distance), cmp.Compare(a.label, b.label))
	})
	return all
}

// outliersAmong finds none if more than a quarter differ, as the GPUs then had different work.
func outliersAmong(peers []gpuUse) []outlier {
	found := make([]outlier, len(peers))
	for _, t := range traits {
		median := overGPUs(peers, medianOfPeers, t.figure)
		if median == nil || math.IsNaN(*median) {
			continue
		}
		for i, g := range peers {
			own := valueOr(t.figure(g), *median)
			distance := math.Abs(own-*median) / t.tolerance(*median)
			if distance > 1 {
				how := fmt.Sprintf("%s %s against %s", t.name, t.spell(own), t.spell(*median))
				found[i] = outlier{g, max(distance, found[i].distance), join(found[i].how, how)}
			}
		}
	}
	found = slices.DeleteFunc(found, func(o outlier) bool { return o.how == "" })
	if 4*len(found) > len(peers) {
		return nil
	}
	return found
}

// medianOfPeers is NaN if there are too few values.
func medianOfPeers(values []float64) float64 {
	if len(values) < fewestPeers {
		return math.NaN()
	}
	slices.Sort(values)
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}

func (r Run) outlierNotes() (notes []string) {
	outliers := r.outliers()
	for _, o := range outliers[:min(len(outliers), outliersNamed)] {
		notes = append(notes, fmt.Sprintf("%s stands out from the median GPU: %s.", o.label, o.how))
	}
	if len(outliers) > outliersNamed {
		notes = append(notes, fmt.Sprintf("So do %d more, by less.", len(outliers)-outliersNamed))
	}
	return notes
}

// outlierLabels is the set of the labels of the GPUs that stand out.
func (r Run) outlierLabels() map[string]bool {
	labels := map[string]bool{}
	for _, o := range r.outliers() {
		labels[o.label] = true
	}
	return labels
}
