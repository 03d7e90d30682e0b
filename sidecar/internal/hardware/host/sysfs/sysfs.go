// Package sysfs holds what the backends that read the host's sensors from files have in common.
package sysfs

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/kernelfile"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/host"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/sensor"
)

// Microjoules is the KiloCount of a counter that counts microjoules.
const Microjoules units.Energy = 1024

func read(path string) (string, error) {
	text, err := kernelfile.Start(path)
	return strings.TrimSpace(text), err
}

// Text gives a file's text, made safe to print, or "" if it cannot be read.
func Text(dir, name string) string {
	text, _ := read(filepath.Join(dir, name))
	return term.Printable(text)
}

// Number reads the whole number that a file starts with.
func Number(path string) (uint64, error) {
	text, err := read(path)
	if err != nil {
		return 0, err
	}
	word, _, _ := strings.Cut(text, " ")
	number, err := strconv.ParseUint(word, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s holds %.40q, which is not a whole number", path, word)
	}
	return number, nil
}

// Entries gives the paths in a directory whose names match a pattern, with hwmon2 before hwmon10.
func Entries(dir, pattern string) []string {
	entries, _ := os.ReadDir(dir) // a missing directory has none
	var paths []string
	for _, entry := range entries {
		matches, _ := filepath.Match(pattern, entry.Name())
		if matches {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	slices.SortStableFunc(paths, func(a, b string) int { return cmp.Compare(len(a), len(b)) })
	return paths
}

// Sensor is a sensor with an energy counter in one file, or else its power in microwatts.
type Sensor struct {
	About                host.Info
	CountFile, PowerFile string
}

// Describe implements sensor.Sensor.
func (s *Sensor) Describe() sensor.Description { return s.About.Description }

// Info implements host.Sensor.
func (s *Sensor) Info() host.Info { return s.About }

// Count implements sensor.Sensor.
func (s *Sensor) Count() (uint64, error) {
	if s.CountFile == "" {
		return 0, sensor.ErrAbsent
	}
	return Number(s.CountFile)
}

// Power implements sensor.Sensor.
func (s *Sensor) Power() (units.Power, error) {
	if s.PowerFile == "" {
		return 0, sensor.ErrAbsent
	}
	microwatts, err := Number(s.PowerFile)
	return units.Power(microwatts / 1000), err
}

// NewBackend makes a backend of a function that lists sensors.
func NewBackend(name string, find func() []sensor.Sensor) sensor.Backend { return backend{name, find} }

type backend struct {
	name string
	find func() []sensor.Sensor
}

func (b backend) Name() string { return b.name }

func (b backend) Discover() ([]sensor.Sensor, error) {
	sensors := b.find()
	if len(sensors) == 0 {
		return nil, sensor.ErrAbsent
	}
	return sensors, nil
}

func (backend) Release() error { return nil }
