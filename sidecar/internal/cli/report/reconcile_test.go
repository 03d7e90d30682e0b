package report

import (
	"strings"
	"testing"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

func metered(cluster string, through time.Time, jobs, unallocated float64) api.NodeHistory {
	return api.NodeHistory{
		NodeName: api.NodeName{Cluster: cluster, Node: "n1"}, Through: through,
		GPUs: &api.Balance{Joules: new(jobs + unallocated), JobJoules: &jobs, UnallocatedJoules: &unallocated},
	}
}

// twoHours is a run that uses three quarters of its energy in its first hour.
func twoHours(job uint32, at int, joules uint64) (slurm.Row, api.Usage) {
	row := ran(job, at, 1, joules)
	row.End, row.Elapsed = hour(at+2), 2*time.Hour
	return row, withCurve(recordOf(row, "n1", api.GPUBasis, float64(joules), 0), 3, 1)
}

func reconciled(t *testing.T, q Query, rows ...slurm.Row) (*Reconciliation, string) {
	t.Helper()
	q.By, q.Start, q.End, q.Now = "user", hour(10), hour(20), hour(30)
	var out strings.Builder
	result, err := Writer{Out: &out}.Table(q, (&database{rows: rows}).sacct)
	if err != nil {
		t.Fatal(err)
	}
	return result.Reconciliation, strings.Join(strings.Fields(out.String()), " ")
}

func TestRunsAcrossTheEdgesReconcile(t *testing.T) {
	early, earlyRecord := twoHours(1, 9, 4)
	inside, insideRecord := twoHours(2, 12, 40)
	late, lateRecord := twoHours(3, 19, 400)
	running, runningRecord := twoHours(4, 19, 4000)
	running.End, running.Joules, running.State = time.Time{}, 0, "RUNNING"
	runningRecord.End, runningRecord.Published = time.Time{}, &api.Freshness{AsOf: hour(21)}
	impossible, impossibleRecord := twoHours(5, 12, 40000)
	impossible.Joules = 1 << 60
	outside, outsideRecord := twoHours(6, 20, 7)
	nodes := []api.NodeHistory{metered("here", hour(20), 43341, 59), metered("there", hour(20), 5, 5)}
	q := Query{
		Archive: archiveOf(earlyRecord, insideRecord, lateRecord, impossibleRecord, outsideRecord),
		Meters: &Meters{
			History: api.History{Nodes: nodes},
			Running: []api.Usage{runningRecord},
		},
	}
	got, text := reconciled(t, q, early, inside, impossible, late, running, outside)
	want := Balance{Ended: 44, Before: 3, WentOn: 3300, Uncounted: 40000, Jobs: 43341, Unallocated: 59, Measured: 43400}
	if *got.GPUs != want || got.Hosts != nil || len(got.Notes) > 0 {
		t.Errorf("got %+v and %+v", got, got.GPUs)
	}
	for _, want := range []string{
		"METERS OF 1 NODE", "Not explained 0 = Jobs 0.012039 + Unallocated 0.000016 = Measured 0.012056",
		"1 began before the period 1 u", "2 went on after the period 3 u ended", "4 u still runs",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in %s", want, text)
		}
	}
}

// The GPUs' energy follows their curve, and the hosts' is even. The run at 13:00 has no GPUs.
func TestTheHostsReconcileOnEitherBasis(t *testing.T) {
	for _, basis := range []api.Basis{api.GPUBasis, api.NodeBasis} {
		var rows []slurm.Row
		var records []api.Usage
		for job, c := range []struct{ at, gpu, host int }{{9, 4, 10}, {12, 40, 100}, {13, 0, 1000}, {19, 400, 10000}} {
			row, _ := twoHours(uint32(job+1), c.at, 1)
			row.Joules = uint64(c.gpu)
			record := recordOf(row, "n1", basis, float64(c.gpu), float64(c.host))
			if c.gpu > 0 {
				record = withCurve(record, 3, 1)
			}
			row.GPUs = min(1, c.gpu)
			if basis == api.NodeBasis {
				row.Joules += uint64(c.host)
			}
			rows = append(rows, row)
			records = append(records, record)
		}
		node := metered("here", hour(20), 341, 59)
		node.Host = &api.Balance{Joules: new(9000.0), JobJoules: new(6105.0), UnallocatedJoules: new(2895.0)}
		meters := &Meters{History: api.History{Nodes: []api.NodeHistory{node}}}
		got, text := reconciled(t, Query{Archive: archiveOf(records...), Meters: meters}, rows...)
		gpus := Balance{Ended: 44, Before: 3, WentOn: 300, Jobs: 341, Unallocated: 59, Measured: 400}
		hosts := Balance{Ended: 1110, Before: 5, WentOn: 5000, Jobs: 6105, Unallocated: 2895, Measured: 9000}
		if *got.GPUs != gpus || *got.Hosts != hosts || len(got.Notes) > 0 {
			t.Errorf("on basis %s, got %+v and %+v, with %q", basis, got.GPUs, got.Hosts, got.Notes)
		}
		if !strings.Contains(text, "= Measured 0.00011111 0.0025000") {
			t.Errorf("on basis %s, got %s", basis, text)
		}
	}
}

func TestWhatTheMetersLackIsNotHidden(t *testing.T) {
	early, _ := twoHours(1, 9, 4)
	recent, record := twoHours(2, 14, 40)
	node := metered("here", hour(15), 100, 0)
	node.GPUs.GapSeconds = 60
	history := api.History{Nodes: []api.NodeHistory{node}, Without: []api.NodeName{{Cluster: "here", Node: "n9"}}}
	got, text := reconciled(t, Query{Archive: archiveOf(record), Meters: &Meters{History: history}}, early, recent)
	want := Balance{Ended: 44, Before: 2, Unread: 10, Unexplained: 68, Jobs: 100, Measured: 100}
	if *got.GPUs != want {
		t.Errorf("got %+v", got.GPUs)
	}
	for _, want := range []string{
		"at least to 2026-01-01 15:00:00", "not measured on n1 (1 min 0 s)", "no history of the period on n9",
		"1 run across an edge was divided evenly",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in %s", want, text)
		}
	}
}

func TestMetersThatMeasuredNothingGiveNoReconciliation(t *testing.T) {
	history := api.History{Nodes: []api.NodeHistory{{Through: hour(20), GPUs: &api.Balance{}}}}
	got, text := reconciled(t, Query{Archive: archiveOf(), Meters: &Meters{History: history}}, ran(1, 12, 1, 5))
	if got != nil || strings.Contains(text, "Measured") {
		t.Errorf("got %s", text)
	}
}
