package intel

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/sensor"
)

const (
	i915Card = "3/name=i915 3/energy1_input=700 "
	xeCard   = "3/name=xe 3/energy1_label=card 3/energy1_input=700 3/energy2_label=pkg 3/energy2_input=5 "
)

func TestTheCardsSustainedLimitIsWrittenOrElseItsPackages(t *testing.T) {
	for _, c := range []struct{ files, written string }{
		{i915Card + "3/power1_max=150000000 1/name=i915_gt0 1/energy1_input=1 1/power1_max=75000000", "power1_max"},
		{xeCard + "3/power1_max=150000000 3/power2_max=140000000 3/power1_cap=400000000", "power1_max"},
		{xeCard + "3/power2_max=150000000", "power2_max"},
	} {
		s, card := oneCard(t, c.files)
		limiter := card.(gpu.Limiter)
		before, readErr := limiter.PowerLimit(false)
		writeErr := limiter.SetPowerLimit(90 * units.Watt)
		text, _ := os.ReadFile(filepath.Join(s.root, address, "hwmon/hwmon3", c.written))
		if before != 150*units.Watt || string(text) != "90000000\n" || readErr != nil || writeErr != nil {
			t.Errorf("%s: read %d mW with %v, and wrote %q with %v", c.files, before, readErr, text, writeErr)
		}
		if limiter.SetPowerLimit(0) == nil {
			t.Error("0 was written, which would disable the limit")
		}
	}
}

func TestALimitThatIsMissingOrDisabledIsNeverWritten(t *testing.T) {
	for _, files := range []string{i915Card, i915Card + "3/power1_max=0", xeCard + "3/power1_cap=400000000"} {
		_, card := oneCard(t, files)
		limiter := card.(gpu.Limiter)
		_, readErr := limiter.PowerLimit(true)
		writeErr := limiter.SetPowerLimit(90 * units.Watt)
		if !errors.Is(readErr, sensor.ErrAbsent) || !errors.Is(writeErr, sensor.ErrAbsent) {
			t.Errorf("%s: got %v and %v", files, readErr, writeErr)
		}
	}
}

func TestTheLimitIsFollowedThroughAReload(t *testing.T) {
	s, card := oneCard(t, i915Card+"3/power1_max=90000000")
	limiter := card.(gpu.Limiter)
	s.remove("hwmon/hwmon3")
	if _, err := limiter.PowerLimit(true); !errors.Is(err, gpu.ErrFailing) {
		t.Errorf("with no driver: %v", err)
	}
	s.write(address, "8/name=i915 8/energy1_input=1 8/power1_max=120000000 8/power1_rated_max=150000000")
	limit, err := limiter.PowerLimit(true)
	wantRange := gpu.LimitRange{Default: 150 * units.Watt, Clamps: true}
	if limit != 120*units.Watt || err != nil || limiter.LimitRange() != wantRange {
		t.Errorf("got %d mW with %v, in %+v", limit, err, limiter.LimitRange())
	}
}
