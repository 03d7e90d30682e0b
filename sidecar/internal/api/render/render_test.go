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
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

func record(node, step string, restarts, minute int, joules float64) api.Usage {
	start := time.Date(2026, 1, 1, 0, minute, 0, 0, time.UTC)
	return api.Usage{
		Node: node, Job: 7, Step: step, Restarts: restarts,
		Start: start, End: start.Add(time.Minute), Joules: &joules,
		Sensors:  []api.SensorUsage{{Indexes: []int{0}, Method: "counter", Joules: &joules}},
		Snapshot: &snapshot.Snapshot{Step: snapshot.Step{NodeCount: 2}},
	}
}

func TestJoinKeepsRunsApartAndCountsEachRecordOnce(t *testing.T) {
	running := record("b", "", 1, 5, 1)
	running.Start = running.Start.Add(-time.Millisecond)
	running.End = time.Time{}
	runs := Join([]api.Usage{
		record("a", "", 0, 0, 100), record("a", "", 0, 0, 100), record("b", "", 0, 0, 10),
		record("a", "extern", 0, 0, 100),
		running, record("b", "", 1, 5, 20),
		record("a", "", 0, 50, 3), record("a", "extern", 0, 50, 3), // the id is used again
	})
	var got []string
	for _, r := range runs {
		got = append(got, fmt.Sprint(*r.Joules(), "/", r.missingNodes()))
	}
	if strings.Join(got, " ") != "110/0 20/1 3/1" {
		t.Errorf("got %v", got)
	}
}

func TestAPartIsNeverPassedOffAsTheWhole(t *testing.T) {
	part := record("a", "", 0, 0, 3600)
	factors := tariff.Fixed(units.Factors{GramsPerKWh: 400})
	whole := Join([]api.Usage{part, record("b", "", 0, 0, 3600)})
	var out strings.Builder
	Show(&out, Join([]api.Usage{part}), factors)
	for _, text := range []string{out.String(), strings.Join(Summary(part, factors), "\n")} {
		if strings.Contains(text, "CO2e") || !strings.Contains(text, "stepwatt report --by job -j 7") {
			t.Error(text)
		}
	}
	d := Diff(whole[0], Join([]api.Usage{part})[0], factors)[0]
	if d.Change != nil || d.A != "2.00 Wh (7,200 J)" || !strings.HasSuffix(d.B, "on 1 of its 2 nodes") {
		t.Errorf("got %+v", d)
	}
}

func TestWhatWasNotMeasuredIsNoZero(t *testing.T) {
	dark := record("a", "", 0, 0, 0)
	dark.Joules, dark.Sensors[0].Joules, dark.Sensors[0].GapSeconds, dark.Snapshot = nil, nil, 60, nil
	var out strings.Builder
	runs := Join([]api.Usage{dark})
	Show(&out, runs, tariff.Fixed(units.Factors{PricePerKWh: 1}))
	if err := Page(&out, runs, tariff.Tariff{}); err != nil {
		t.Fatal(err)
	}
	text := out.String() + strings.Join(Summary(dark, tariff.Tariff{}), "\n")
	hasFigures := strings.Contains(text, "0 W") || strings.Contains(text, "Cost")
	if hasFigures || strings.Count(text, "was not measured for 1 min 0 s") != 3 {
		t.Error(text)
	}
}

func TestOnlyAGPUThatWasWatchedAndStayedCoolNeverWorked(t *testing.T) {
	for _, c := range []struct {
		readings int64
		mean     float64
		never    bool
	}{{58, 60, true}, {58, 120, false}, {20, 60, false}} {
		idle := record("a", "", 0, 0, 60*c.mean)
		idle.Sensors[0].SensorDetails = api.SensorDetails{
			MeanWatts: &c.mean,
			Curve:     &api.Curve{Watts: []*float64{nil, new(58.0)}},
			Parts:     []api.PartUsage{{MeanBusyPercent: new(0.0), BusyReadings: c.readings}},
		}
		advice := Join([]api.Usage{idle})[0].advice()
		if len(advice) != 1 || strings.Contains(advice[0], "never worked") != c.never {
			t.Errorf("%+v gave %q", c, advice)
		}
	}
}

func TestADoubtfulStepIsMarkedInItsJobsList(t *testing.T) {
	quick := record("a", "1", 0, 0, 72)
	quick.Sensors[0].Doubtful = true
	var out strings.Builder
	Show(&out, Join([]api.Usage{record("a", "", 0, 0, 100), record("a", "0", 0, 0, 28), quick}), tariff.Tariff{})
	column := RecordRow(quick)[slices.Index(RecordHeader, "Doubtful")]
	if strings.Count(out.String(), "(doubtful)") != 1 || column != "true" {
		t.Error(out.String(), RecordRow(quick))
	}
}

func TestWordsAgreeWithTheirNumber(t *testing.T) {
	for n, phrases := range map[int][]string{
		1: {
			"its 1 shard or", "of 1 part\n", " 1 CPU\n", "1 GPU has no sensor", "(1 record waits)",
			"(1 record waits in memory)", "1 record was dropped before it could be stored",
		},
		2: {
			"its 2 shards or", "of 2 parts\n", " 2 CPUs\n", "2 GPUs have no sensor", "(2 records wait)",
			"(2 records wait in memory)", "2 records were dropped before they could be stored",
		},
	} {
		onShards := record("a", "", 0, 0, 100)
		onShards.Sensors[0].Evidence = &api.Evidence{SensorJoules: 200, Share: n}
		onShards.Snapshot.Machine.CPUs = n
		onParts := record("b", "", 0, 0, 100)
		onParts.Sensors[0].Evidence = &api.Evidence{SensorJoules: 200, Size: 1, SensorSize: n}
		run := Run{Records: []api.Usage{onShards, onParts}}
		status := api.Status{
			Store:   api.Store{Problem: "full", Waiting: n, Dropped: n},
			Archive: &api.Archive{Problem: "full", Backlog: uint64(n)},
		}

		var out strings.Builder
		Explain(&out, run)
		Show(&out, []Run{run}, tariff.Tariff{})
		_, _, notes := RunningStep(api.Usage{UnmeteredGPUs: n})
		fmt.Fprintln(&out, notes, Warnings(status))
		for _, phrase := range phrases {
			if !strings.Contains(out.String(), phrase) {
				t.Errorf("there is no %q in:\n%s", phrase, &out)
			}
		}
	}
}
