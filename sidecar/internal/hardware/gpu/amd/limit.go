package amd

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu/drm"
)

// limitFile is that of the whole package or socket. An MI250's second die has none that works.
func (c card) limitFile() string { return filepath.Join(c.hwmonDir(), "power1_cap") }

// PowerLimit implements gpu.Limiter.
func (s *gpuSensor) PowerLimit(wake bool) (units.Power, error) {
	if s.card.suspended() && !wake {
		return 0, gpu.ErrSuspended
	}
	if s.card.suspended() {
		s.wake()
	}
	limit, err := drm.ReadLimit(s.card.limitFile())
	if err == nil {
		return limit, nil
	}
	diagnosis := s.card.diagnose()
	if errors.Is(diagnosis, gpu.ErrSuspended) && wake {
		return 0, errors.New("it is suspended, and did not wake")
	}
	return 0, cmp.Or(diagnosis, err)
}

// wake opens the card's render node, as reading its files does not wake it. It then stays up for some seconds.
func (s *gpuSensor) wake() {
	node, err := os.Open(filepath.Join(s.sysRoot, "..", s.card.parts[0].File))
	if err == nil {
		_ = node.Close()
	}
}

// LimitRange implements gpu.Limiter. MI300 gives a least limit of 0.
func (s *gpuSensor) LimitRange() (limits gpu.LimitRange) {
	limits.Least, _ = s.card.hwmonPower("power1_cap_min")
	limits.Default, _ = s.card.hwmonPower("power1_cap_default")
	return limits
}

// SetPowerLimit implements gpu.Limiter. It goes round AMD's libraries, which hide the kernel's refusal or its cause.
func (s *gpuSensor) SetPowerLimit(limit units.Power) error {
	return drm.WriteLimit(s.card.limitFile(), limit)
}
