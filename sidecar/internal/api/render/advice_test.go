package render

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/snapshot"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
)

func TestAdviceNumbersGPUsAsTheJobSawThem(t *testing.T) {
	sensor := func(index int, part snapshot.Part, busy float64) api.SensorUsage {
		return api.SensorUsage{Indexes: []int{index}, SensorDetails: api.SensorDetails{
			GPU:   &snapshot.GPU{Parts: []snapshot.Part{part}},
			Parts: []api.PartUsage{{Index: index, MeanBusyPercent: &busy, BusyReadings: 60}},
		}}
	}
	for _, c := range []struct {
		busy, idle snapshot.Part // GRES 2 and 3
		unmetered  int
		want       string
	}{
		{snapshot.Part{RuntimeIndex: new(2)}, snapshot.Part{RuntimeIndex: new(3)}, 0, "GPU 1 never"},
		{snapshot.Part{RuntimeIndex: new(3)}, snapshot.Part{RuntimeIndex: new(1), LibraryIndex: 1}, 0, "GPU 0 never"},
		{snapshot.Part{LibraryIndex: 3}, snapshot.Part{LibraryIndex: 1}, 0, "GPU 0 never"},
		{snapshot.Part{LibraryIndex: 1, Instance: "1g"}, snapshot.Part{Instance: "1g"}, 0, "GPU 1 never"},
		{snapshot.Part{}, snapshot.Part{}, 1, "GPU 3 of the node never"},
	} {
		job := record("a", "", 0, 0, 100)
		job.Sensors, job.UnmeteredGPUs = []api.SensorUsage{sensor(2, c.busy, 90), sensor(3, c.idle, 0)}, c.unmetered
		summary := strings.Join(Summary(job, tariff.Tariff{}), "\n")
		for _, text := range []string{shown(Join([]api.Usage{job})...), summary} {
			if strings.Count(text, "never worked") != 1 || !strings.Contains(text, c.want) {
				t.Errorf("no %q in %s", c.want, text)
			}
		}
		if gpus := RecordRow(job)[slices.Index(RecordHeader, "GPUs")]; gpus != "2,3" {
			t.Errorf("scripts get %s", gpus)
		}
	}
}

func TestShowPointsOnlyToAReportThatHasSomethingToSay(t *testing.T) {
	job, extern, step := record("a", "", 1, 0, 1), record("a", "extern", 1, 0, 1), record("a", "0", 1, 0, 1)
	job.Cluster, job.ArrayTask = "east", "1_2"
	job.Snapshot.Step.Leader = 6
	running := job
	running.End = time.Time{}
	text := shown(Join([]api.Usage{running})...)
	if strings.Contains(text, "report") || strings.Count(text, "\n* ") != 4 {
		t.Error(text)
	}
	finishedStep, _ := Join([]api.Usage{running, step})[0].Step("0")
	for want, r := range map[string]Run{
		"For sacct's total: stepwatt report --by job -j 1_2 -M east": Join([]api.Usage{job, extern})[0],
		"For sacct's total, once it has ended: stepwatt report":      Join([]api.Usage{job, step})[0],
		"For sacct's total: stepwatt report --by step -j 1_2.0":      finishedStep,
	} {
		if text := shown(r); !strings.Contains(text, want) {
			t.Errorf("no %q in %s", want, text)
		}
	}
}

func TestTheSummaryPointsOnlyToACommandThatHasSomethingToSay(t *testing.T) {
	for _, c := range []struct {
		where Location
		ran   snapshot.Step
		want  string
	}{
		{Location{}, snapshot.Step{ArrayTask: "1_2"}, "for more: stepwatt show 1_2.0"},
		{Location{OnlyOnNode: true}, snapshot.Step{}, "on a, for more: stepwatt show 7.0"},
		{Location{}, snapshot.Step{NodeCount: 2}, "for the total: stepwatt report --by step -j 7.0"},
		{Location{}, snapshot.Step{Leader: 7}, "for the total: stepwatt report --by job -j 7"},
		{Location{JobGoesOn: true}, snapshot.Step{Leader: 7}, "for the total: stepwatt report --by step -j 7.0"},
	} {
		step := record("a", "0", 0, 0, 1)
		step.Snapshot.Step = c.ran
		if lines := c.where.Summary(step, tariff.Tariff{}); lines[len(lines)-1] != c.want {
			t.Errorf("%+v gave %q", c, lines)
		}
	}
}

func TestScriptsAreToldOfInterruptedAndPartialRecords(t *testing.T) {
	interrupted, partial := record("a", "", 0, 0, 1), record("a", "", 0, 0, 1)
	interrupted.Interrupted, partial.Partial = true, true
	const at = 15 // their place as released
	for want, row := range map[string][]string{
		"Interrupted Partial": RecordHeader, "true false": RecordRow(interrupted), "false true": RecordRow(partial),
	} {
		if len(row) != len(RecordHeader) || strings.Join(row[at:at+2], " ") != want {
			t.Errorf("got %q", row)
		}
	}
}
