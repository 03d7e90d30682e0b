package nvidia

import (
	"math"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/stepwatt/stepwatt/sidecar/internal/gpu"
)

func (s *sensor) Memory() []gpu.Memory {
	memory := make([]gpu.Memory, len(s.parts))
	for i, part := range s.parts {
		// The newer call keeps what the driver has reserved out of the used figure.
		if s.hasMemoryV2 {
			if m, ret := part.GetMemoryInfo_v2(); ret == nvml.SUCCESS {
				memory[i] = gpu.Memory{Total: int64(m.Used + m.Free), Used: int64(m.Used)}
				continue
			}
		}
		if s.hasMemory {
			if m, ret := part.GetMemoryInfo(); ret == nvml.SUCCESS {
				memory[i] = gpu.Memory{Total: int64(m.Total), Used: int64(m.Used)}
			}
		}
	}
	return memory
}

func (s *sensor) Tenants() (tenants []gpu.Tenant) {
	if !s.hasTenants {
		return nil
	}
	for i, part := range s.parts {
		processes, _ := part.GetComputeRunningProcesses() // none if it fails
		for _, p := range processes {
			tenant := gpu.Tenant{Part: i, PID: int(p.Pid)}
			if p.UsedGpuMemory != math.MaxUint64 {
				tenant.Bytes = int64(p.UsedGpuMemory)
			}
			tenants = append(tenants, tenant)
		}
	}
	return tenants
}
