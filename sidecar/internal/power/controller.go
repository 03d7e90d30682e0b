package power

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

const (
	// passEvery is how soon an admin's change, a GPU's return or a budget's end is noticed.
	passEvery = 2 * time.Second
	// retryAfter is how soon a pass that had news and met a problem is followed by another.
	retryAfter = 250 * time.Millisecond
)

var errStopped = errors.New("the sidecar is stopping")

// Options are a controller's surroundings.
type Options struct {
	Settings Settings
	Devices  Devices
	// Holders is called as each pass begins, and Changed as one ends whose State differs from the last. Their calls
	// never overlap, and they may call the methods that work in memory. Either may be nil.
	Holders func() Holders
	Changed func(State)
	// RunDir has the journal. If it is empty, nothing is ever written.
	RunDir, StateDir string
	Now              func() time.Time // nil for the wall clock
	Log              *zap.Logger
}

// Ticket stands for a pass that has been asked for. The ticket 0 needs no pass.
type Ticket uint64

// Controller keeps the GPUs' limits as the jobs, the settings and the budget want them. It is safe for concurrent use.
// Configure, Notify, State and Baseline work in memory. The other methods wait for a pass.
type Controller struct {
	options Options
	wake    chan struct{}

	// passing is held through a pass, and guards the fields down to mu. It is taken before the node's lock.
	passing         sync.Mutex
	file            journalFile
	openErr         error // why the journal is not ours
	reconciler      reconciler
	budget          Budget
	paused, stopped bool

	mu       sync.Mutex // taken after the node's lock, and never held during I/O
	settings Settings
	state    State
	// baselines has those of the GPUs that are, or may be about to be, below them.
	baselines map[string]units.Power
	// involved has the sensors on which a step's start or end can change a limit. With allInvolved, it can on any.
	involved    map[string]bool
	allInvolved bool
	asked, done Ticket
	passed      chan struct{} // closed and replaced as each pass ends
}

// New reads the journal and the command's budget, if there are any. It touches no GPU.
func New(options Options) *Controller {
	if options.Now == nil {
		options.Now = time.Now
	}
	c := &Controller{options: options, settings: options.Settings, allInvolved: options.Settings.Enabled}
	c.wake, c.passed = make(chan struct{}, 1), make(chan struct{})
	c.file.runDir = options.RunDir
	c.reconciler = reconciler{gpus: options.Devices, save: c.saveJournal, forEach: inParallel}
	c.state.Enabled = options.Settings.Enabled
	if options.RunDir == "" {
		c.openErr = errors.New("it has no directory")
		return c
	}
	c.openJournal(options.Settings)
	budget, err := readBudget(options.StateDir)
	if err != nil {
		options.Log.Warn("the budget of `stepwatt power limit` is lost; set it again", zap.Error(err))
	}
	c.budget = budget
	return c
}

// Run makes the passes until the context ends. It then lifts the jobs' caps, and splits the budget evenly. While caps
// are off and no GPU is changed, it has no timer.
func (c *Controller) Run(ctx context.Context) {
	defer c.stop()
	timer := time.NewTimer(0)
	for {
		routine := false
		select {
		case <-c.wake:
		case <-timer.C:
			routine = true
		case <-ctx.Done():
			return
		}
		c.passing.Lock()
		if !routine || c.hasWork() {
			c.pass(routine)
		}
		again := c.hasWork()
		c.passing.Unlock()

		switch {
		case !again:
			timer.Stop()
		case !routine && c.State().hasProblem():
			timer.Reset(retryAfter)
		default:
			timer.Reset(passEvery)
		}
	}
}

func (c *Controller) stop() {
	c.passing.Lock()
	defer c.passing.Unlock()
	c.paused = true
	if c.hasWork() {
		c.pass(false)
	}
	c.stopped = true
	c.file.close()
}

// Configure takes new settings.
func (c *Controller) Configure(settings Settings) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if settings != c.settings {
		c.settings = settings
		c.askLocked(true)
	}
}

// Notify says that a step has begun, ended or changed its sensors, and whether it asks for anything. It gives 0 if that
// can change no limit, which it can tell more often if it is given the sensors.
func (c *Controller) Notify(asks bool, sensors ...string) Ticket {
	c.mu.Lock()
	defer c.mu.Unlock()
	involved := slices.ContainsFunc(sensors, func(id string) bool { return c.involved[id] })
	mayBeInvolved := len(sensors) == 0 && len(c.involved) > 0
	if !asks && !c.allInvolved && !involved && !mayBeInvolved {
		return 0
	}
	return c.askLocked(asks)
}

// askLocked asks for a pass. With anywhere, that may involve any sensor.
func (c *Controller) askLocked(anywhere bool) Ticket {
	c.allInvolved = c.allInvolved || anywhere
	c.asked++
	select {
	case c.wake <- struct{}{}:
	default:
	}
	return c.asked
}

// Await waits until the ticket's pass has ended, and reports whether it did within the limit.
func (c *Controller) Await(ticket Ticket, limit time.Duration) bool {
	if ticket == 0 {
		return true
	}
	expiry := time.NewTimer(limit)
	defer expiry.Stop()
	for {
		c.mu.Lock()
		done, passed := c.done >= ticket, c.passed
		c.mu.Unlock()
		if done {
			return true
		}
		select {
		case <-passed:
		case <-expiry.C:
			return false
		}
	}
}

// State gives the outcome of the last pass.
func (c *Controller) State() State {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state
}

// Baseline gives the baseline of a sensor whose limit may be one that we wrote.
func (c *Controller) Baseline(id string) (baseline units.Power, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	baseline, ok = c.baselines[id]
	return baseline, ok
}

// Refresh makes a pass. While caps are off, that only reads.
func (c *Controller) Refresh() State {
	c.passing.Lock()
	defer c.passing.Unlock()
	return c.pass(true)
}

// SetBudget replaces the command's budget, and gives the state under it. A budget that cannot be met is still set.
// With dryRun it is not, and the state is that which it would bring about.
func (c *Controller) SetBudget(budget Budget, dryRun bool) (State, error) {
	c.passing.Lock()
	defer c.passing.Unlock()
	if err := c.checkBudget(budget); err != nil {
		return c.State(), err
	}
	if dryRun {
		c.pass(true)
		g, _ := c.goal(true)
		g.budget = budget
		return c.reconciler.preview(g), nil
	}
	if err := saveBudget(c.options.StateDir, budget); err != nil {
		return c.State(), fmt.Errorf("the budget is unchanged, as it cannot be saved: %w", err)
	}
	c.budget = budget
	c.mu.Lock()
	c.allInvolved = true
	c.mu.Unlock()
	return c.pass(false), nil
}

func (c *Controller) checkBudget(budget Budget) error {
	switch {
	case c.stopped:
		return errStopped
	case budget.Amount.IsZero():
		return budget.check()
	case !c.currentSettings().Enabled:
		return ErrDisabled
	case budget.endedBy(c.options.Now()):
		return errors.New("the budget's end has passed")
	default:
		return budget.check()
	}
}

// Pause lifts the jobs' caps and splits the budget evenly, until Resume. Its error names the GPUs that kept a limit or
// a ceiling that they should not have.
func (c *Controller) Pause() error {
	c.passing.Lock()
	defer c.passing.Unlock()
	wasSettled := c.paused && c.reconciler.settled
	c.paused = true
	if wasSettled || !c.hasWork() {
		return nil
	}
	return c.unlifted(c.pass(false))
}

// Resume ends a pause.
func (c *Controller) Resume() {
	c.passing.Lock()
	defer c.passing.Unlock()
	c.paused = false
	if c.hasWork() {
		c.pass(false)
	}
}
