package power

import (
	"errors"
	"fmt"
	"reflect"

	"go.uber.org/zap"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

// The methods in this file need the lock Controller.passing.

func (c *Controller) currentSettings() Settings {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.settings
}

// hasWork reports whether a pass could have anything to write.
func (c *Controller) hasWork() bool {
	inCharge := len(c.reconciler.journal().GPUs) > 0 || errors.Is(c.openErr, ErrBusy)
	return c.currentSettings().Enabled || inCharge || !c.budget.Amount.IsZero()
}

// openJournal takes the journal once it is needed. A node that has never had caps on gets no file.
func (c *Controller) openJournal(settings Settings) {
	if c.file.lock != nil || c.file.runDir == "" {
		return
	}
	if !settings.Enabled && !c.file.exists() {
		c.openErr = ErrDisabled
		return
	}
	journal, err := c.file.open()
	if errors.Is(err, errDamaged) {
		c.options.Log.Error("the GPUs' present limits become their baselines; check them", zap.Error(err))
		err = nil
	}
	c.openErr = err
	if err == nil {
		c.reconciler.adopt(journal)
		c.publishBaselines(journal)
	}
}

func (c *Controller) saveJournal(journal Journal) error {
	if c.openErr != nil {
		return c.openErr
	}
	c.publishBaselines(journal)
	return c.file.save(journal)
}

func (c *Controller) publishBaselines(journal Journal) {
	baselines := map[string]units.Power{}
	for id, entry := range journal.GPUs {
		if entry.Last != entry.Baseline || entry.Next != 0 {
			baselines[id] = entry.Baseline
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.baselines = baselines
}

// goal gathers what is wanted now. That includes all the news up to the ticket.
func (c *Controller) goal(routine bool) (goal, Ticket) {
	c.mu.Lock()
	g := goal{Settings: c.settings, unattended: c.paused, now: c.options.Now(), routine: routine}
	ticket := c.asked
	g.routine = routine && ticket == c.done
	c.mu.Unlock()

	if !c.budget.Amount.IsZero() && (!g.Enabled || c.budget.endedBy(g.now)) {
		c.budget = Budget{}
		if err := saveBudget(c.options.StateDir, c.budget); err != nil {
			c.options.Log.Warn("removing a budget that has ended", zap.Error(err))
		}
	}
	g.budget = c.budget
	if c.options.Holders != nil {
		g.holders = c.options.Holders()
	}
	return g, ticket
}

func (c *Controller) pass(routine bool) State {
	before := c.State()
	if c.stopped {
		return before
	}
	g, ticket := c.goal(routine)
	c.openJournal(g.Settings)
	state := c.reconciler.pass(g)

	involved := map[string]bool{}
	for _, d := range c.reconciler.devices {
		if d.Changed() || len(d.Steps) > 0 {
			involved[d.id] = true
		}
	}
	c.mu.Lock()
	c.state, c.involved = state, involved
	c.allInvolved = state.Budget > 0 || (c.allInvolved && c.asked != ticket)
	c.mu.Unlock()

	if !reflect.DeepEqual(state, before) {
		c.logChanges(before, state)
		if c.options.Changed != nil {
			c.options.Changed(state)
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.done = ticket
	close(c.passed)
	c.passed = make(chan struct{})
	return state
}

func (c *Controller) logChanges(before, after State) {
	log := c.options.Log
	if after.Budget != before.Budget {
		log.Info("the power budget changed", zap.Float64("watts", after.Budget.Watts()))
	}
	if after.Over > 0 && after.Over != before.Over {
		log.Warn("the power budget cannot be met", zap.Float64("over_watts", after.Over.Watts()))
	}
	for _, x := range after.Sensors {
		old, known := before.Sensor(x.ID)
		if !known {
			old.Limit = x.Baseline
		}
		if x.Limit != old.Limit || x.CeilingMHz != old.CeilingMHz {
			log.Info("a GPU's limit changed", zap.String("id", x.ID), zap.Float64("watts", x.Limit.Watts()),
				zap.Float64("baseline_watts", x.Baseline.Watts()), zap.Int("ceiling_mhz", x.CeilingMHz),
				zap.String("by", string(x.By)))
		}
		matters := (after.Enabled && !c.paused) || x.Limit != x.Baseline
		if x.Problem != "" && x.Problem != old.Problem && matters {
			log.Warn("a GPU's limit cannot be set", zap.String("id", x.ID), zap.String("cause", x.Problem))
		}
	}
}

// unlifted names the GPUs that we have changed, and that the last pass failed on.
func (c *Controller) unlifted(state State) error {
	var failures []error
	for _, x := range state.Sensors {
		d := c.reconciler.device(x.ID)
		mayBeLow := d.Last < d.Baseline || (d.readErr != nil && d.Next != 0)
		if x.Problem != "" && (mayBeLow || d.ClocksLocked) {
			failures = append(failures, fmt.Errorf("%s is still limited: %s", x.ID, x.Problem))
		}
	}
	return errors.Join(failures...)
}
