package gpu

import (
	"errors"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

// ErrPaused means that the sidecar has let go of the drivers on purpose, so that no limit can be reached.
var ErrPaused = errors.New("the sidecar is paused")

// LimitRange is what a GPU says of the power limits that it takes. A zero is unknown.
type LimitRange struct {
	Least, Default units.Power
	// Clamps is set if a limit that is too low gives no error, but a least limit that the GPU does not tell.
	Clamps bool
}

// Limiter is a sensor whose power limit can be set. Like any call on the sensor, these may hang, and must overlap no
// other. They give sensor.ErrAbsent on a GPU that has no such limit.
type Limiter interface {
	// PowerLimit reads the limit that SetPowerLimit sets, which leaves out any that a BMC enforces. It gives
	// ErrSuspended for a suspended GPU, unless it is told to wake it.
	PowerLimit(wake bool) (units.Power, error)
	LimitRange() LimitRange
	// SetPowerLimit may succeed and have no effect, so the caller reads the limit back.
	SetPowerLimit(units.Power) error
}

// ClockLocker is a Limiter whose core clock can be held within a range. No driver tells whether it is.
type ClockLocker interface {
	// Clocks lists the core clocks that the GPU supports, in MHz, from the lowest to the top clock.
	Clocks() ([]int, error)
	LockClocks(lowestMHz, highestMHz int) error
	UnlockClocks() error
}
