package render

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
)

// cappedRun has the sensors a and b on one node.
func cappedRun(caps ...api.Cap) Run {
	u := record("n", "", 0, 0, 3600)
	u.Snapshot = nil
	u.Sensors = []api.SensorUsage{{ID: "a", Indexes: []int{0}}, {ID: "b", Indexes: []int{1}}}
	u.Caps = caps
	return Run{Records: []api.Usage{u}}
}

func TestCapsSayWhatHeldForHowLongAndWhoAsked(t *testing.T) {
	r := cappedRun(
		api.Cap{Sensor: "a", By: api.CapByBudget, Watts: new(200.0), Seconds: 5},
		api.Cap{Sensor: "a", By: api.CapByJob, Watts: new(250.0), Seconds: 55},
		api.Cap{Sensor: "b", By: api.CapByJob, Watts: new(250.0), Seconds: 40},
		api.Cap{Sensor: "b", By: api.CapByBudget, Watts: new(150.0), Seconds: 20},
		api.Cap{Sensor: "b", By: api.CapByJob, SlowdownPercent: 10, CeilingMHz: 1290, Seconds: 60},
	)
	want := []string{
		"1,290 MHz (slowdown=10) on GPU 1 for 1 min 0 s, asked by the job",
		"250 W on GPU 0 and GPU 1 for 40.0 s to 55.0 s, asked by the job",
		"150 W on GPU 1 for 20.0 s, asked by the site for the node's budget",
		"200 W on GPU 0 for 5.0 s, asked by the site for the node's budget",
	}
	if diff := cmp.Diff(want, r.capSentences()); diff != "" {
		t.Error(diff)
	}
	if got := r.CapsInBrief(); got != "1,290 MHz (job), 250 W (job), 150 W to 200 W (budget)" {
		t.Error(got)
	}
	if summary := Summary(r.first(), tariff.Tariff{}); !slices.Contains(summary, "cap: "+want[1]) {
		t.Error(summary)
	}
}

func TestACapThatDidNotHoldIsNeverShownAsOneThatDid(t *testing.T) {
	refused := api.Cap{Sensor: "a", By: api.CapByJob, AskedWatts: new(50.0), Problem: "no permission"}
	r := cappedRun(refused)
	if r.capSentences() != nil || r.CapsInBrief() != "not in force" || cappedRun().CapsInBrief() != "" {
		t.Errorf("got %q and %q", r.capSentences(), r.CapsInBrief())
	}
	raised := api.Cap{Sensor: "b", By: api.CapByJob, AskedWatts: new(50.0), Watts: new(100.0), Problem: "too low"}
	want := []string{
		"The cap of 50 W asked by the job was not in force on GPU 0: no permission.",
		"The cap of 50 W asked by the job became 100 W on GPU 1: too low.",
	}
	if diff := cmp.Diff(want, cappedRun(refused, raised).advice()); diff != "" {
		t.Error(diff)
	}
	later := api.Cap{Sensor: "a", By: api.CapByJob, AskedWatts: new(50.0), Watts: new(50.0), Seconds: 9}
	if got := cappedRun(refused, later).advice(); !strings.Contains(got[0], "was for a time not in force on GPU 0") {
		t.Error(got)
	}
}

func TestStatusNamesCappedGPUsAndABudgetThatCannotBeMet(t *testing.T) {
	status := api.Status{
		GPUs: []api.GPU{{ID: "a", Files: []string{"/dev/nvidia0"}}},
		Power: &api.Power{BudgetWatts: new(300.0), OverWatts: 200, GPUs: []api.PowerLimit{
			{ID: "a", BaselineWatts: new(400.0), LimitWatts: new(100.0), By: api.CapByBudget},
			{ID: "b", BaselineWatts: new(400.0), LimitWatts: new(400.0), Problem: "no permission"},
		}},
	}
	want := "The GPUs' limits have a budget of 300 W. Capped: /dev/nvidia0 at 100 W (budget)."
	if got := PowerNote(status); got != want {
		t.Error(got)
	}
	want = "the power budget cannot be met: the limits are 200 W over it\nb's power limit: no permission"
	if got := strings.Join(Warnings(status), "\n"); got != want {
		t.Error(got)
	}
}
