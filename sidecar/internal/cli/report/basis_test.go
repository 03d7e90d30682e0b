package report

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/seeded"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

const kWh = 3_600_000

// ran is a run of an hour on n1.
func ran(job uint32, at, gpus int, joules uint64) slurm.Row {
	row := submitted(job, fmt.Sprint(job), at, joules, "COMPLETED")
	row.User, row.Nodes, row.GPUs = "u", "n1", gpus
	return row
}

// recordOf is a row's record on a node that has a meter. With 0 for gpu it held no GPU, and for host, had no source.
func recordOf(row slurm.Row, node string, basis api.Basis, gpu, host float64) api.Usage {
	record := api.Usage{
		Cluster: row.Cluster, Node: node, Job: row.Job, Step: slurm.WholeStep(row.Step),
		Start: row.Start, End: row.End, Basis: basis,
	}
	if gpu > 0 {
		record.Joules, record.GPUJoules, record.Sensors = &gpu, &gpu, []api.SensorUsage{{}}
	}
	if host > 0 {
		record.HostJoules = &host
		record.Host = &api.HostUsage{Parts: []api.HostPartUsage{{Part: api.RestPart, Source: "acpi", Joules: &host}}}
	}
	return record
}

func archiveOf(records ...api.Usage) func(uid, job uint32, step string, curves bool) []api.Usage {
	return func(_, job uint32, step string, _ bool) (found []api.Usage) {
		for _, record := range records {
			if record.Job == job && record.Step == step {
				found = append(found, record)
			}
		}
		return found
	}
}

func nodeSince(at int) Dates { return Dates{Changes: []time.Time{hour(at)}} }

// written gives the output and the notes of a table, or with no layout, of JSON.
func written(t *testing.T, layout *term.Layout, q Query, rows ...slurm.Row) (out, notes string) {
	t.Helper()
	q.By, q.Start, q.End = cmp.Or(q.By, "job"), epoch, hour(100)
	var stdout, stderr strings.Builder
	w := Writer{Out: &stdout, Notes: &stderr}
	if !q.Tariff.Dated() {
		q.Tariff = tariff.Fixed(units.Factors{GramsPerKWh: 100, PricePerKWh: 2})
	}
	write := w.JSON
	if layout != nil {
		w.Layout = *layout
		write = w.Table
	}
	if _, err := write(q, (&database{rows: rows}).sacct); err != nil {
		t.Fatal(err)
	}
	return stdout.String(), stderr.String()
}

// wantColumns compares some columns of the CSV, with commas between cells and spaces between rows.
func wantColumns(t *testing.T, q Query, rows []slurm.Row, columns, want string) {
	t.Helper()
	out, _ := written(t, new(term.CSV), q, rows...)
	table, err := csv.NewReader(strings.NewReader(out)).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	position := map[string]int{}
	for i, name := range table[0] {
		position[name] = i
	}
	var got []string
	for _, row := range table[1:] {
		var cells []string
		for name := range strings.SplitSeq(columns, ",") {
			cells = append(cells, row[position[name]])
		}
		got = append(got, strings.Join(cells, ","))
	}
	if strings.Join(got, " ") != want {
		t.Errorf("%s: got %q, want %q, in\n%s", columns, got, want, out)
	}
}

func wantInTable(t *testing.T, q Query, rows []slurm.Row, wanted ...string) {
	t.Helper()
	out, _ := written(t, new(term.Aligned), q, rows...)
	for _, want := range wanted {
		if !strings.Contains(strings.Join(strings.Fields(out), " "), want) {
			t.Errorf("no %q in\n%s", want, out)
		}
	}
}

func TestARunHasTheBasisOfTheDateOnWhichItStarted(t *testing.T) {
	rows := []slurm.Row{ran(1, 9, 1, 1), ran(2, 10, 1, 1), ran(3, 19, 1, 1), ran(4, 20, 1, 1), ran(5, 30, 1, 1)}
	there, andBack := []time.Time{hour(10)}, []time.Time{hour(10), hour(20)}
	for want, dates := range map[string]Dates{
		"gpu node node node node":       {there, true},
		"gpu node node gpu gpu":         {andBack, false},
		"gpu node node gpu node":        {append(andBack, hour(25)), true},
		"gpu node node unknown unknown": {andBack, true},
	} {
		wantColumns(t, Query{Dates: dates}, rows, "basis", want)
	}
	long := ran(1, 9, 1, 1)
	long.End = hour(12)
	late := stepOf(long, "0", 1)
	late.Start = hour(11)
	wantColumns(t, Query{By: "step", Dates: nodeSince(10)}, []slurm.Row{long, late}, "basis", "gpu")
}

func TestAChangeWithNoDateIsNotGuessed(t *testing.T) {
	q, rows := Query{Dates: Dates{NodeNow: true}}, []slurm.Row{ran(1, 0, 1, 5)}
	wantColumns(t, q, rows, "joules,basis,gpu_basis_joules,node_basis_joules,gpu_joules", "5,unknown,0,0,")
	const want = "asis of 1 run is unknown: energy.basis is \"node\", but report.node_basis_since"
	wantInTable(t, q, rows, want)
	_, notes := written(t, nil, q, rows...)
	if !strings.Contains(notes, want) {
		t.Errorf("the notes are %q", notes)
	}
}

func TestRecordsOverruleTheDates(t *testing.T) {
	rows := []slurm.Row{ran(1, 0, 1, 30), ran(2, 11, 1, 10), ran(3, 12, 1, 30)}
	older := recordOf(rows[1], "n1", "", 10, 0)
	older.GPUJoules = nil
	q := Query{By: "job", Start: epoch, End: hour(99), Dates: nodeSince(10)}
	q.Archive = archiveOf(recordOf(rows[0], "n1", api.NodeBasis, 10, 20), older)
	wantColumns(t, q, rows, "basis,joules,gpu_joules,host_joules,gpu_partial_runs,host_partial_runs",
		"node,30,10,20,0,0 gpu,10,10,,0,1 node,30,,,1,1")
	result, _ := Run(q, (&database{rows: rows}).sacct, func(Line) {})
	if result.Misdated != 2 || result.Unchecked != 1 {
		t.Errorf("got %+v", result)
	}
}

func TestTheTwoKindsAreNeverAddedWithoutAWord(t *testing.T) {
	first := ran(1, 0, 1, kWh)
	first.State = "REQUEUED"
	second := rerun(first, 20, 2*kWh)
	rows := []slurm.Row{first, stepOf(first, "0", kWh), second, stepOf(second, "0", 2*kWh)}
	const split = "1.00 kWh on basis gpu + 2.00 kWh on basis node"
	for _, by := range Groupings {
		q := Query{By: by, Dates: nodeSince(10)}
		want := split
		if by == "step" {
			want = "these steps differ in basis"
			wantColumns(t, q, rows, "basis,joules", "gpu,3600000 node,7200000")
		} else {
			wantColumns(t, q, rows, "basis,kwh,gpu_basis_joules,node_basis_joules", "mixed,3,3600000,7200000")
			wantInTable(t, q, rows, "mixed "+split, "This adds different kinds of energy: "+split)
		}
		wantInTable(t, q, rows, "with no PUE, and covers the GPUs alone on basis gpu, and the hosts too on basis node")
		for _, layout := range []*term.Layout{nil, new(term.Parsable), new(term.CSV)} {
			_, notes := written(t, layout, q, rows...)
			if !strings.Contains(notes, want) {
				t.Errorf("by %s, the notes are %q", by, notes)
			}
		}
	}
	out, _ := written(t, nil, Query{Dates: nodeSince(10)}, rows...)
	var report struct{ Total map[string]any }
	err := json.Unmarshal([]byte(out), &report)
	if err != nil || report.Total["basis"] != "mixed" || report.Total["node_basis_joules"] != 2.0*kWh {
		t.Errorf("got %s (%v)", out, err)
	}
}

func TestARunWhoseNodesDifferIsListedApart(t *testing.T) {
	wide := ran(1, 0, 2, 4*kWh)
	wide.Nodes, wide.NodeCount = "n[1-2]", 2
	across, onOne := stepOf(wide, "0", 4*kWh), stepOf(wide, "1", 7)
	onOne.Nodes = "n2"
	rows := []slurm.Row{wide, across, onOne, ran(2, 0, 1, 5)}
	q := Query{Archive: archiveOf(
		recordOf(wide, "n1", "", kWh, 0), recordOf(wide, "n2", api.NodeBasis, kWh, 2*kWh),
		recordOf(across, "n1", "", kWh, 0), recordOf(across, "n2", api.NodeBasis, kWh, 2*kWh),
		recordOf(onOne, "n2", api.NodeBasis, 3, 4),
	)}
	const detail = " u basis gpu on n1; basis node on n2; sacct has 14400000 J"
	wantColumns(t, q, rows, "job,joules", "2,5")
	wantInTable(t, q, rows, "Not counted: 1 on nodes that differ in basis, with 4.00 kWh in sacct 1"+detail)
	q.By = "step"
	wantColumns(t, q, rows, "step,basis", "1.1,node")
	wantInTable(t, q, rows, "Not counted: 1 on nodes that differ in basis 1.0"+detail)
}

func TestARunWithNoGPUsIsBilledOrSaidNotToBe(t *testing.T) {
	rows := []slurm.Row{ran(1, 0, 0, 0), ran(2, 10, 0, kWh), ran(3, 11, 0, 0), ran(4, 12, 0, 9)}
	q := Query{Dates: nodeSince(10)}
	const columns = "joules,cost,gpu_hours,partial_runs,unbilled_runs"
	wantColumns(t, q, rows, columns, "0,0,0,0,1 3600000,2,0,0,0 ,,0,1,0 9,0.000005,0,0,0")

	onShards := recordOf(rows[3], "n1", api.NodeBasis, 4, 5)
	q.Archive = archiveOf(
		recordOf(rows[0], "n1", api.GPUBasis, 0, 2*kWh), recordOf(rows[1], "n1", api.NodeBasis, 0, kWh), onShards)
	wantColumns(t, q, rows, "gpu_hours,gpu_joules,host_joules", "0,0,7200000 0,0,3600000 0,, ,4,5")
	wantInTable(t, q, rows, "COMPLETED 1 not billed - - 0 gpu 0 2.00", "1 not billed", "Not billed: 1 run with no",
		"COMPLETED 1 unknown unknown unknown 0 node unknown unknown 1 partial: nothing was measured")
}

func TestARequeuedRunWithNoGPUsHasItsExternStepsEnergy(t *testing.T) {
	row := ran(1, 0, 0, 0)
	wantColumns(t, Query{Dates: nodeSince(0)}, []slurm.Row{row, stepOf(row, "extern", 8)}, "joules", "8")
}

func TestWhatTheHostsFigureLacksIsStated(t *testing.T) {
	for basis, want := range map[api.Basis]string{
		api.GPUBasis: ",20,0,0 ,20,1,0 ,10,1,0 ,20,0,1 no record from n2,10,1,0",
		api.NodeBasis: ",20,0,0 measured only in part on n2,20,1,0 no host energy from n2,10,1,0 ,20,0,1 " +
			"no record from n2,10,1,0",
	} {
		var rows []slurm.Row
		var records []api.Usage
		for job, spoil := range []func(*api.Usage){
			func(*api.Usage) {},
			func(r *api.Usage) { r.Host.Parts[0].GapSeconds = 3 },
			func(r *api.Usage) { r.Host, r.HostJoules = nil, nil },
			func(r *api.Usage) {
				r.Host.Parts = []api.HostPartUsage{{Part: api.CPUPart, Joules: r.HostJoules}, {Part: api.RestPart}}
			},
			func(r *api.Usage) { r.Job = 99 },
		} {
			row := ran(uint32(job), 0, 2, 30)
			row.Nodes = "n[1-2]"
			second := recordOf(row, "n2", basis, 5, 10)
			spoil(&second)
			rows = append(rows, row)
			records = append(records, recordOf(row, "n1", basis, 5, 10), second)
		}
		q := Query{Archive: archiveOf(records...)}
		wantColumns(t, q, rows, "note,host_joules,host_partial_runs,no_meter_runs", want)
		wantInTable(t, q, rows, "0.0000222*", "HOST KWH lacks all or part of 3 of 5 runs", "For 1 run, a node had no")
	}
}

func TestRecordsAreCountedOnceForAResizedRunAndForComponents(t *testing.T) {
	before, after := ran(1, 9, 2, 50), ran(1, 10, 1, 0)
	before.State, before.Nodes, after.End = resizing, "n[1-2]", hour(20)
	whole := before
	whole.End = after.End
	rows := []slurm.Row{before, after}
	wantColumns(t, Query{Dates: nodeSince(10)}, rows, "runs,basis,joules", "1,gpu,50")
	kept, givenUp := recordOf(whole, "n1", api.NodeBasis, 10, 30), recordOf(before, "n2", api.NodeBasis, 4, 6)
	q := Query{Archive: archiveOf(kept, givenUp)}
	wantColumns(t, q, rows, "runs,basis,gpu_joules,host_joules", "1,node,14,36")

	job := ran(2, 0, 2, 0)
	left, right := stepOf(job, "0+0", 3), stepOf(job, "0+1", 7)
	right.Nodes = "n2"
	records := archiveOf(recordOf(left, "n1", api.NodeBasis, 1, 2), recordOf(right, "n2", api.NodeBasis, 3, 4))
	wantColumns(t, Query{By: "step", Archive: records}, []slurm.Row{job, left, right}, "host_joules", "2 4")
}

func TestTheHostsEnergyDoesNotMakeARunImpossible(t *testing.T) {
	rows := []slurm.Row{ran(1, 0, 1, 8*kWh), ran(2, 10, 1, 8*kWh), ran(3, 11, 1, 80*kWh)}
	wantColumns(t, Query{Dates: nodeSince(10)}, rows, "job", "2")
}

func TestTheBasesAddUpInEveryGrouping(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		var rows []slurm.Row
		var wantGPU, wantNode uint64
		for job := range uint32(rapid.IntRange(1, 20).Draw(t, "runs")) {
			at := rapid.IntRange(0, 29).Draw(t, "start")
			row := ran(job, at, rapid.IntRange(0, 2).Draw(t, "gpus"), rapid.Uint64Range(0, 999).Draw(t, "joules"))
			row.User = fmt.Sprint(job % 3)
			rows = append(rows, row)
			if at >= 10 && at < 20 {
				wantNode += row.Joules
			} else {
				wantGPU += row.Joules
			}
		}
		q := Query{By: rapid.SampledFrom(Groupings[:4]).Draw(t, "by"), Start: epoch, End: hour(40)}
		q.Dates.Changes = []time.Time{hour(10), hour(20)}
		var got Line
		_, err := Run(q, (&database{rows: rows}).sacct, got.add)
		addsUp := got.OnGPU.Joules == wantGPU && got.OnNode.Joules == wantNode && got.Joules == wantGPU+wantNode
		if err != nil || !addsUp {
			t.Fatalf("got %+v (%v), want %d and %d", got, err, wantGPU, wantNode)
		}
	})
}
