package render

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

// A run on several nodes with more GPUs than this is shown node by node.
const gpusListed = 16

func (r Run) isLarge() bool { return len(r.gpus()) > gpusListed && len(r.nodes()) > 1 }

// nodeRows has a row for each node. Its last column has a bar for each GPU's mean power.
func (r Run) nodeRows() [][]string {
	all := r.gpus()
	top := valueOr(overGPUs(all, highest, func(g gpuUse) *float64 { return new(g.fullWatts()) }), 0)
	outliers := r.outlierLabels()
	byNode := map[string][]gpuUse{}
	for _, g := range all {
		byNode[g.record.Node] = append(byNode[g.record.Node], g)
	}
	rows := [][]string{{"NODE", "GPUS", "ENERGY", "MEAN OF A GPU", "BUSY", "MEMORY", "EACH GPU", ""}}
	for _, node := range r.nodes() {
		if byNode[node] != nil {
			rows = append(rows, nodeRow(node, byNode[node], top, outliers))
		}
	}
	return rows
}

func nodeRow(node string, gpus []gpuUse, topWatts float64, outliers map[string]bool) []string {
	var means []float64
	var standOut []string
	for _, g := range gpus {
		means = append(means, valueOr(g.MeanWatts, math.NaN()))
		if outliers[g.label] {
			standOut = append(standOut, strings.TrimPrefix(g.label, g.prefix))
		}
	}
	count := sumOnce(gpus, func(g gpuUse) float64 { return float64(len(g.Indexes)) })
	return []string{
		node,
		term.Fixed(count, 0),
		term.Or(overGPUs(gpus, sum, func(g gpuUse) *float64 { return g.Joules }), term.Energy),
		spread(gpus, func(g gpuUse) *float64 { return g.MeanWatts }, term.Watts),
		spread(gpus, gpuUse.busy, term.Percent),
		term.Or(overGPUs(gpus, highest, gpuUse.peakBytes), func(b float64) string { return units.Size(int64(b)) }),
		term.Sparkline(means, topWatts),
		unlessZero("← %s", join(standOut...)),
	}
}

func (g gpuUse) peakBytes() *float64 {
	peak, _ := g.memory()
	if peak == nil {
		return nil
	}
	return new(float64(*peak))
}

func sum(values []float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}

// spread spells the lowest and the highest of a figure over some GPUs.
func spread(gpus []gpuUse, figure func(gpuUse) *float64, spell func(float64) string) string {
	low := term.Or(overGPUs(gpus, slices.Min, figure), spell)
	high := term.Or(overGPUs(gpus, slices.Max, figure), spell)
	if low == high {
		return low
	}
	return low + " to " + high
}

// gpuTables are what show prints of the GPUs: a row for each, or for each node and each GPU that stands out.
func (r Run) gpuTables() [][][]string {
	rows := r.gpuRows(true)
	if !r.isLarge() {
		return [][][]string{rows}
	}
	outliers := r.outlierLabels()
	ofOutliers := [][]string{rows[0]}
	for i, g := range r.gpus() {
		if outliers[g.label] {
			ofOutliers = append(ofOutliers, rows[i+1])
		}
	}
	return [][][]string{r.nodeRows(), ofOutliers}
}

// shownHardware leaves a large run's GPU ids out.
func (r Run) shownHardware() facts {
	f := r.hardware()
	if !r.isLarge() {
		return f
	}
	return slices.DeleteFunc(f, func(one fact) bool { return one.Label == "GPU ids" })
}

// aboutOneGPU matches a note about one GPU, and captures what it says.
var aboutOneGPU = regexp.MustCompile(`^(?:\S+ )?GPU [\d,]+(.*)`)

var anyNumber = regexp.MustCompile(`<?\d[\d,.]*`)

// foldNotes keeps the first two of many notes that differ only in their GPU and their figures, and counts the rest.
func foldNotes(notes []string) (folded []string) {
	const kept, mostUnfolded = 2, 4
	kindOf := func(note string) string {
		match := aboutOneGPU.FindStringSubmatch(note)
		if match == nil {
			return note
		}
		return anyNumber.ReplaceAllString(match[1], "")
	}
	byKind := map[string][]string{}
	for _, note := range notes {
		byKind[kindOf(note)] = append(byKind[kindOf(note)], note)
	}
	for _, kind := range distinct(notes, kindOf) {
		alike := byKind[kind]
		if len(alike) > mostUnfolded {
			alike[kept-1] += fmt.Sprintf(" Much the same holds for %d more GPUs; --json has each.", len(alike)-kept)
			alike = alike[:kept]
		}
		folded = append(folded, alike...)
	}
	return folded
}
