package metrics

import (
	"testing"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

func TestLimitsHaveSeriesOnlyWhereTheyAreEnabled(t *testing.T) {
	power := &api.Power{Enabled: true, BudgetWatts: new(300.0), OverWatts: 100, GPUs: []api.PowerLimit{
		{
			ID: "g", BaselineWatts: new(400.0), FloorWatts: new(100.0), LimitWatts: new(250.0),
			CeilingMHz: 1290, By: api.CapByJob,
		},
		{ID: "lost", Problem: "the GPU is lost"},
	}}
	got := scrapeOf(api.Status{Power: power}, api.Governor{})
	got.expectSeries(t,
		`power_budget_watts 300`,
		`power_over_budget_watts 100`,
		`gpu_power_baseline_watts{gpu="g"} 400`,
		`gpu_power_floor_watts{gpu="g"} 100`,
		`gpu_power_set_limit_watts{gpu="g"} 250`,
		`gpu_clock_ceiling_hertz{gpu="g"} 1.29e+09`,
		`gpu_capped{by="job",gpu="g"} 1`,
		`gpu_capped{by="budget",gpu="g"} 0`,
		`gpu_power_limit_problem{gpu="g"} 0`,
		`gpu_power_limit_problem{gpu="lost"} 1`,
	)
	got.expectNo(t, `_watts{gpu="lost"}`)
	scrapeOf(api.Status{}, api.Governor{}).expectNo(t, "budget", "capped")
}

func TestAJobsGPUsNameItsUserEvenIfNothingWasMeasured(t *testing.T) {
	job := api.Usage{Job: 7, Node: "n", User: "u", Sensors: []api.SensorUsage{{ID: "g"}}}
	got := scrapeOf(api.Status{Jobs: []api.Usage{job}}, api.Governor{})
	got.expectSeries(t, `job_gpu_info{gpu="g",jobid="7",node="n",restarts="0",user="u"} 1`)
}
