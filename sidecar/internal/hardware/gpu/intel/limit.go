package intel

import (
	"fmt"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu/drm"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/sensor"
)

// limitChannel finds the channel that has the card's sustained limit, which need not be that of its counter. It looks
// each time, because hwmon's numbers change when the driver is reloaded.
func (s *gpuSensor) limitChannel() (channel, error) {
	byLabel := s.card.channels()
	if len(byLabel) == 0 {
		return channel{}, fmt.Errorf("%w: %s has no hwmon device", gpu.ErrFailing, s.card.pci)
	}
	for _, label := range []string{"card", "pkg", ""} {
		ch, found := byLabel[label]
		if found && ch.power("max") > 0 {
			return ch, nil
		}
	}
	return channel{}, sensor.ErrAbsent
}

// PowerLimit implements gpu.Limiter. A limit that is disabled counts as none, since it gives no baseline.
func (s *gpuSensor) PowerLimit(wake bool) (units.Power, error) {
	if s.card.suspended() && !wake {
		return 0, gpu.ErrSuspended
	}
	ch, err := s.limitChannel()
	if err != nil {
		return 0, err
	}
	return drm.ReadLimit(ch.path("power", "max"))
}

// LimitRange implements gpu.Limiter. The drivers have a least limit, but do not tell it.
func (s *gpuSensor) LimitRange() gpu.LimitRange {
	ch, err := s.limitChannel()
	if err != nil {
		return gpu.LimitRange{Clamps: true}
	}
	return gpu.LimitRange{Default: ch.power("rated_max"), Clamps: true}
}

// SetPowerLimit implements gpu.Limiter.
func (s *gpuSensor) SetPowerLimit(limit units.Power) error {
	ch, err := s.limitChannel()
	if err != nil {
		return err
	}
	return drm.WriteLimit(ch.path("power", "max"), limit)
}
