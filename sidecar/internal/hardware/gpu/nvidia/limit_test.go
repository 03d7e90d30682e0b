package nvidia

import (
	"errors"
	"slices"
	"testing"
	"unsafe"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/sensor"
)

// limitedDevice takes limits of 200 to 700 W. The limit that it enforces is always 400 W, as a BMC's might be.
type limitedDevice struct {
	*fakeDevice
	milliwatts uint32
	locked     [2]uint32
}

func (d *limitedDevice) GetPowerManagementLimit() (uint32, nvml.Return)        { return d.milliwatts, d.ret }
func (d *limitedDevice) GetPowerManagementDefaultLimit() (uint32, nvml.Return) { return 650_000, d.ret }
func (d *limitedDevice) ResetGpuLockedClocks() nvml.Return                     { return d.SetGpuLockedClocks(0, 0) }

func (d *limitedDevice) SetPowerManagementLimit(milliwatts uint32) nvml.Return {
	if milliwatts < 200_000 || milliwatts > 700_000 {
		return nvml.ERROR_INVALID_ARGUMENT
	}
	d.milliwatts = milliwatts
	return d.ret
}

func (d *limitedDevice) SetGpuLockedClocks(lowest, highest uint32) nvml.Return {
	d.locked = [2]uint32{lowest, highest}
	return d.ret
}

func limitedSensor(t *testing.T, functions ...string) (*gpuSensor, *limitedDevice) {
	d := &limitedDevice{fakeDevice: &fakeDevice{}, milliwatts: 600_000}
	s := sensorOf(t, d.fakeDevice, functions...)
	s.device = d
	return s, d
}

func TestTheLimitIsTheOneThatWasSetAndNotTheEnforcedOne(t *testing.T) {
	s, d := limitedSensor(t, "nvmlDeviceGetPowerManagementLimit", "nvmlDeviceSetPowerManagementLimit",
		"nvmlDeviceGetPowerManagementLimitConstraints", "nvmlDeviceGetPowerManagementDefaultLimit")
	limit, err := s.PowerLimit(false)
	limits := s.LimitRange()
	if limit != 600*units.Watt || err != nil || limits != (gpu.LimitRange{Least: 200_000, Default: 650_000}) {
		t.Errorf("got %d mW with %v, in %+v", limit, err, limits)
	}
	if err := s.SetPowerLimit(250 * units.Watt); err != nil {
		t.Error(err)
	}
	const wrapsTo300W = 1<<32 + 300_000
	for _, limit := range []units.Power{100 * units.Watt, 0, wrapsTo300W} {
		if err := s.SetPowerLimit(limit); !errors.Is(err, nvml.ERROR_INVALID_ARGUMENT) {
			t.Errorf("%d mW gave %v", limit, err)
		}
	}
	if d.milliwatts != 250_000 {
		t.Errorf("the GPU has %d mW", d.milliwatts)
	}

	for ret, want := range map[nvml.Return]error{
		nvml.ERROR_NOT_SUPPORTED: sensor.ErrAbsent, nvml.ERROR_GPU_IS_LOST: gpu.ErrLost,
		nvml.ERROR_NO_PERMISSION: nvml.ERROR_NO_PERMISSION,
	} {
		d.ret = ret
		if err := s.SetPowerLimit(300 * units.Watt); !errors.Is(err, want) {
			t.Errorf("error %d gave %v", ret, err)
		}
	}
}

func TestAFunctionThatTheLibraryLacksIsNotCalled(t *testing.T) {
	s := sensorOf(t, &fakeDevice{}, "nvmlDeviceSetGpuLockedClocks") // it could lock, but not unlock
	_, limitErr := s.PowerLimit(false)
	_, clocksErr := s.Clocks()
	for i, err := range []error{limitErr, clocksErr, s.SetPowerLimit(1), s.LockClocks(210, 1290), s.UnlockClocks()} {
		if !errors.Is(err, sensor.ErrAbsent) {
			t.Errorf("call %d gave %v", i, err)
		}
	}
}

func TestClocksAreLockedAndUnlocked(t *testing.T) {
	s, d := limitedSensor(t, "nvmlDeviceSetGpuLockedClocks", "nvmlDeviceResetGpuLockedClocks")
	var locker gpu.ClockLocker = s
	if err := locker.LockClocks(210, 1290); err != nil || d.locked != [2]uint32{210, 1290} {
		t.Errorf("locked to %v, with %v", d.locked, err)
	}
	if err := locker.UnlockClocks(); err != nil || d.locked != [2]uint32{} {
		t.Errorf("unlocked to %v, with %v", d.locked, err)
	}
}

func TestAListOfClocksIsSortedAndNeverEmpty(t *testing.T) {
	for _, c := range []struct {
		given []uint32
		count uint32
		want  []int
	}{
		{[]uint32{1410, 1395, 210}, 3, []int{210, 1395, 1410}},
		{[]uint32{1410, 210}, mostClocks + 1, []int{210, 1410}},
		{nil, 0, nil},
	} {
		got, err := listClocks(func(count, list *uint32) nvml.Return {
			copy(unsafe.Slice(list, *count), c.given)
			*count = c.count
			return nvml.SUCCESS
		})
		if !slices.Equal(got, c.want) || (err == nil) != (c.want != nil) {
			t.Errorf("%v gave %v and %v", c.given, got, err)
		}
	}
}
