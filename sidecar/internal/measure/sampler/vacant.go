package sampler

import (
	"slices"

	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu"
)

// mostUsedWhenVacant is the most bytes that are taken for the driver's own. More may be those of a process that ended
// between the reading of the memory and the list, and the next run of the same program would use just as many.
const mostUsedWhenVacant = 32 << 20

// readProcessMemory lists the GPU's processes. A new step is spared the wait if the last list was empty and the memory
// in use is the same to the byte, since a process is listed only if it has memory.
func (s *Sampler) readProcessMemory(x *sensorState, device gpu.Sensor, forNewStep bool) {
	var stillVacant bool
	s.locked(func() { stillVacant = x.vacantMemory != nil && slices.Equal(x.memory, x.vacantMemory) })
	if forNewStep && stillVacant {
		return
	}
	processes := device.ProcessMemory()

	s.mu.Lock()
	defer s.mu.Unlock()
	x.processMemory = processes
	x.vacantMemory = nil
	if len(processes) == 0 && !slices.ContainsFunc(x.memory, mayBeOccupied) {
		x.vacantMemory = x.memory
	}
}

func mayBeOccupied(part gpu.Memory) bool {
	unread := part.Total == 0
	return unread || part.Used > mostUsedWhenVacant
}
