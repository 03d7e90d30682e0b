package nvidia

import (
	"errors"
	"math"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/ebitengine/purego"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/sensor"
)

// PowerLimit implements gpu.Limiter. It is not the enforced limit, which may be the BMC's. On a module with a CPU it is
// the GPU's own, and MIG instances share it.
func (s *gpuSensor) PowerLimit(bool) (units.Power, error) {
	if !s.has("nvmlDeviceGetPowerManagementLimit") {
		return 0, sensor.ErrAbsent
	}
	milliwatts, ret := s.device.GetPowerManagementLimit()
	return units.Power(milliwatts), asError(ret)
}

// LimitRange implements gpu.Limiter.
func (s *gpuSensor) LimitRange() gpu.LimitRange {
	least, _ := optional(s, "nvmlDeviceGetPowerManagementLimitConstraints", func() (uint32, nvml.Return) {
		least, _, ret := s.device.GetPowerManagementLimitConstraints()
		return least, ret
	})
	byDefault, _ := optional(s, "nvmlDeviceGetPowerManagementDefaultLimit", s.device.GetPowerManagementDefaultLimit)
	return gpu.LimitRange{Least: units.Power(least), Default: units.Power(byDefault)}
}

// SetPowerLimit implements gpu.Limiter.
func (s *gpuSensor) SetPowerLimit(limit units.Power) error {
	if !s.has("nvmlDeviceSetPowerManagementLimit") {
		return sensor.ErrAbsent
	}
	if limit <= 0 || limit > math.MaxUint32 {
		return nvml.ERROR_INVALID_ARGUMENT
	}
	return asError(s.device.SetPowerManagementLimit(uint32(limit)))
}

// canLock is false for a library that could lock the clocks and not unlock them.
func (s *gpuSensor) canLock() bool {
	return s.has("nvmlDeviceSetGpuLockedClocks", "nvmlDeviceResetGpuLockedClocks")
}

// LockClocks implements gpu.ClockLocker.
func (s *gpuSensor) LockClocks(lowestMHz, highestMHz int) error {
	if !s.canLock() {
		return sensor.ErrAbsent
	}
	return asError(s.device.SetGpuLockedClocks(uint32(lowestMHz), uint32(highestMHz)))
}

// UnlockClocks implements gpu.ClockLocker.
func (s *gpuSensor) UnlockClocks() error {
	if !s.canLock() {
		return sensor.ErrAbsent
	}
	return asError(s.device.ResetGpuLockedClocks())
}

// Clocks implements gpu.ClockLocker.
func (s *gpuSensor) Clocks() ([]int, error) {
	if !s.canLock() || !s.has("nvmlDeviceGetSupportedMemoryClocks", "nvmlDeviceGetSupportedGraphicsClocks") {
		return nil, sensor.ErrAbsent
	}
	clocks, err := supportedClocks(s.info.Parts[0].Order)
	if err != nil {
		return nil, err
	}
	top := s.clock("nvmlDeviceGetMaxClockInfo", s.device.GetMaxClockInfo, nvml.CLOCK_GRAPHICS)
	if top > 0 {
		clocks = slices.DeleteFunc(clocks, func(clock int) bool { return clock >= top })
		clocks = append(clocks, top)
	}
	return clocks, nil
}

// supportedClocks lists the core clocks that go with the highest memory clock of the GPU at this index, in ascending
// order. It binds NVML's functions itself, because go-nvml gives them room for no clock. The library must have them.
func supportedClocks(index int) ([]int, error) {
	var handleByIndex func(index uint32, device *uintptr) nvml.Return
	var memoryClocks func(device uintptr, count, megahertz *uint32) nvml.Return
	var coreClocks func(device uintptr, memoryMHz uint32, count, megahertz *uint32) nvml.Return
	err := errors.Join(
		bind(&handleByIndex, "nvmlDeviceGetHandleByIndex_v2"),
		bind(&memoryClocks, "nvmlDeviceGetSupportedMemoryClocks"),
		bind(&coreClocks, "nvmlDeviceGetSupportedGraphicsClocks"),
	)
	if err != nil {
		return nil, err
	}
	var device uintptr
	if err := asError(handleByIndex(uint32(index), &device)); err != nil {
		return nil, err
	}
	memory, err := listClocks(func(count, list *uint32) nvml.Return { return memoryClocks(device, count, list) })
	if err != nil {
		return nil, err
	}
	highest := uint32(slices.Max(memory))
	return listClocks(func(count, list *uint32) nvml.Return { return coreClocks(device, highest, count, list) })
}

// bind finds a function of the library that Backend.start has loaded for the whole process.
func bind(function any, name string) error {
	address, err := purego.Dlsym(purego.RTLD_DEFAULT, name)
	if err == nil {
		purego.RegisterFunc(function, address)
	}
	return err
}

// mostClocks is several times what any GPU lists.
const mostClocks = 2048

// listClocks makes a call that fills a list, and sorts that. The result is never empty.
func listClocks(call func(count, list *uint32) nvml.Return) (clocks []int, _ error) {
	list := make([]uint32, mostClocks)
	count := uint32(len(list))
	if err := asError(call(&count, &list[0])); err != nil {
		return nil, err
	}
	for _, megahertz := range list[:min(count, mostClocks)] {
		if megahertz > 0 {
			clocks = append(clocks, int(megahertz))
		}
	}
	if len(clocks) == 0 {
		return nil, sensor.ErrAbsent
	}
	slices.Sort(clocks)
	return clocks, nil
}
