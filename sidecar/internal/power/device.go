package power

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/sensor"
)

// How long the calls on one GPU may take. A write can wait for the GPU's firmware, or for it to wake.
const (
	readDeadline  = 500 * time.Millisecond
	writeDeadline = 2 * time.Second
)

var (
	errNoLimit = errors.New("this GPU has no power limit that can be set")
	errNoLock  = errors.New("this GPU's clocks cannot be given a ceiling")
)

// Devices reaches the GPUs. The sampler implements it, and says more.
type Devices interface {
	GPUs() (gpus []gpu.Info, replaced []string)
	Control(id string, deadline time.Duration, calls func(gpu.Limiter) (wrote bool)) error
}

// device is all that is known of one GPU. Its Entry is zero but for the vendor until the limit has been read.
type device struct {
	id string
	Entry
	limits   gpu.LimitRange
	hasRange bool
	highest  units.Power   // the highest limit that it could have, or 0
	by       api.CapOrigin // who asked for the last limit below the baseline

	clocks     []int // nil until a job needs them
	ceilingMHz int   // the one that this process has set
	mayBeReset bool  // the GPU may have lost that ceiling

	readErr, writeErr, clockErr error
	refusedAt                   time.Time // when it last failed to take a lower limit
}

func (d *device) floor() units.Power { return min(leastLimit(d.limits, d.Baseline), d.Baseline) }

// atMost is the highest that the limit can be now, or 0 if nothing is known.
func (d *device) atMost() units.Power {
	if d.readErr != nil {
		return cmp.Or(max(d.Last, d.Next), d.highest)
	}
	return d.Last
}

// observe takes in a limit that was read. One that we did not write is the admin's, or the driver's after a reset.
func (d *device) observe(limit units.Power) {
	if d.MayBeClamped && d.Next < limit && limit < d.Last {
		d.Last = limit
	}
	d.MayBeClamped = false
	switch limit {
	case d.Last:
	case d.Next:
		d.Last, d.Next = limit, 0
	default:
		d.Baseline, d.Last, d.Next = limit, limit, 0
		d.mayBeReset = true
	}
}

// call runs calls on a GPU. Their result travels by a channel, because calls that hang may end at any later time.
func call[T any](
	devices Devices, id string, deadline time.Duration, writes bool, calls func(gpu.Limiter) (T, error),
) (result T, answered bool, err error) {
	type outcome struct {
		result T
		err    error
	}
	done := make(chan outcome, 1)
	err = devices.Control(id, deadline, func(limiter gpu.Limiter) bool {
		result, err := calls(limiter)
		done <- outcome{result, err}
		return writes
	})
	if err != nil {
		return result, false, err
	}
	o := <-done
	return o.result, true, o.err
}

func readLimit(limiter gpu.Limiter, wake bool) (units.Power, error) {
	limit, err := limiter.PowerLimit(wake)
	if err == nil && (limit <= 0 || limit > highestLimit) {
		return 0, sensor.ErrAbsent
	}
	return limit, err
}

// read refreshes the limit. A suspended GPU keeps its limit, so it is woken only if that is in doubt. A pause
// is no problem either, until there is something to write.
func (d *device) read(devices Devices) {
	type reading struct {
		limit  units.Power
		limits gpu.LimitRange
	}
	limits, hasRange := d.limits, d.hasRange
	wake := !hasRange || d.Next != 0
	got, _, err := call(devices, d.id, readDeadline, false, func(limiter gpu.Limiter) (reading, error) {
		limit, err := readLimit(limiter, wake)
		if err == nil && !hasRange {
			return reading{limit, limiter.LimitRange()}, nil
		}
		return reading{limit, limits}, err
	})
	isResting := errors.Is(err, gpu.ErrSuspended) || errors.Is(err, gpu.ErrPaused)
	switch {
	case err == nil:
		d.limits, d.hasRange, d.readErr = got.limits, true, nil
		d.observe(got.limit)
	case isResting && !wake:
		d.readErr = nil
	case errors.Is(err, sensor.ErrAbsent):
		d.readErr = errNoLimit
	default:
		d.readErr, d.mayBeReset = fmt.Errorf("its limit cannot be read: %w", err), true
	}
}

// write sets the limit to Next and reads it back. If the limit has changed since it was read, it writes nothing.
func (d *device) write(devices Devices) {
	type outcome struct {
		before, after units.Power
		refusal       error
	}
	last, next := d.Last, d.Next
	got, _, err := call(devices, d.id, writeDeadline, true, func(limiter gpu.Limiter) (o outcome, err error) {
		o.before, err = readLimit(limiter, true)
		if err != nil || o.before != last {
			return o, err
		}
		o.refusal = limiter.SetPowerLimit(next)
		o.after, err = readLimit(limiter, true)
		return o, err
	})
	d.writeErr = nil
	switch {
	case err != nil:
		d.writeErr = fmt.Errorf("setting %s: %w", spell(next), err)
		d.readErr = d.writeErr // the limit may be either
	case got.before != last:
		d.Next, d.MayBeClamped = 0, false
		d.observe(got.before)
	case got.after == next:
		d.observe(next)
	default:
		d.missed(got.after, got.refusal)
	}
}

// missed takes in a write after which the limit is not Next.
func (d *device) missed(limit units.Power, refusal error) {
	switch {
	case errors.Is(refusal, sensor.ErrAbsent):
		d.writeErr = errNoLimit
	case refusal != nil:
		d.writeErr = fmt.Errorf("the GPU refused %s: %w", spell(d.Next), refusal)
	default:
		d.writeErr = fmt.Errorf("the GPU was set to %s, but reads %s", spell(d.Next), spell(limit))
	}
	d.MayBeClamped = refusal == nil // where a write stopped short, the limit is ours, and must not become the baseline
	d.observe(limit)
}

// callLocker is call for a GPU's clocks.
func callLocker[T any](
	devices Devices, id string, writes bool, calls func(gpu.ClockLocker) (T, error),
) (result T, answered bool, err error) {
	result, answered, err = call(devices, id, writeDeadline, writes, func(limiter gpu.Limiter) (none T, _ error) {
		locker, able := limiter.(gpu.ClockLocker)
		if !able {
			return none, sensor.ErrAbsent
		}
		return calls(locker)
	})
	if errors.Is(err, sensor.ErrAbsent) {
		err = errNoLock
	}
	return result, answered, err
}

func (d *device) readClocks(devices Devices) {
	d.clocks, _, d.clockErr = callLocker(devices, d.id, false, gpu.ClockLocker.Clocks)
}

// lockClocks sets a ceiling. It reports whether the GPU refused it, and so is certainly as it was.
func (d *device) lockClocks(devices Devices, ceilingMHz int) (refused bool) {
	lowest := d.clocks[0]
	_, answered, err := callLocker(devices, d.id, true, func(locker gpu.ClockLocker) (none struct{}, _ error) {
		return none, locker.LockClocks(lowest, ceilingMHz)
	})
	if err != nil {
		d.clockErr = fmt.Errorf("setting a ceiling of %d MHz: %w", ceilingMHz, err)
		d.mayBeReset = true
		return answered
	}
	d.ceilingMHz, d.mayBeReset, d.clockErr = ceilingMHz, false, nil
	return false
}

func (d *device) unlockClocks(devices Devices) {
	_, _, err := callLocker(devices, d.id, true, func(locker gpu.ClockLocker) (none struct{}, _ error) {
		return none, locker.UnlockClocks()
	})
	if err != nil && !errors.Is(err, errNoLock) {
		d.clockErr = fmt.Errorf("lifting the ceiling on its clocks: %w", err)
		return
	}
	d.ClocksLocked, d.ceilingMHz, d.clockErr = false, 0, nil
}

func spell(power units.Power) string { return fmt.Sprintf("%g W", power.Watts()) }
