package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

// skew allows for sacct's whole seconds, and for clocks that differ between nodes.
const skew = 3 * time.Second

// finding is what the archive tells of one row. With no record of that run at all, it tells nothing.
type finding struct {
	checked   bool
	records   []api.Usage // those of the row, in order of node
	doubtful  bool        // a figure that sacct's is made of
	basis     api.Basis   // mixedBases if the nodes differ
	whichNode string      // if they do, which nodes had which
	shortfall string      // how the row's joules fall short, or ""
	gpu, host Sum
	heldGPUs  bool
	noMeter   bool // a node's host was measured, but not by a meter of the whole node
}

// examine reads a job's archived records for one of its rows.
func examine(row slurm.Row, records []api.Usage) finding {
	found := finding{gpu: Sum{Partial: 1}, host: Sum{Partial: 1}}
	if len(records) == 0 {
		return found
	}
	nodes, err := slurm.Expand(row.Nodes)
	byNode := recordsByNode(row, nodes, records)
	if err != nil || len(byNode) == 0 {
		return found
	}
	found = finding{checked: true}
	if row.Step != slurm.WholeStep(row.Step) { // the other nodes are other components'
		maps.DeleteFunc(byNode, func(node string, _ []api.Usage) bool { return !slices.Contains(nodes, node) })
	}
	found.basis, found.whichNode = basisOf(byNode)
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		for _, record := range byNode[node] {
			found.add(record)
		}
	}

	var missing, short, noHost []string
	billsHost := found.basis == api.NodeBasis
	for _, node := range nodes {
		has := func(fault func(api.Usage) bool) bool { return slices.ContainsFunc(byNode[node], fault) }
		switch {
		case len(byNode[node]) == 0:
			missing = append(missing, node)
			found.gpu.Partial = 1
			found.host.Partial = 1
		case billsHost && has(lacksHost):
			noHost = append(noHost, node)
		case has(gpusIncomplete), billsHost && has(hostIncomplete):
			short = append(short, node)
		}
	}
	found.shortfall = cmp.Or(listNodes("no record from ", missing), listNodes("no host energy from ", noHost),
		listNodes("measured only in part on ", short))
	return found
}

// recordsByNode picks out the records of the row's run.
func recordsByNode(row slurm.Row, nodes []string, records []api.Usage) map[string][]api.Usage {
	step := slurm.WholeStep(row.Step)
	from, to := row.Start.Add(-skew), row.End.Add(skew)
	byNode := map[string][]api.Usage{}
	for _, record := range records {
		middle := record.Start.Add(record.End.Sub(record.Start) / 2)
		during := middle.After(from) && middle.Before(to)
		if row.State == resizing { // the records go on after the row
			during = record.End.After(from) && record.Start.Before(to)
		}
		if record.Step == step && during && sameCluster(record, row, nodes) {
			byNode[record.Node] = append(byNode[record.Node], record)
		}
	}
	return byNode
}

// basisOf gives the basis of a run's records. If they differ, it also says which nodes had which.
func basisOf(byNode map[string][]api.Usage) (basis api.Basis, whichNode string) {
	nodesOn := map[api.Basis][]string{}
	for node, records := range byNode {
		for _, record := range records {
			basis = cmp.Or(record.Basis, api.GPUBasis)
			nodesOn[basis] = append(nodesOn[basis], node)
		}
	}
	if len(nodesOn) <= 1 {
		return basis, ""
	}
	var lists []string
	for _, basis := range slices.Sorted(maps.Keys(nodesOn)) {
		slices.Sort(nodesOn[basis])
		lists = append(lists, listNodes(fmt.Sprintf("basis %s on ", basis), slices.Compact(nodesOn[basis])))
	}
	return mixedBases, strings.Join(lists, "; ")
}

// add takes in the energy of one record.
func (f *finding) add(record api.Usage) {
	f.records = append(f.records, record)
	f.doubtful = f.doubtful || isDoubtful(record)
	heldGPUs := len(record.Sensors) > 0 || record.UnmeteredGPUs > 0
	f.heldGPUs = f.heldGPUs || heldGPUs
	gpuJoules := record.GPUEnergy()
	if !heldGPUs {
		gpuJoules = new(0.0)
	}
	f.gpu.addRecord(gpuJoules, gpusIncomplete(record))
	f.host.addRecord(record.HostJoules, hostIncomplete(record))
	isRest := func(part api.HostPartUsage) bool { return part.Part == api.RestPart && part.Joules != nil }
	if !lacksHost(record) && !slices.ContainsFunc(hostParts(record), isRest) {
		f.noMeter = true
	}
}

// addRecord adds to the sum of a single row.
func (s *Sum) addRecord(joules *float64, incomplete bool) {
	if joules != nil {
		s.Joules += *joules
		s.Known = 1
	}
	if joules == nil || incomplete {
		s.Partial = 1
	}
}

// sameCluster reports whether a record is of the row's cluster. If either does not name one, it goes by the nodes.
func sameCluster(record api.Usage, row slurm.Row, nodes []string) bool {
	if record.Cluster == "" || row.Cluster == "" {
		return slices.Contains(nodes, record.Node)
	}
	return strings.EqualFold(record.Cluster, row.Cluster)
}

func gpusIncomplete(record api.Usage) bool {
	return record.Interrupted || record.Partial || record.UnmeteredGPUs > 0 ||
		slices.ContainsFunc(record.Sensors, func(s api.SensorUsage) bool { return s.GapSeconds > 0 })
}

func isDoubtful(record api.Usage) bool {
	ofGPUs := slices.ContainsFunc(record.Sensors, func(s api.SensorUsage) bool { return s.Doubtful })
	ofHost := slices.ContainsFunc(hostParts(record), func(part api.HostPartUsage) bool { return part.Doubtful })
	return ofGPUs || (ofHost && record.Basis == api.NodeBasis)
}

func lacksHost(record api.Usage) bool { return record.HostJoules == nil }

// hostIncomplete does not count a part that the node has no source for.
func hostIncomplete(record api.Usage) bool {
	hasGap := func(part api.HostPartUsage) bool { return part.Source != "" && part.GapSeconds > 0 }
	return record.Interrupted || slices.ContainsFunc(hostParts(record), hasGap)
}

func hostParts(record api.Usage) []api.HostPartUsage {
	if record.Host == nil {
		return nil
	}
	return record.Host.Parts
}

// listNodes puts the first few nodes after the words. With no nodes it gives "".
func listNodes(words string, nodes []string) string {
	const named = 4
	switch {
	case len(nodes) == 0:
		return ""
	case len(nodes) > named:
		return fmt.Sprintf("%s%s and %d more", words, strings.Join(nodes[:named], ", "), len(nodes)-named)
	default:
		return words + strings.Join(nodes, ", ")
	}
}
