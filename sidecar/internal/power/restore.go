package power

import "errors"

// Restore does for a sidecar that has gone what it does as it stops: it lifts the jobs' caps and ceilings, and splits
// the budget evenly. If the settings have caps off, it returns every GPU to its baseline, and forgets the budget.
// It gives ErrBusy while a sidecar is in charge.
func Restore(options Options) (State, error) {
	c := New(options)
	defer c.file.close()
	if c.openErr != nil && !errors.Is(c.openErr, ErrDisabled) {
		return State{}, c.openErr
	}
	c.paused = true
	state := c.pass(false)
	return state, c.unlifted(state)
}
