package render

import (
	"strings"
	"testing"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
)

// everyView has the record as each command puts it.
func everyView(step api.Usage) map[string]string {
	var shown, listed strings.Builder
	job := Join([]api.Usage{record("a", "", 0, 0, 100), step})
	Show(&listed, job, tariff.Tariff{})
	Show(&shown, job[0].Steps, tariff.Tariff{})
	_, _, status := RunningStep(step)
	return map[string]string{
		"show": shown.String(), "list": listed.String(), "status": status,
		"summary": strings.Join(Summary(step, tariff.Tariff{}), "\n"), "row": strings.Join(RecordRow(step), "|"),
	}
}

func TestEveryViewGivesADoubtsCause(t *testing.T) {
	step := record("a", "0", 0, 0, 100)
	step.Sensors[0].Doubtful = true
	for view, text := range everyView(step) {
		if !strings.Contains(text, "doubtful") && !strings.Contains(text, "|true|") {
			t.Errorf("an older record's mark is not in the %s: %s", view, text)
		}
	}

	step.Sensors[0].Doubts = []api.Doubt{{
		Cause: "sources_disagree", Explanation: "they disagreed", MarginJoules: new(12.0),
		Start: step.Start, End: step.Start.Add(20 * time.Second),
	}}
	sentence := " s from " + step.Start.Local().Format(time.TimeOnly) + ": they disagreed. It may be off by 12"
	views := everyView(step)
	for view, want := range map[string]string{
		"show": sentence, "summary": sentence, "row": "|true|sources_disagree|",
		"list": "(doubtful: sources disagree)", "status": "doubtful: sources disagree",
	} {
		if !strings.Contains(views[view], want) {
			t.Errorf("no %q in the %s: %s", want, view, views[view])
		}
	}
}

func TestAZeroIsShownWithItsReason(t *testing.T) {
	for _, joules := range []*float64{nil, new(0.0)} {
		step := record("a", "0", 0, 0, 0)
		step.Joules, step.ZeroReason = joules, "the sidecar was down"
		views := everyView(step)
		for _, view := range []string{"show", "list", "row", "summary"} {
			if !strings.Contains(views[view], step.ZeroReason) {
				t.Errorf("no reason in the %s: %s", view, views[view])
			}
		}
	}
}
