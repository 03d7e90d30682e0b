package report

import (
	"math"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

const (
	// Busyness is read about once a second. With readings for this share of the seconds, they speak for all of them.
	watchedShare = 0.7
	// unwatchedSeconds at a run's start have no reading.
	unwatchedSeconds = 2
)

// Waste is how much of the GPUs' time went unused. Its times are summed over the GPUs.
type Waste struct {
	WatchedSeconds float64 // in which busyness is known
	IdleSeconds    float64 // of WatchedSeconds
	UnknownSeconds float64
	UnknownRuns    int // with a GPU whose busyness is unknown, for all or part of the time
	IdleEnergy     Sum
	PeakMemory     int64 // the most bytes in use on one GPU, if HasMemory
	HasMemory      bool
	Worst          Worst
}

// Worst is the run with the most idle time. It is empty if none had any.
type Worst struct {
	Job, User   string
	IdleSeconds float64
}

func (w *Waste) add(other Waste) {
	w.WatchedSeconds += other.WatchedSeconds
	w.IdleSeconds += other.IdleSeconds
	w.UnknownSeconds += other.UnknownSeconds
	w.UnknownRuns += other.UnknownRuns
	w.IdleEnergy.add(other.IdleEnergy)
	w.PeakMemory = max(w.PeakMemory, other.PeakMemory)
	w.HasMemory = w.HasMemory || other.HasMemory
	if other.Worst.IdleSeconds > w.Worst.IdleSeconds {
		w.Worst = other.Worst
	}
}

func (w *Waste) idleHours() *float64 {
	if w.WatchedSeconds == 0 {
		return nil
	}
	return new(w.IdleSeconds / 3600)
}

func (w *Waste) busyPercent() *float64 {
	if w.WatchedSeconds == 0 {
		return nil
	}
	return new(max(0, 100*(1-w.IdleSeconds/w.WatchedSeconds)))
}

func (w *Waste) peakMemory() *float64 {
	if !w.HasMemory {
		return nil
	}
	return new(float64(w.PeakMemory))
}

// wasteOf finds the waste in the line of one run or step. Time that its records do not speak for is unknown.
func wasteOf(line Line, records []api.Usage) (w Waste) {
	elapsed := line.Job.Elapsed.Seconds()
	var recordedSeconds float64
	shared := false
	for _, record := range records {
		seconds := record.End.Sub(record.Start).Seconds()
		if seconds > elapsed-skew.Seconds() { // sacct's time is what GPU hours are counted in
			seconds = elapsed
		}
		recordedSeconds += seconds * float64(record.UnmeteredGPUs)
		for _, sensor := range record.Sensors {
			w.addMemory(sensor)
			if isShared(sensor) { // its busyness is other jobs' too
				shared = true
				continue
			}
			recordedSeconds += seconds * float64(countParts(sensor))
			w.addBusyness(sensor, seconds)
		}
	}
	held := float64(line.GPUSeconds)
	if line.Job.GPUs == 0 {
		held = recordedSeconds
	}
	if w.WatchedSeconds > held {
		w.IdleSeconds *= held / w.WatchedSeconds
		w.WatchedSeconds = held
	}
	w.UnknownSeconds = held - w.WatchedSeconds
	if w.UnknownSeconds > 0 || shared || (held == 0 && line.Uncounted > 0) {
		w.UnknownRuns = line.Runs
	}
	w.IdleEnergy.Known = min(1, w.IdleEnergy.Known)
	w.IdleEnergy.Partial = min(1, w.IdleEnergy.Partial)
	if w.IdleSeconds > 0 {
		w.Worst = Worst{line.Job.Label, line.Job.User, w.IdleSeconds}
	}
	return w
}

// isShared reports whether the job had shards of the GPU, or a share under MPS.
func isShared(sensor api.SensorUsage) bool {
	return sensor.Evidence != nil && sensor.Evidence.Share > 0
}

func (w *Waste) addMemory(sensor api.SensorUsage) {
	for _, part := range sensor.Parts {
		if part.PeakMemoryBytes != nil {
			w.PeakMemory = max(w.PeakMemory, *part.PeakMemoryBytes)
			w.HasMemory = true
		}
	}
}

// addBusyness takes in a sensor whose parts were held for this long.
func (w *Waste) addBusyness(sensor api.SensorUsage, seconds float64) {
	var watched, idle float64
	for _, part := range sensor.Parts {
		if part.MeanBusyPercent == nil || part.BusyReadings <= 0 {
			continue
		}
		partSeconds := seconds
		if float64(part.BusyReadings) < (seconds-unwatchedSeconds)*watchedShare {
			partSeconds = float64(part.BusyReadings)
		}
		watched += partSeconds
		idle += partSeconds * (1 - min(max(*part.MeanBusyPercent, 0), 100)/100)
	}
	if watched == 0 {
		return
	}
	w.WatchedSeconds += watched
	w.IdleSeconds += idle
	w.IdleEnergy.addRecord(idleJoules(sensor, idle/float64(len(sensor.Parts)), seconds), false)
}

// idleJoules is all the energy of a sensor whose GPU never worked. For any other, it is the idle time at the lowest
// power on its curve. It is nil if that is unknown.
func idleJoules(sensor api.SensorUsage, idleSeconds, seconds float64) *float64 {
	const whole = 1 - 1e-9
	switch {
	case idleSeconds == 0:
		return new(0.0)
	case sensor.Joules == nil || idleSeconds >= whole*seconds:
		return sensor.Joules
	case sensor.Curve == nil:
		return nil
	}
	lowest := math.Inf(1)
	for _, watts := range sensor.Curve.Watts {
		if watts != nil {
			lowest = min(lowest, *watts)
		}
	}
	if math.IsInf(lowest, 1) {
		return nil
	}
	return new(idleSeconds * min(lowest, *sensor.Joules/seconds))
}
