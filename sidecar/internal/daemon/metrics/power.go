package metrics

import "github.com/stepwatt/stepwatt/sidecar/internal/api"

const hertzPerMHz = 1e6

// power adds the series of the limits that the sidecar sets. There are none unless the site has enabled them.
func (s *scrape) power() {
	power := s.status.Power
	if power == nil {
		return
	}
	s.add("power_budget_watts", "The bound on the sum of the GPUs' limits.", power.BudgetWatts)
	s.add("power_over_budget_watts", "By how much the limits exceed the budget.", &power.OverWatts)
	for _, limit := range power.GPUs {
		add := func(name, help string, value *float64) { s.add(name, help, value, "gpu", limit.ID) }
		add("gpu_power_baseline_watts", "The admin's own limit, to which the GPU returns.", limit.BaselineWatts)
		add("gpu_power_floor_watts", "The lowest limit that the GPU can be given.", limit.FloorWatts)
		add("gpu_power_set_limit_watts", "The limit that is set, which the budget counts.", limit.LimitWatts)
		add("gpu_power_limit_problem", "Whether the limit could not be set as wanted.", flag(limit.Problem != ""))
		add("gpu_clock_ceiling_hertz", "The clock ceiling, or 0 for none.", new(float64(limit.CeilingMHz)*hertzPerMHz))
		for _, by := range []api.CapOrigin{api.CapByJob, api.CapByPartition, api.CapByBudget} {
			labels := []string{"gpu", limit.ID, "by", string(by)}
			s.add("gpu_capped", "1 for who asked for the GPU's present cap.", flag(limit.By == by), labels...)
		}
	}
}
