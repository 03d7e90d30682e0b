package render

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/snapshot"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
)

// steadyGPU has a limit of 700 W, and draws so many watts for a minute.
func steadyGPU(index int, watts, busy float64) api.SensorUsage {
	flat := func(value float64) []*float64 { return slices.Repeat([]*float64{&value}, 30) }
	spec := &snapshot.GPU{Name: "H100"}
	spec.AtStart.PowerLimitWatts = 700
	return api.SensorUsage{
		ID: fmt.Sprint("GPU-", index), Indexes: []int{index}, Method: "counter", Joules: new(60 * watts),
		SensorDetails: api.SensorDetails{
			GPU: spec, MeanWatts: &watts, PeakWatts: &watts,
			Parts:       []api.PartUsage{{MeanBusyPercent: &busy, BusyReadings: 60}},
			Curve:       &api.Curve{PeriodSeconds: 2, Watts: flat(watts)},
			BusyCurve:   &api.LevelCurve{PeriodSeconds: 2, Values: flat(busy)},
			MemoryCurve: &api.LevelCurve{PeriodSeconds: 2, Values: flat(4096)},
		},
	}
}

// jobOn has a record for each node. wattsOf is given each GPU's number in the whole job.
func jobOn(nodes, gpusEach int, wattsOf func(gpu int) (watts, busy float64)) (records []api.Usage) {
	for node := range nodes {
		u := record(fmt.Sprint("n", node), "", 0, 0, 0)
		u.Snapshot.Step.NodeCount = nodes
		u.Sensors = nil
		for index := range gpusEach {
			watts, busy := wattsOf(node*gpusEach + index)
			u.Sensors = append(u.Sensors, steadyGPU(index, watts, busy))
			*u.Joules += 60 * watts
		}
		records = append(records, u)
	}
	return records
}

func textAndPage(t *testing.T, records []api.Usage) (text, page string) {
	t.Helper()
	var shown, drawn strings.Builder
	Show(&shown, Join(records), tariff.Tariff{})
	if err := Page(&drawn, Join(records), tariff.Tariff{}); err != nil {
		t.Fatal(err)
	}
	return shown.String(), drawn.String()
}

func TestALargeJobIsShortAndNamesItsStraggler(t *testing.T) {
	text, page := textAndPage(t, jobOn(8, 8, func(gpu int) (float64, float64) {
		if gpu == 43 {
			return 350, 55
		}
		return 600, 98
	}))
	if strings.Count(text, "\n") > 40 || !strings.Contains(text, "n5 GPU 3 stands out") {
		t.Error(text)
	}
	strips := strings.Count(page, `<div class="row">`)
	marked := strings.Count(page, `<div class="row out">`)
	if strips != 3*63 || marked != 3 {
		t.Errorf("the three plots have %d plain strips and %d marked ones", strips, marked)
	}
	if !strings.Contains(page, ">30 kW<") || regexp.MustCompile(`\de\+\d`).MatchString(page) {
		t.Error("the axis does not read 30 kW")
	}
}

func TestGPUsWithDifferentWorkAreNoStragglers(t *testing.T) {
	text, _ := textAndPage(t, jobOn(1, 8, func(gpu int) (float64, float64) { return float64(300 + gpu/4*300), 90 }))
	if strings.Contains(text, "stands out") {
		t.Error(text)
	}
}

func TestASparklineIsDrawnAgainstTheLimit(t *testing.T) {
	for watts, bar := range map[float64]string{70: "▁", 690: "█"} {
		text, _ := textAndPage(t, jobOn(1, 1, func(int) (float64, float64) { return watts, 0 }))
		bars := regexp.MustCompile(`[▁-█]`).FindAllString(text, -1)
		if !slices.Equal(slices.Compact(bars), []string{bar}) {
			t.Error(text)
		}
	}
}

func TestBandsLieOnTheTimeAxisAndNamesStayText(t *testing.T) {
	const name = `"><script>x</script>`
	job := jobOn(1, 1, func(int) (float64, float64) { return 500, 90 })
	step := record("n0", "0", 0, 0, 15000)
	step.StepName = name
	step.Sensors = job[0].Sensors
	step.Snapshot.Step.NodeCount = 1
	step.Start = step.Start.Add(30 * time.Second)
	step.Phases = []api.Phase{{Name: name, Seconds: 6, Joules: new(3600.0), Times: 1, Series: []api.Stretch{
		{Start: step.Start.Add(15 * time.Second), End: step.Start.Add(21 * time.Second), Joules: new(3600.0)},
	}}}
	_, page := textAndPage(t, append(job, step))
	for _, want := range []string{"left: 50%; width: 50%", "left: 75%; width: 10%", "6.0 s from 45.0 s, 1.00 Wh"} {
		if !strings.Contains(page, want) {
			t.Errorf("the page has no %q", want)
		}
	}
	if regexp.MustCompile(`<script|https?:|src=`).MatchString(page) {
		t.Error("the page has a script or fetches something")
	}
}

func TestManyLikeNotesAreFolded(t *testing.T) {
	notes := []string{"Something else."}
	for i := range 6 {
		notes = append(notes, fmt.Sprintf("n%d GPU 0 was slowed for %d%% of the time.", i, 10+i))
	}
	folded := foldNotes(notes)
	if len(folded) != 3 || !strings.Contains(folded[2], "for 4 more GPUs") {
		t.Errorf("got %q", folded)
	}
}
