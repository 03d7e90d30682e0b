package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

const sample = "../../../../conf/stepwatt.toml"

func loadText(t *testing.T, text string) (Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "x.toml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func TestTheSampleShowsEveryKeyAtItsDefault(t *testing.T) {
	if got, err := Load(sample); err != nil || !reflect.DeepEqual(got, Default()) {
		t.Errorf("got %+v, %v", got, err)
	}
	text, _ := os.ReadFile(sample)
	for key := range new(Config).keys() {
		section, name, _ := strings.Cut(key, ".")
		_, body, _ := strings.Cut(string(text), "["+section+"]\n")
		body, _, _ = strings.Cut(body, "\n[")
		if !strings.Contains(body, name+" = ") {
			t.Errorf("%s is not in the sample", key)
		}
	}
}

func TestEverySpellingOfASettingIsTheSame(t *testing.T) {
	want := Default()
	want.SampleInterval = 250 * time.Millisecond
	want.CounterReadsPerSecond = 2
	for _, text := range []string{
		"[sampling]\ninterval = \"250ms\"\ncounter_reads_per_second = 2",
		"\ufeff[sampling]\r\n\tinterval='0.25s' # slower\r\ncounter_reads_per_second = 2.0\r\n",
		"[sampling]\ninterval = '250 MSec'\ncounter_reads_per_second = 2\nrelax = 'Yes'\n" +
			"[governor]\nmode = 'Observe'\nmax_wait = '0.5 min'\nmemory_reserve = '0 GiB'",
		"sampling.interval = \"250ms\"\nsampling.counter_reads_per_second = 2",
		`sampling = { interval = "250ms", counter_reads_per_second = 2 }`,
	} {
		if got, err := loadText(t, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %+v, %v", text, got, err)
		}
	}
	if got, err := loadText(t, ""); err != nil || !reflect.DeepEqual(got, Default()) {
		t.Errorf("an empty file gave %+v, %v", got, err)
	}
}

func TestAMistakeNamesFileLineAndKey(t *testing.T) {
	for _, mistake := range []struct{ text, want string }{
		{"[sampling]\n\nintervall = 1", "x.toml:3: sampling.intervall: unknown key; did you mean sampling.interval?"},
		{"[log]\nworkers = 1", "x.toml:2: log.workers: unknown key; did you mean sampling.workers?"},
		{"level = 'info'", "x.toml:1: level: unknown key; did you mean log.level?"},
		{"#\n[nvida]\nenabled = true", "x.toml:2: nvida: unknown section; did you mean [nvidia]?"},
		{"[AMD]", "x.toml:1: AMD: unknown section; did you mean [amd]?"},
		{"#\nsampeling.workers = 2", "x.toml:2: sampeling.workers: unknown key; did you mean sampling.workers?"},
		{
			"[governor.partitions]\ndebug = 'on'",
			"x.toml:2: governor.partitions.debug: must be one of enforce, observe, off",
		},
		{"[governor]\nmemory_reserve = '1.5G'", "x.toml:2: governor.memory_reserve: must be a whole size"},
		{"amd = false", "x.toml:1: amd: must be a section, written [amd]"},
		{"[[amd]]\nenabled = true", "x.toml:1: amd: must be a section"},
		{
			"[sampling]\ninterval = 100",
			`x.toml:2: sampling.interval: must be a time with its unit, from "50ms" to "1s", not 100`,
		},
		{
			"[sampling]\nworkers = '4'",
			`x.toml:2: sampling.workers: must be a whole number from 1 to 64, not the text "4"`,
		},
		{"[sampling]\ncounter_reads_per_second = nan", "x.toml:2: sampling.counter_reads_per_second: must be a number"},
		{"[state]\ndir = 'here'", "x.toml:2: state.dir: must be an absolute path"},
		{"[log]\nlevel = 'loud'", "x.toml:2: log.level: must be one of debug, error, info, warn"},
		{"[amd]\nenabled = yes", "x.toml:2: amd.enabled: "},
		{"[amd]\nenabled = true\nenabled = false", "x.toml:3: amd.enabled: "},
		{"[amd.enabled]\nx = 1", "x.toml:1: amd.enabled: must be true or false, not a table"},
		{strings.Repeat("# padding\n", maxBytes/10+10), "x.toml: larger than 64 KiB"},
	} {
		_, err := loadText(t, mistake.text)
		if err == nil || !strings.Contains(err.Error(), mistake.want) {
			t.Errorf("%.60q gave %v", mistake.text, err)
		}
	}
	if _, err := Load("/no/such.toml"); err == nil {
		t.Error("a named file may not be missing")
	}
}

func FuzzParse(f *testing.F) {
	f.Add("[sampling]\ninterval = '1 s'\n[report]\ncutover = 2026-01-31\n" +
		"[governor.partitions]\na = 'off'\n[records]\nvariables = ['A*']")
	f.Add("[energy]\nbasis = 'node'\nidle_cpu_watts = 62.5\n[ipmi]\nsensors = ['Power #7']\n" +
		"[report]\nnode_basis_since = [2026-03-01]\n[sidecar]\ncpus = '0-1,64'")
	f.Add("[power]\nenabled = true\nleast_cap = '50%'\n[power.partitions]\ngreen = 250\n" +
		"[redfish]\nurl = 'https://{hostname}-bmc/redfish/v1/Chassis/1'")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := parse(text)
		if err != nil {
			return
		}
		canSample := c.SampleInterval >= 50*time.Millisecond && c.Workers >= 1 && c.Sampler().CounterRefill > 0
		if !canSample || c.Governor.MaxWait <= 0 {
			t.Errorf("%q gave %+v", text, c)
		}
	})
}
