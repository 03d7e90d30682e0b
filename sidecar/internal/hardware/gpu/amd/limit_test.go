package amd

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/sensor"
)

var _ gpu.Limiter = (*gpuSensor)(nil)

func TestALimitIsWrittenInMicrowattsToTheFirstDieAlone(t *testing.T) {
	s := newSysfs(t, mi250, "P0")
	s.writeHwmon("power1_cap", "560000000\n")
	s.writeHwmon("power1_cap_min", "100000000\n")
	s.writeHwmon("power1_cap_default", "500000000\n")
	s.write("0\n", addressOf(1), "hwmon/hwmon0/power1_cap")
	card := s.firstSensor()

	limits := card.LimitRange()
	if limits != (gpu.LimitRange{Least: 100 * units.Watt, Default: 500 * units.Watt}) {
		t.Errorf("the range is %+v", limits)
	}
	if err := card.SetPowerLimit(99 * units.Watt); err != nil {
		t.Fatal(err)
	}
	for die, want := range []string{"99000000\n", "0\n"} {
		text, _ := os.ReadFile(filepath.Join(s.root, addressOf(die), "hwmon/hwmon0/power1_cap"))
		if string(text) != want {
			t.Errorf("die %d has %q", die, text)
		}
	}
	limit, err := card.PowerLimit(false)
	if limit != 99*units.Watt || err != nil {
		t.Errorf("read back %d mW and %v", limit, err)
	}
}

func TestARefusalInTheWriteItselfIsAnError(t *testing.T) {
	card := newSysfs(t, mi210, "P").firstSensor()
	if err := os.Symlink("/dev/full", card.card.limitFile()); err != nil {
		t.Fatal(err)
	}
	if err := card.SetPowerLimit(200 * units.Watt); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("got %v", err)
	}
}

func TestALimitThatCannotBeReadSaysWhy(t *testing.T) {
	for state, want := range map[rune]error{'P': sensor.ErrAbsent, 'S': gpu.ErrSuspended, 'D': gpu.ErrFailing} {
		s := newSysfs(t, mi210, "P")
		card := s.firstSensor()
		s.set(0, state)
		if _, err := card.PowerLimit(false); !errors.Is(err, want) {
			t.Errorf("in state %c: got %v, want %v", state, err, want)
		}
		if _, err := card.PowerLimit(true); err == nil || errors.Is(err, gpu.ErrSuspended) {
			t.Errorf("in state %c, when told to wake: got %v", state, err)
		}
		if card.SetPowerLimit(200*units.Watt) == nil {
			t.Errorf("in state %c, a missing file was written", state)
		}
	}
}
