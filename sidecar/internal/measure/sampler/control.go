package sampler

import (
	"errors"
	"fmt"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/sensor"
	"github.com/stepwatt/stepwatt/sidecar/internal/measure/pool"
)

var (
	errNotFound = errors.New("the GPU has not been found")
	errNoAnswer = errors.New("a call into the vendor's library has not returned")
)

// GPUs describes every sensor seen so far. replaced has the ids of those whose place another GPU has taken.
func (s *Sampler) GPUs() (gpus []gpu.Info, replaced []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, x := range s.sensors {
		if x.device == nil && s.hasSuccessor(x) {
			replaced = append(replaced, x.info.ID)
		} else {
			gpus = append(gpus, x.info)
		}
	}
	return gpus, replaced
}

// Control runs calls on a GPU's limits in its queue, so that they overlap no read. They report whether they wrote, and
// the GPU's settings are then read again. If Control fails, the calls have not begun and never will, or have outlived
// the deadline; no later Control on that GPU begins until they have ended.
func (s *Sampler) Control(id string, deadline time.Duration, calls func(gpu.Limiter) (wrote bool)) error {
	var x *sensorState
	s.locked(func() { x = s.find(id) })
	if x == nil {
		return errNotFound
	}
	result := make(chan error, 1)
	s.pool.Round(deadline, []pool.Task{{Queue: &x.queue, Run: func() { result <- s.control(x, calls) }}})
	select {
	case err := <-result:
		return err
	default:
		return errNoAnswer
	}
}

func (s *Sampler) control(x *sensorState, calls func(gpu.Limiter) bool) error {
	device, err := s.beginControl(x)
	if err != nil {
		return err
	}
	defer s.locked(func() { x.calling = false })
	limiter, able := device.(gpu.Limiter)
	if !able {
		return fmt.Errorf("its power limit is %w", sensor.ErrAbsent)
	}
	wrote := calls(limiter)
	if wrote {
		settings := device.Settings()
		s.locked(func() { x.settings = settings })
	}
	return nil
}

// beginControl gives the vendor's own sensor, and keeps Pause from releasing its library.
func (s *Sampler) beginControl(x *sensorState) (gpu.Sensor, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.paused {
		return nil, gpu.ErrPaused
	}
	if x.device == nil {
		return nil, errNotFound
	}
	x.calling = true
	x.calledAt = s.now()
	return x.device.(watched).Sensor, nil
}
