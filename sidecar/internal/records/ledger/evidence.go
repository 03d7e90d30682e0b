package ledger

import (
	"slices"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api/snapshot"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu"
	"github.com/stepwatt/stepwatt/sidecar/internal/measure/meter"
)

// Evidence is what was seen of a sensor while it was held. No figure is computed from it.
type Evidence struct {
	GPU   snapshot.GPU   `json:"gpu,omitzero"`
	Track snapshot.Track `json:"track,omitzero"`
	// Opened and Closed are where the meter stood when the count began, and at Slurm's last read.
	Opened *meter.Position `json:"opened,omitempty"`
	Closed *meter.Position `json:"closed,omitempty"`
}

// RecordSensorState notes a sensor's state for the step and its job. The first state that each gets is its Opened.
func (s *Step) RecordSensorState(seen snapshot.SensorState) {
	for _, charge := range [...]*SensorCharge{s.Charges[seen.Info.ID], s.job.Charges[seen.Info.ID]} {
		if charge == nil {
			continue
		}
		charge.position = new(seen.Position)
		if charge.Opened == nil {
			charge.Opened = charge.position
		}
		if charge.GPU.Vendor == "" {
			charge.GPU = snapshot.GPUOf(seen)
		}
	}
}

// RecordFinalSettings notes a sensor's settings as the step ends.
func (s *Step) RecordFinalSettings(sensor string, settings gpu.Settings) {
	for _, charge := range [...]*SensorCharge{s.Charges[sensor], s.job.Charges[sensor]} {
		if charge != nil {
			charge.GPU.AtEnd = snapshot.SettingsOf(settings)
		}
	}
}

// RecordReadings adds a sensor's readings to the tracks of its jobs and steps, and returns how many got them. If a
// reading is unknown, the power is 0, and the memory or the load is nil.
//
// The more holders a sensor has, the less often this is done. Readings that come too soon are skipped, unless they
// have a load.
func (l *Ledger) RecordReadings(
	sensor string, now time.Duration, power units.Power, memory []gpu.Memory, load *gpu.Load,
) (holders int) {
	const spacingPerHolder = time.Millisecond
	account := l.account(sensor)
	if now < account.nextReadingAt && load == nil {
		return 0
	}
	// Power is split as energy is.
	for p := range l.split(sensor, units.Energy(power), now, nil) {
		holders++
		track := &p.charge.Track
		at := now - p.holder.Began
		track.AddPower(at, units.Power(p.amount))
		p.charge.trackMemory(at, memory, p.jobCharge.Foreign)
		if load != nil {
			parts := make([]int, 0, 8)
			for _, held := range p.charge.Parts {
				parts = append(parts, held.Part)
			}
			track.AddLoad(at, *load, parts)
		}
	}
	account.nextReadingAt = now + time.Duration(holders)*spacingPerHolder
	return holders
}

// trackMemory adds the memory in use on each part that is held. Where AttributeMemory has told the job's memory from
// the foreign memory, only the job's counts.
func (c *SensorCharge) trackMemory(at time.Duration, memory []gpu.Memory, foreignByPart map[int]*ForeignMemory) {
	var total int64
	known := 0
	for _, held := range c.Parts {
		if !hasReading(memory, held.Part) {
			continue
		}
		used := memory[held.Part].Used
		foreign := foreignByPart[held.Part]
		if foreign != nil {
			used = foreign.own
		}
		if used >= 0 {
			c.Track.AddMemory(held.Part, used)
			total += used
			known++
		}
	}
	if known > 0 && known == len(c.Parts) {
		c.Track.MemoryLevels.Add(at, int32(total>>20))
	}
}

// dropStuckReadings takes out of the power curve what was read before the reading was found to be stuck. It does so
// once, with the first span that has that doubt.
func (c *SensorCharge) dropStuckReadings(ofSpan meter.Quality, began time.Duration) {
	unchecked := func(d meter.Doubt) bool { return d.Cause == meter.CounterUnchecked }
	i := slices.IndexFunc(ofSpan.Doubts, unchecked)
	if i >= 0 && !slices.ContainsFunc(c.Figure.Doubts, unchecked) {
		c.Track.ForgetPower(ofSpan.Doubts[i].From - began)
	}
}
