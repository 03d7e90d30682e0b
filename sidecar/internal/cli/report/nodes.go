package report

import (
	"cmp"
	"math"
	"slices"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

// unsplit stands for the nodes of a run whose energy cannot be divided among them. No node can have this name.
const unsplit = "(several)"

// nodePart is one node's part in a run.
type nodePart struct {
	node string
	line Line
}

// byNode divides a run's line among its nodes, by their records. The parts add up to its joules and its GPU hours.
func (q Query) byNode(whole Line, found finding) []nodePart {
	run := *whole.Job
	nodes, err := slurm.Expand(run.Nodes)
	wasResized := whole.Runs == 0 || whole.Note == wasResized // its rows and its records are not of the same nodes
	switch {
	case err != nil || len(nodes) == 0 || wasResized:
		return []nodePart{{unsplit, whole}}
	case len(nodes) == 1:
		return []nodePart{{nodes[0], whole}}
	}

	records := map[string][]api.Usage{}
	for _, record := range found.records {
		records[record.Node] = append(records[record.Node], record)
	}
	missing := slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return records[node] != nil })
	nodes = slices.DeleteFunc(nodes, func(node string) bool { return records[node] == nil })
	joules, gpus := make([]float64, len(nodes)), make([]float64, len(nodes))
	for i, node := range nodes {
		for _, record := range records[node] {
			joules[i] += *cmp.Or(record.Joules, new(0.0))
			gpus[i] = max(gpus[i], float64(countGPUs(record)))
		}
	}
	joulesOf, joulesLeft := apportion(run.Joules, joules, len(missing) == 0)
	gpusOf, gpusLeft := apportion(uint64(run.GPUs), gpus, len(missing) == 0)
	if len(nodes) == 0 || (len(missing) == 0 && joulesLeft+gpusLeft > 0) {
		return []nodePart{{unsplit, whole}}
	}

	var parts []nodePart
	for i, node := range nodes {
		run.Nodes, run.Joules, run.GPUs = node, joulesOf[i], int(gpusOf[i])
		own := examine(run, records[node])
		line := partOf(run, own, own.shortfall)
		q.complete(&line, own.records)
		parts = append(parts, nodePart{node, line})
	}
	if len(missing) == 0 {
		return parts
	}
	run.Joules, run.GPUs = joulesLeft, int(gpusLeft)
	none := examine(run, nil)
	none.basis = found.basis
	rest := nodePart{unsplit, partOf(run, none, listNodes("no record from ", missing))}
	q.complete(&rest.line, nil)
	q.price(&rest.line, found.records) // as the whole run was, so that the costs add up
	if len(missing) == 1 {
		rest.node = missing[0]
	}
	return append(parts, rest)
}

func partOf(run slurm.Row, found finding, shortfall string) Line {
	line := lineOf(run, found)
	note := cmp.Or(shortfall, line.Note)
	if note != "" {
		line.markPartial(note)
	}
	return line
}

// countGPUs counts as Slurm does, for which each die or instance is a GPU.
func countGPUs(record api.Usage) int {
	count := record.UnmeteredGPUs
	for _, sensor := range record.Sensors {
		count += countParts(sensor)
	}
	return count
}

func countParts(sensor api.SensorUsage) int { return max(1, len(sensor.Indexes), len(sensor.Parts)) }

// apportion divides a total in proportion to the weights. If they are not all there are, none gets more than its
// weight, and the rest is left.
func apportion(total uint64, weights []float64, all bool) (shares []uint64, left uint64) {
	var sum float64
	for _, weight := range weights {
		sum += weight
	}
	divided := float64(total)
	if !all {
		divided = min(divided, sum)
	}
	shares = make([]uint64, len(weights))
	var given uint64
	var sumSoFar float64
	for i, weight := range weights {
		sumSoFar += weight
		if sum > 0 {
			shares[i] = uint64(math.Round(divided*(sumSoFar/sum))) - given
			given += shares[i]
		}
	}
	return shares, total - given
}
