package sampler

import (
	"errors"
	"slices"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/sensor"
	"github.com/stepwatt/stepwatt/sidecar/internal/measure/meter"
	"github.com/stepwatt/stepwatt/sidecar/internal/measure/pool"
)

// readSome makes the same reads on each of these sensors.
func (s *Sampler) readSome(ids []string, wanted reads) {
	s.round(func(x *sensorState, _ time.Duration) reads {
		if slices.Contains(ids, x.info.ID) {
			return wanted
		}
		return reads{}
	})
}

// round makes the reads that choose asks for on each sensor, and waits for them until roundDeadline. It calls choose
// with the lock held. A sensor on which the limits allow no read is left out, which spares waking a worker.
func (s *Sampler) round(choose func(*sensorState, time.Duration) reads) {
	var tasks []pool.Task
	s.mu.Lock()
	now := s.now()
	for _, x := range s.sensors {
		wanted := choose(x, now)
		if x.device == nil || !wanted.any() {
			continue
		}
		x.extendFrequent(wanted, now)
		// The task also waits for a read that is in progress, whose result the caller would want.
		if x.allowed(wanted, now).any() || x.calling {
			tasks = append(tasks, pool.Task{Queue: &x.queue, Run: func() { s.read(x, wanted) }})
		}
	}
	s.mu.Unlock()
	s.pool.Round(roundDeadline, tasks)
}

// read makes the vendor calls on one sensor. It runs in the sensor's queue, so no two overlap.
func (s *Sampler) read(x *sensorState, wanted reads) {
	device, r := s.beginReads(x, wanted)
	defer s.locked(func() { x.calling = false })
	start := s.now()
	if r.power {
		power, err := device.Power()
		s.observe(x, start, meter.Reading{Power: power, Sparse: r.sparse}, err, &x.powerErr)
	}
	if r.count {
		began := s.now()
		count, err := device.Count()
		s.observe(x, began, meter.Reading{Count: count, HasCount: true}, err, &x.countErr)
	}
	s.readGPU(x, device, r, start)
}

// readGPU makes the calls that only a GPU has. start is when the first call of this read began.
func (s *Sampler) readGPU(x *sensorState, device gpu.Sensor, r reads, start time.Duration) {
	if r.memory {
		memory := device.Memory()
		s.locked(func() { x.memory = memory })
	}
	if r.processMemory {
		s.readProcessMemory(x, device, r.forNewStep)
	}
	if r.activity {
		activity, err := device.Activity()
		if !errors.Is(err, sensor.ErrAbsent) {
			// An empty list must not be nil, which would mean that none was made.
			s.locked(func() { x.activity = append([]gpu.ProcessActivity{}, activity...) })
		}
	}
	// Settings and load are skipped when time is short. They matter less, and must not make a slow library look hung.
	if r.settings && s.now()-start < roundDeadline/2 {
		settings := device.Settings()
		s.locked(func() { x.settings = settings })
	}
	if r.load && s.now()-start < roundDeadline/2 {
		load := device.Load()
		s.observeLoad(x, load)
	}
}

// observe stores the error of a call that has just returned in lastErr, and gives a good reading to the meter.
func (s *Sampler) observe(x *sensorState, began time.Duration, reading meter.Reading, err error, lastErr *error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*lastErr = err
	reading.At = s.now()
	reading.Took = reading.At - began
	if err == nil && reading.Took <= slowestCall {
		x.meter.Observe(reading)
		s.addToFeeds(x, reading)
	}
}

func (s *Sampler) observeLoad(x *sensorState, load gpu.Load) {
	s.mu.Lock()
	defer s.mu.Unlock()
	x.load, x.loadIsNew = load, true
	if len(load.Busy) > 0 {
		x.meter.ObserveLoad(s.now(), slices.Max(load.Busy))
	}
}

// reads says which calls to make on one sensor, and why.
type reads struct {
	power, count                                    bool
	activity, memory, processMemory, load, settings bool // the calls that only a GPU has

	sparse       bool // the power reading is one of those that come only on the beat
	forNewStep   bool // a step is starting on the sensor
	keepOneCount bool // the counter is read only if that leaves one more read in its budget
	probing      bool // the count is part of a probe, so it is wanted even if the counter cannot have moved
	stepdPID     int  // the slurmstepd that asks, if it may ask again and again; otherwise 0
}

// any reports whether there is a call to make.
func (r reads) any() bool {
	return r.power || r.count || r.activity || r.memory || r.processMemory || r.load || r.settings
}
