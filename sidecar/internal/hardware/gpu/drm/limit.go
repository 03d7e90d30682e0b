package drm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/sensor"
)

// ReadLimit reads one of hwmon's power limits. It gives sensor.ErrAbsent if there is no such file, or the limit is off.
func ReadLimit(path string) (units.Power, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, sensor.ErrAbsent
	}
	if err != nil {
		return 0, err
	}
	microwatts, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 63)
	if err != nil {
		return 0, fmt.Errorf("%s holds %.40q, which is not a limit", path, text)
	}
	if microwatts == 0 {
		return 0, sensor.ErrAbsent
	}
	return units.Power(microwatts / 1000), nil
}

// WriteLimit writes one of hwmon's power limits. The kernel refuses a value in the write, not in the open.
func WriteLimit(path string, limit units.Power) error {
	if limit <= 0 { // Intel's drivers take 0 to mean no limit at all
		return fmt.Errorf("%g W is not a limit", limit.Watts())
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	_, writeErr := fmt.Fprintf(file, "%d\n", int64(limit)*1000)
	return errors.Join(writeErr, file.Close())
}
