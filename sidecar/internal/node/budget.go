package node

import (
	"slices"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/power"
)

// viewersReadEvery is how often users who look at the limits can have them read.
const viewersReadEvery = 2 * time.Second

// Limits describes the GPUs' power limits and the node's budget.
func (n *Node) Limits() api.Power {
	n.mu.Lock()
	stale := n.limitsViewedAt == 0 || n.Now()-n.limitsViewedAt >= viewersReadEvery
	if stale {
		n.limitsViewedAt = n.Now()
	}
	n.mu.Unlock()
	if stale {
		return n.withDraw(n.limits.Refresh())
	}
	return n.withDraw(n.limits.State())
}

// SetBudget sets or ends the budget of `stepwatt power limit`, and describes the limits that result.
func (n *Node) SetBudget(request api.BudgetRequest) (api.Power, error) {
	budget := power.Budget{Amount: power.AmountOf(request.Watts, request.Percent), Until: request.Until}
	state, err := n.limits.SetBudget(budget, request.DryRun)
	return n.withDraw(state), err
}

// limitsInStatus is nil while caps are off, unless a GPU has kept one.
func (n *Node) limitsInStatus() *api.Power {
	state := n.limits.State()
	isLimited := func(x power.Sensor) bool { return x.Limit < x.Baseline || x.CeilingMHz != 0 }
	if !state.Enabled && !slices.ContainsFunc(state.Sensors, isLimited) {
		return nil
	}
	return new(n.withDraw(state))
}

func (n *Node) withDraw(state power.State) api.Power {
	shown := state.API()
	for i, limit := range shown.GPUs {
		for _, report := range n.sampler.ReportsOf([]string{limit.ID}) {
			if report.Power > 0 {
				shown.GPUs[i].Watts = new(report.Power.Watts())
			}
		}
	}
	return shown
}
