package nvidia

import (
	"math"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/stepwatt/stepwatt/sidecar/internal/gpu"
)

func (s *sensor) Memory() []gpu.Memory {
	memory := make([]gpu.Memory, len(s.parts))
	for i, part := range s.parts {
		memory[i] = s.memoryOf(part)
	}
	return memory
}

func (s *sensor) memoryOf(part nvml.Device) gpu.Memory {
	// The newer call keeps what the driver has reserved out of the used figure.
	if m, ok := optional(s, "nvmlDeviceGetMemoryInfo_v2", part.GetMemoryInfo_v2); ok {
		return gpu.Memory{Total: int64(m.Used + m.Free), Used: int64(m.Used)}
	}
	m, _ := optional(s, "nvmlDeviceGetMemoryInfo", part.GetMemoryInfo)
	return gpu.Memory{Total: int64(m.Total), Used: int64(m.Used)}
}

func (s *sensor) Tenants() (tenants []gpu.Tenant) {
	if !s.has("nvmlDeviceGetComputeRunningProcesses_v3") && !s.has("nvmlDeviceGetComputeRunningProcesses_v2") {
		return nil
	}
	// The first R535 drivers, which only these functions tell apart, write larger entries than the caller has room for.
	if s.has("nvmlDeviceGetConfComputeMemSizeInfo") && !s.has("nvmlDeviceGetRunningProcessDetailList") {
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
