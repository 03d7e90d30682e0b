package render

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/snapshot"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
)

// fakeJob is one run of job 7. Each of its records has the same joules.
type fakeJob struct {
	cluster, name, nodes string
	at, restarts         int // at is in seconds; it runs for 10
	joules               float64
	noContain, noScript  bool
	skew                 int // of its last node's clock, in seconds
}

// knowledge is what a release of Slurm and of stepwatt leaves in a record.
type knowledge struct{ cluster, start, sluid bool }

var knowledges = map[string]knowledge{
	"an old record": {}, "no start": {cluster: true}, "a start": {cluster: true, start: true},
	"a SLUID": {cluster: true, sluid: true},
}

func second(n int) time.Time { return time.Date(2026, 1, 1, 0, 0, n, 0, time.UTC) }

func (j fakeJob) records(k knowledge) (records []api.Usage) {
	nodes := strings.Split(j.nodes, ",")
	for i, node := range nodes {
		add := func(step string, from, to int) {
			ran := snapshot.Step{Nodes: j.nodes, NodeCount: len(nodes)}
			at := j.at
			if i == len(nodes)-1 {
				at += j.skew
			}
			u := api.Usage{
				Node: node, Job: 7, Step: step, Restarts: j.restarts, Name: j.name, Joules: &j.joules,
				Start: second(at + from), End: second(at + to), Snapshot: &snapshot.Snapshot{Step: ran},
				Sensors: []api.SensorUsage{{ID: j.cluster + node, Indexes: []int{0}, Joules: &j.joules}},
			}
			if k.cluster {
				u.Cluster = j.cluster
			}
			if k.start {
				u.JobStart = second(j.at)
			}
			if k.sluid {
				u.SLUID = fmt.Sprint("s", j.cluster, j.at)
			}
			records = append(records, u)
		}
		script := i == 0 && !j.noScript
		add("0", 2, 4)
		add("1", 6, 8)
		if script {
			add("batch", 1, 9)
		}
		switch {
		case !j.noContain:
			add("extern", 0, 10)
			add("", 0, 10)
		case script:
			add("", 1, 9)
		default:
			add("", 2, 4)
			add("", 6, 8)
		}
	}
	return records
}

func recordsOf(k knowledge, jobs ...fakeJob) (records []api.Usage) {
	for _, job := range jobs {
		records = append(records, job.records(k)...)
	}
	return records
}

// wantApart checks that each job comes out as one run with all of its records, whole and step by step.
func wantApart(t *testing.T, k knowledge, jobs ...fakeJob) {
	t.Helper()
	for _, only := range []string{"", "0", "extern", "batch"} {
		other := func(u api.Usage) bool { return only != "" && u.Step != only }
		var want, got []string
		for _, job := range jobs {
			if count := len(slices.DeleteFunc(job.records(k), other)); count > 0 {
				want = append(want, fmt.Sprint(count, "×", []float64{job.joules}))
			}
		}
		records := slices.DeleteFunc(recordsOf(k, jobs...), other)
		for _, r := range Join(slices.Concat(records, records)) { // from the sidecar and from the archive
			var joules []float64
			for _, record := range Records([]Run{r}) {
				joules = append(joules, *record.Joules)
			}
			got = append(got, fmt.Sprint(len(joules), "×", slices.Compact(joules)))
		}
		slices.Sort(want)
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Errorf("%+v, step %q: got %v, want %v", jobs, only, got, want)
		}
	}
}

func everyKindOfJob(t *testing.T, test func(*testing.T, knowledge, fakeJob)) {
	for name, k := range knowledges {
		for _, kind := range []fakeJob{{}, {noContain: true}, {noScript: true}, {noContain: true, noScript: true}} {
			kind.cluster, kind.joules = "east", 1
			t.Run(name, func(t *testing.T) { test(t, k, kind) })
		}
	}
}

func TestALaterJobWithTheSameIDIsKeptApart(t *testing.T) {
	everyKindOfJob(t, func(t *testing.T, k knowledge, first fakeJob) {
		for _, nodes := range [][2]string{
			{"a", "a"}, {"a", "b"}, {"a,b", "a,b"}, {"a,b", "c,d"}, {"a,b", "c,b"}, {"a", "b,c"}, {"a,b", "c"},
		} {
			later := first
			first.nodes, later.nodes, later.at, later.joules = nodes[0], nodes[1], 15, 2
			wantApart(t, k, first, later)
		}
	})
}

func TestTwoClustersJobsAtOneTimeAreKeptApart(t *testing.T) {
	everyKindOfJob(t, func(t *testing.T, k knowledge, east fakeJob) {
		pairs := [][2]string{{"a", "a"}, {"a", "b"}, {"a,b", "c,d"}}
		if k.cluster {
			pairs = append(pairs, [2]string{"a,b", "a,b"})
		}
		for _, nodes := range pairs {
			west := east
			east.nodes, west.nodes, west.cluster, west.joules = nodes[0], nodes[1], "west", 2
			wantApart(t, k, east, west)
		}
	})
}

func TestOneJobJoinsWhateverItsNodesClocksSay(t *testing.T) {
	everyKindOfJob(t, func(t *testing.T, k knowledge, job fakeJob) {
		for _, job.skew = range []int{0, 3, -3, 100, -100} {
			job.nodes = "a,b,c"
			wantApart(t, k, job)
		}
	})
}

func TestAJobJoinsAcrossAnUpgrade(t *testing.T) {
	job := fakeJob{cluster: "east", nodes: "a,b", joules: 1}
	old := slices.DeleteFunc(job.records(knowledge{}), func(u api.Usage) bool { return u.Node != "a" })
	upgraded := slices.DeleteFunc(job.records(knowledges["a start"]), func(u api.Usage) bool { return u.Node != "b" })
	if runs := Join(slices.Concat(old, upgraded)); len(runs) != 1 || *runs[0].Joules() != 2 {
		t.Errorf("got %+v", runs)
	}
}

func TestPartsOfTwoJobsDoNotMakeAWhole(t *testing.T) {
	everyKindOfJob(t, func(t *testing.T, k knowledge, first fakeJob) {
		later := first
		first.nodes, later.nodes, later.at, later.joules = "a,b", "a,b", 3600, 2
		lost := func(u api.Usage) bool { return (u.Node == "a") == (*u.Joules == 2) }
		runs := Join(slices.DeleteFunc(recordsOf(k, first, later), lost))
		if len(runs) != 2 || runs[0].missingNodes() != 1 || runs[1].missingNodes() != 1 {
			t.Errorf("%+v gave %d runs", first, len(runs))
		}
	})
}

func TestOnlyOneJobsRunsAreTotalled(t *testing.T) {
	run := func(cluster, name string, at, restarts int, joules float64) fakeJob {
		return fakeJob{cluster: cluster, name: name, nodes: "a", at: at, restarts: restarts, joules: joules}
	}
	for _, c := range []struct {
		jobs []fakeJob
		want []string // the totals
	}{
		{[]fakeJob{run("e", "x", 0, 0, 1), run("e", "x", 20, 1, 2)}, []string{"(3 J)"}},
		{[]fakeJob{run("e", "x", 0, 0, 1), run("e", "x", 20, 1, 2), run("e", "x", 40, 0, 4)}, []string{"(3 J)"}},
		{[]fakeJob{run("e", "x", 0, 0, 1), run("e", "x", 20, 0, 2), run("e", "x", 40, 1, 4)}, []string{"(6 J)"}},
		{[]fakeJob{run("e", "x", 0, 0, 1), run("w", "x", 20, 0, 2), run("e", "x", 40, 1, 4)}, []string{"(5 J)"}},
		{[]fakeJob{run("e", "x", 0, 0, 1), run("w", "x", 20, 1, 2)}, nil},
		{[]fakeJob{run("e", "x", 0, 0, 1), run("e", "y", 20, 1, 2)}, nil},
	} {
		total := totalOf(Join(recordsOf(knowledges["a start"], c.jobs...)))
		if strings.Count(total, "together used") != len(c.want) || !strings.Contains(total, strings.Join(c.want, "")) {
			t.Errorf("%+v gave %q", c.jobs, total)
		}
	}
	records := recordsOf(knowledge{}, run("e", "x", 0, 0, 1), run("e", "x", 20, 1, 2))
	for i := range records {
		records[i].UID = new(uint32(records[i].Restarts))
	}
	if total := totalOf(Join(records)); strings.Contains(total, "together used") {
		t.Errorf("two users' runs gave %q", total)
	}
}

func shown(runs ...Run) string {
	var out strings.Builder
	Show(&out, runs, tariff.Tariff{})
	return out.String()
}

func TestAJobHasItsOwnNameAndItsTasksLabel(t *testing.T) {
	records := fakeJob{name: "train", nodes: "a,b", joules: 1}.records(knowledge{})
	for i, u := range records {
		switch {
		case u.Step == "batch":
			u.Snapshot.Step.ArrayTask = "1_2"
		case u.Step == "0" || u.Node == "b": // as older releases recorded it
			records[i].Name = "prepare"
		}
	}
	r := Join(records)[0]
	for _, record := range r.Records {
		if row := RecordRow(record); row[0] != "7" || row[3] != "train" {
			t.Errorf("got %v", row)
		}
	}
	text := strings.Join(strings.Fields(shown(r)), " ")
	for _, want := range []string{"Job 1_2 Name: train", "Raw id: 7", "1_2.0 prepare", "--by job -j 1 "} {
		if !strings.Contains(text+" ", want) {
			t.Errorf("no %q in %s", want, text)
		}
	}
}

func TestAJobDoesNotTakeItsOnlyStepsName(t *testing.T) {
	for _, name := range []string{"", "alone"} {
		job := api.Usage{Node: "b", Job: 7, Name: name, Start: second(0), End: second(9)}
		step := job
		step.Step, step.Name, step.Snapshot = "1", "peek", &snapshot.Snapshot{Step: snapshot.Step{Name: "peek"}}
		r := Join([]api.Usage{job, step})[0]
		if r.name() != name || r.Steps[0].name() != "peek" {
			t.Errorf("job %q is called %q, and its step %q", name, r.name(), r.Steps[0].name())
		}
	}
}
