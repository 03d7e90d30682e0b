package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

// Meters are what the nodes have published in the archive.
type Meters struct {
	History api.History // of the query's period
	Running []api.Usage // the records of the jobs that still run
}

// The reasons for which a reconciliation lists a run.
const (
	BeganBefore = "began before the period"
	WentOn      = "went on after the period"
)

// Reconciliation sets the runs of a period against what the meters measured in it.
type Reconciliation struct {
	Nodes    int      `json:"nodes"`
	GPUs     *Balance `json:"gpus"`  // nil if no GPU was measured
	Hosts    *Balance `json:"hosts"` // likewise
	Crossing []Apart  `json:"crossing"`
	Notes    []string `json:"notes"` // sentences on why it may not be exact
}

// Balance is in joules. Measured is Jobs + Unallocated, and Jobs is
// Ended - Before - Unread + WentOn + Uncounted + Unexplained.
type Balance struct {
	Ended       float64 `json:"ended_joules"`       // all the energy of the runs that the report counts
	Before      float64 `json:"before_joules"`      // of Ended, from before the period
	Unread      float64 `json:"unread_joules"`      // of Ended, from after the last reading that a node has published
	WentOn      float64 `json:"went_on_joules"`     // within the period, of the runs that had not ended at its end
	Uncounted   float64 `json:"uncounted_joules"`   // within the period, of the other runs that are not counted
	Unexplained float64 `json:"unexplained_joules"` // negative if the runs have more than the meters gave to jobs
	Jobs        float64 `json:"job_joules"`
	Unallocated float64 `json:"unallocated_joules"`
	Measured    float64 `json:"measured_joules"`
}

// energy is in joules.
type energy struct{ gpus, hosts float64 }

func (e *energy) add(other energy) {
	e.gpus += other.gpus
	e.hosts += other.hosts
}

// reconciler adds up a reconciliation. A nil one does nothing.
type reconciler struct {
	Query
	through     map[api.NodeName]time.Time
	allThrough  time.Time              // every node's meters go as far as this
	clusters    []string               // those of the runs
	running     map[uint32][]api.Usage // by job
	seen        map[recordID]bool
	crossing    apartByReason
	lacking     int // runs whose energy in the period is not wholly known
	lackingHost int // other runs, of which only the GPUs' energy is known
	evenly      int // runs that crossed an edge, and had no records to divide them by

	ended, before, unread, wentOn, uncounted energy
}

// recordID finds the records that several rows of a resized run share.
type recordID struct {
	node  api.NodeName
	job   uint32
	start int64
}

func newReconciler(q Query) *reconciler {
	if q.Meters == nil || q.By == "step" {
		return nil
	}
	r := &reconciler{
		Query: q, through: map[api.NodeName]time.Time{}, allThrough: q.End,
		seen: map[recordID]bool{}, crossing: apartByReason{}, running: map[uint32][]api.Usage{},
	}
	for _, record := range q.Meters.Running {
		if record.Published != nil {
			record.End = record.Published.AsOf
			r.running[record.Job] = append(r.running[record.Job], record)
		}
	}
	for _, node := range q.Meters.History.Nodes {
		r.through[node.NodeName] = node.Through
		if node.Through.Before(r.allThrough) {
			r.allThrough = node.Through
		}
	}
	return r
}

// nearEdge reports whether some of a run's energy may be outside the time that the meters cover.
func (r *reconciler) nearEdge(start, end time.Time) bool {
	return r != nil && (start.Add(-skew).Before(r.Start) || end.Add(overrun).After(r.allThrough))
}

func nodeOf(record api.Usage) api.NodeName {
	return api.NodeName{Cluster: record.Cluster, Node: record.Node}
}

// metersEnd is how far the meters of a record's node go.
func (r *reconciler) metersEnd(record api.Usage) time.Time {
	return cmp.Or(r.through[nodeOf(record)], r.End)
}

// between is a record's energy from one time to another. The GPUs' follows their power curve.
func between(record api.Usage, from, to time.Time) (e energy) {
	for _, use := range record.GPUUses() {
		e.gpus += use.Between(from, to)
	}
	for _, use := range record.HostUses() {
		e.hosts += use.Between(from, to)
	}
	return e
}

func (r *reconciler) noteCluster(run *slurm.Row) {
	if !slices.Contains(r.clusters, run.Cluster) {
		r.clusters = append(r.clusters, run.Cluster)
	}
}

// addCounted takes in a run that is in the report's total.
func (r *reconciler) addCounted(line Line, found finding) {
	if r == nil {
		return
	}
	run := line.Job
	r.noteCluster(run)
	r.ended.add(energy{line.GPU.Joules, line.Host.Joules})
	if line.Partial > 0 || (!found.checked && line.OnGPU.Rows == 0) {
		r.lacking++
	} else if !found.checked {
		r.lackingHost += line.Runs
	}
	var before energy
	hasRecords := found.checked && line.Runs > 0 // those of a resized run go with its last row
	switch {
	case hasRecords:
		for _, record := range found.records {
			if record.Start.Before(r.Start) {
				before.add(between(record, record.Start, r.Start))
			}
			if record.End.After(r.metersEnd(record)) {
				r.unread.add(between(record, r.metersEnd(record), record.End))
			}
		}
	case run.Start.Before(r.Start):
		before.gpus = tariff.Use{Joules: line.GPU.Joules, Start: run.Start, End: run.End}.Between(run.Start, r.Start)
		r.evenly++
	}
	r.before.add(before)
	if run.Start.Before(r.Start) {
		detail := fmt.Sprintf("began %s; %s before the period", run.Start.Format(time.DateTime), before)
		r.crossing.add(BeganBefore, *run, detail, listedApart)
	}
}

// addLater takes in a run that had not ended at the period's end.
func (r *reconciler) addLater(run slurm.Row) {
	if r == nil {
		return
	}
	within, hasRecords := r.within(run)
	onGPUBasis := r.Dates.at(run.Start) == api.GPUBasis
	switch {
	case hasRecords:
	case onGPUBasis && run.Joules > 0 && !run.End.IsZero() && !run.Start.Before(r.Cutover):
		within.gpus = tariff.Use{Joules: float64(run.Joules), Start: run.Start, End: run.End}.Between(r.Start, r.End)
		r.evenly++
	case run.GPUs > 0 || !onGPUBasis:
		r.lacking++
	}
	r.wentOn.add(within)
	detail := "ended " + run.End.Format(time.DateTime)
	if run.End.IsZero() {
		detail = "still runs"
	}
	if hasRecords || within.gpus > 0 {
		detail += fmt.Sprintf("; %s in the period", within)
	}
	r.crossing.add(WentOn, run, detail, listedApart)
}

// addUncounted takes in a run that is listed apart, and is in no total.
func (r *reconciler) addUncounted(run slurm.Row, reason string) {
	if r == nil {
		return
	}
	if reason == Running {
		r.addLater(run)
		return
	}
	within, _ := r.within(run)
	r.uncounted.add(within)
}

// within is what the records of a run that the report does not count have in the period.
func (r *reconciler) within(run slurm.Row) (e energy, hasRecords bool) {
	r.noteCluster(&run)
	var records []api.Usage
	if run.End.IsZero() {
		run.End = cmp.Or(r.Now, r.End)
		records = r.running[run.Job]
	}
	if len(records) == 0 { // sacct may not know yet that it has ended
		records = r.Archive(run.UID, run.Job, "", true)
	}
	found := examine(run, records)
	for _, record := range found.records {
		id := recordID{nodeOf(record), record.Job, record.Start.UnixNano()}
		if !r.seen[id] {
			e.add(between(record, r.Start, r.metersEnd(record)))
		}
		if run.State == resizing {
			r.seen[id] = true
		}
	}
	if found.shortfall != "" {
		r.lacking++
	}
	return e, found.checked
}

func (e energy) String() string {
	if e.hosts == 0 {
		return kWhOf(e.gpus) + " kWh"
	}
	return fmt.Sprintf("%s kWh of GPUs and %s of hosts", kWhOf(e.gpus), kWhOf(e.hosts))
}

// hasCluster reports whether a node is of the report's clusters. Unless they are named, only the runs tell which
// those are, and with no runs, every node counts.
func (r *reconciler) hasCluster(node api.NodeName) bool {
	clusters := r.clusters
	if len(r.Clusters) > 0 {
		clusters = r.Clusters
	}
	matches := func(name string) bool {
		return name == "all" || name == "-1" || strings.EqualFold(strings.TrimSpace(name), node.Cluster)
	}
	return node.Cluster == "" || len(clusters) == 0 || slices.ContainsFunc(clusters, matches)
}

// finish gives nil if the meters measured nothing in the period.
func (r *reconciler) finish() *Reconciliation {
	if r == nil {
		return nil
	}
	gpus := &Balance{
		Ended: r.ended.gpus, Before: r.before.gpus, Unread: r.unread.gpus,
		WentOn: r.wentOn.gpus, Uncounted: r.uncounted.gpus,
	}
	hosts := &Balance{
		Ended: r.ended.hosts, Before: r.before.hosts, Unread: r.unread.hosts,
		WentOn: r.wentOn.hosts, Uncounted: r.uncounted.hosts,
	}
	whole := &Reconciliation{Crossing: r.crossing.list()}
	var nodes []api.NodeHistory
	for _, node := range r.Meters.History.Nodes {
		if !r.hasCluster(node.NodeName) {
			continue
		}
		nodes = append(nodes, node)
		if gpus.addMeter(node.GPUs) {
			whole.GPUs = gpus
		}
		if hosts.addMeter(node.Host) {
			whole.Hosts = hosts
		}
	}
	if whole.GPUs == nil && whole.Hosts == nil {
		return nil
	}
	if whole.Hosts != nil {
		r.lacking += r.lackingHost
	}
	gpus.close()
	hosts.close()
	whole.Nodes = len(nodes)
	whole.Notes = r.notes(nodes)
	return whole
}

// addMeter reports whether the meter measured anything.
func (b *Balance) addMeter(meter *api.Balance) bool {
	if meter == nil || meter.Joules == nil {
		return false
	}
	b.Measured += *meter.Joules
	b.Jobs += *meter.JobJoules
	b.Unallocated += *meter.UnallocatedJoules
	return true
}

// close finds what is not explained, and drops the noise of the long sums.
func (b *Balance) close() {
	b.Unexplained = b.Jobs - (b.Ended - b.Before - b.Unread + b.WentOn + b.Uncounted)
	for _, joules := range []*float64{
		&b.Ended, &b.Before, &b.Unread, &b.WentOn, &b.Uncounted, &b.Unexplained, &b.Jobs, &b.Unallocated, &b.Measured,
	} {
		*joules = *toMillijoule(joules)
	}
}
