package sources

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/host"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/sensor"
)

const (
	iceLake        = "cpu:type:x86,ven0000fam0006mod006A:feature:,0000,0001"
	sapphireRapids = "cpu:type:x86,ven0000fam0006mod008F:feature:,0000,0001"
	genoa          = "cpu:type:x86,ven0002fam0019mod0011:feature:,0000,0001"
)

// tree is a sysfs root.
type tree struct {
	t    *testing.T
	root string
}

func newTree(t *testing.T, cpu string) tree {
	sys := tree{t, t.TempDir()}
	sys.write("devices/system/cpu", "modalias", cpu)
	return sys
}

// write takes the name and the text of each file in a directory.
func (sys tree) write(dir string, files ...string) {
	dir = filepath.Join(sys.root, dir)
	err := os.MkdirAll(dir, 0o755)
	for file := range slices.Chunk(files, 2) {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, file[0]), []byte(file[1]+"\n"), 0o644))
	}
	if err != nil {
		sys.t.Error(err)
	}
}

func (sys tree) zone(dir, name, limit string) {
	sys.write("class/powercap/"+dir, "name", name, "max_energy_range_uj", limit, "energy_uj", "7")
}

func (sys tree) sensors() (sensors []host.Sensor) {
	for _, backend := range Local(sys.root) {
		found, err := backend.Discover()
		if (len(found) == 0) != errors.Is(err, sensor.ErrAbsent) {
			sys.t.Errorf("%s found %d sensors, with %v", backend.Name(), len(found), err)
		}
		for _, s := range found {
			sensors = append(sensors, s.(host.Sensor))
		}
	}
	return sensors
}

// want takes a line for each sensor: its ID and kind, and then its reading, or why it is skipped.
func (sys tree) want(lines ...string) {
	sys.t.Helper()
	var got []string
	for _, s := range sys.sensors() {
		got = append(got, fmt.Sprintf("%s %s %s", s.Info().ID, s.Info().Kind, reading(s)))
	}
	if !slices.Equal(got, lines) {
		sys.t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(lines, "\n"))
	}
}

func reading(s host.Sensor) string {
	info := s.Info()
	if info.Skip != "" {
		return "skipped: " + info.Skip
	}
	count, err := s.Count()
	if err == nil {
		return fmt.Sprintf("%d µJ of %d", count*uint64(info.KiloCount)/1024, info.Range)
	}
	power, err := s.Power()
	if err != nil {
		return "unreadable"
	}
	return fmt.Sprintf("%g W", power.Watts())
}

func TestAMachineMayHaveNoSource(t *testing.T) { newTree(t, "").want() }

func TestRAPLCountsEachPackageAndItsMemoryOnce(t *testing.T) {
	sys := newTree(t, iceLake)
	sys.write("class/powercap/intel-rapl", "enabled", "1")
	sys.zone("intel-rapl:0", "package-0", "262143328850")
	sys.zone("intel-rapl:0:0", "core", "262143328850")
	sys.zone("intel-rapl:0:1", "uncore", "262143328850")
	sys.zone("intel-rapl:0:2", "dram", "65712999613")
	sys.zone("intel-rapl:1", "psys", "262143328850")
	sys.zone("intel-rapl-mmio:0", "package-0", "262143328850")
	sys.zone("intel-rapl-mmio:0:0", "dram", "262143328850")
	sys.zone("intel-rapl-mmio:1", "package-1", "262143328850")
	sys.want(
		"rapl:package-0 cpu 7 µJ of 262143328850",
		"rapl:psys cpu skipped: it overlaps the other zones, and need not cover the node",
		"rapl:package-0/dram dram 7 µJ of 65712999613",
		"rapl-mmio:package-0 cpu skipped: it is a second copy of rapl:package-0",
		"rapl-mmio:package-1 cpu 7 µJ of 262143328850",
		"rapl-mmio:package-0/dram dram skipped: it is a second copy of rapl:package-0/dram",
	)
}

func TestIntelsDiesAreAddedAndAMDsAreNot(t *testing.T) {
	secondDie := map[string]string{iceLake: "7 µJ of 9", genoa: "skipped: it is a second copy of rapl:package-0-die-0"}
	for cpu, second := range secondDie {
		sys := newTree(t, cpu)
		sys.zone("intel-rapl:0", "package-0-die-0", "9")
		sys.zone("intel-rapl:1", "package-0-die-1", "9")
		sys.zone("intel-rapl:2", "package-1-die-0", "9")
		sys.want(
			"rapl:package-0-die-0 cpu 7 µJ of 9",
			"rapl:package-0-die-1 cpu "+second,
			"rapl:package-1-die-0 cpu 7 µJ of 9",
		)
	}
}

func TestOnlySapphireRapidsOnAnOldKernelGetsTheMemoryWarning(t *testing.T) {
	for _, c := range []struct {
		cpu, limit string
		warns      bool
	}{{sapphireRapids, "65712999613", true}, {sapphireRapids, "262143328850", false}, {iceLake, "65712999613", false}} {
		sys := newTree(t, c.cpu)
		sys.zone("intel-rapl:0", "package-0", "262143328850")
		sys.zone("intel-rapl:0:0", "dram", c.limit)
		warning := sys.sensors()[1].Info().Warning
		if strings.Contains(warning, "a quarter") != c.warns {
			t.Errorf("%+v gave %q", c, warning)
		}
	}
}

func TestAZoneThatCannotBeReadIsListedAndGivesAnError(t *testing.T) {
	sys := newTree(t, iceLake)
	sys.write("class/powercap/intel-rapl:0", "name", "package-0")
	sys.write("class/powercap/intel-rapl:1", "name", "package-1", "energy_uj", "")
	sys.want("rapl:package-0 cpu unreadable", "rapl:package-1 cpu unreadable")
	for _, s := range sys.sensors() {
		_, err := s.Count()
		if !strings.Contains(fmt.Sprint(err), "energy_uj") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAMDsMonitorsGiveTheirSockets(t *testing.T) {
	sys := newTree(t, genoa)
	sys.write("class/hwmon/hwmon0", "name", "amdgpu", "power1_input", "90000000")
	sys.write("class/hwmon/hwmon1", "name", "amd_energy",
		"energy1_label", "Ecore000", "energy1_input", "1", "energy129_label", "Esocket0", "energy129_input", "5")
	sys.write("class/hwmon/hwmon9", "name", "amd_hsmp_hwmon", "power1_input", "120500000")
	sys.write("class/hwmon/hwmon10", "name", "amd_hsmp_hwmon", "power1_input", "130000000")
	sys.want("amd_energy:Esocket0 cpu 5 µJ of 0", "amd_hsmp:socket-0 cpu 120.5 W", "amd_hsmp:socket-1 cpu 130 W")
}

func TestOneACPIMeterIsTheNodeWhereverTheDriverPutsItsFiles(t *testing.T) {
	for _, dirs := range [][2]string{{"", ""}, {"/device", "/device"}, {"", "/device"}} {
		sys := newTree(t, iceLake)
		for i, battery := range []string{"1", "0", "0"} {
			monitor := fmt.Sprint("class/hwmon/hwmon", i)
			sys.write(monitor+dirs[0], "name", "power_meter")
			sys.write(monitor+dirs[1], "power1_average", "344000000", "power1_is_battery", battery,
				"power1_oem_info", "Meter measures total domain", "power1_average_interval", "300000")
		}
		sys.want(
			"acpi:power_meter-0 node skipped: it measures a battery",
			"acpi:power_meter-1 node 344 W",
			"acpi:power_meter-2 node skipped: the firmware does not say how it differs from acpi:power_meter-1",
		)
		info := sys.sensors()[1].Info()
		if !strings.Contains(info.Warning, "a mean over 5m0s") || info.Timing.PowerDelay.Seconds() != 150 {
			t.Errorf("got %+v", info)
		}
	}
}

func TestNoneOfGracesMetersIsTheNode(t *testing.T) {
	sys := newTree(t, "")
	for i, rail := range []string{"Module", "Grace", "CPU", "SysIO"} {
		sys.write(fmt.Sprint("class/hwmon/hwmon", i, "/device"),
			"name", "power_meter", "power1_oem_info", rail+" Power Socket 0", "power1_average", "150000000")
	}
	sys.want(
		"grace:Module Power Socket 0 cpu skipped: it includes a GPU, and is not the whole node",
		"grace:Grace Power Socket 0 cpu 150 W",
		"grace:CPU Power Socket 0 cpu skipped: it is not known to cover its socket",
		"grace:SysIO Power Socket 0 cpu skipped: it is not known to cover its socket",
	)
}

const crayDir = "cray/pm_counters"

func TestCrayGivesTheNodeAndItsPartsAndTellsOfAReset(t *testing.T) {
	sys := newTree(t, genoa)
	sys.write(crayDir, "freshness", "1", "startup", "100", "energy", "900 J 1700000000 us",
		"cpu_energy", "200 J", "memory_energy", "80 J 1700000000 us", "accel0_energy", "500 J 1700000000 us")
	sys.want(
		"cray:energy node 900000000 µJ of 0",
		"cray:cpu_energy cpu 200000000 µJ of 0",
		"cray:memory_energy dram 80000000 µJ of 0",
	)
	node := sys.sensors()[0]
	_, before := node.Count()
	sys.write(crayDir, "startup", "200")
	_, at := node.Count()
	_, after := node.Count()
	if before != nil || !errors.Is(at, host.ErrReset) || after != nil {
		t.Errorf("got %v, %v and %v", before, at, after)
	}
}

func TestCrayIsReadAgainIfItsFilesChangedMeanwhile(t *testing.T) {
	sys := newTree(t, genoa)
	sys.write(crayDir, "freshness", "1", "next", "901 J")
	energy := filepath.Join(sys.root, crayDir, "energy")
	if err := unix.Mkfifo(energy, 0o644); err != nil {
		t.Fatal(err)
	}
	go func() {
		pipe, err := os.OpenFile(energy, os.O_WRONLY, 0) // returns once the first read has begun
		if err != nil {
			t.Error(err)
			return
		}
		sys.write(crayDir, "freshness", "2")
		err = os.Rename(filepath.Join(sys.root, crayDir, "next"), energy) // before the second read can begin
		fmt.Fprintln(pipe, "9 J")
		if err := errors.Join(err, pipe.Close()); err != nil {
			t.Error(err)
		}
	}()
	sys.want("cray:energy node 901000000 µJ of 0")
}
