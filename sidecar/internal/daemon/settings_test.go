package daemon

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/daemon/config"
	"github.com/stepwatt/stepwatt/sidecar/internal/governor"
	"github.com/stepwatt/stepwatt/sidecar/internal/measure/sampler"
	"github.com/stepwatt/stepwatt/sidecar/internal/node"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/archive"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/hostledger"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/store"
)

func configOf(t *testing.T, text string) config.Config {
	t.Helper()
	path := filepath.Join(t.TempDir(), "stepwatt.toml")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	cfg, err := config.Load(path)
	must(t, err)
	return cfg
}

func TestEachSectionReachesTheNodesSettings(t *testing.T) {
	got := nodeSettings(configOf(t, `
		[sampling]
		interval = "200ms"
		relax = false
		workers = 3
		counter_burst = 5
		counter_reads_per_second = 4
		[governor]
		mode = "enforce"
		power_budget_watts = 2000
		system_processes = ["monitor"]
		[governor.partitions]
		debug = "off"
		[energy]
		basis = "node"
		idle_cpu_watts = 100
		idle_dram_watts = 20
		idle_rest_watts = 120
		meter_includes_gpus = false
		[records]
		variables = ["A*"]
		summary = true
	`))
	policy := governor.DefaultPolicy()
	policy.PowerBudget = 2_000_000 // milliwatts
	want := node.Settings{
		Sampler: sampler.Settings{
			Interval: 200 * time.Millisecond, Workers: 3, CounterBurst: 5, CounterRefill: 250 * time.Millisecond,
		},
		Gate: node.GateSettings{
			Mode:            "enforce",
			Partitions:      map[string]string{"debug": "off"},
			Policy:          policy,
			SystemProcesses: []string{"monitor"},
		},
		Energy: node.EnergySettings{
			Basis:    "node",
			Settings: hostledger.Settings{Idle: [...]units.Power{100_000, 20_000, 120_000}, MeterExcludesGPUs: true},
		},
		Variables:        []string{"A*"},
		SummaryByDefault: true,
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestRetentionIsInDaysAndMebibytes(t *testing.T) {
	got := retention(configOf(t, "state.keep_days = 2\nstate.keep_megabytes = 3"))
	if got != (store.Retention{Age: 48 * time.Hour, Bytes: 3_145_728}) {
		t.Errorf("got %+v", got)
	}
}

func TestAnEmptyArchiveUserMeansTheDefaultOne(t *testing.T) {
	got := archiveSettings(configOf(t, "archive.dir = '/shared'\narchive.user = ''\naccess.group = 'hpc'"))
	if got != (archive.Settings{Dir: "/shared", User: "stepwatt", Group: "hpc"}) {
		t.Errorf("got %+v", got)
	}
}

func TestTheMetricsPortShowsNoJobUnlessTheSiteAllowsIt(t *testing.T) {
	for text, want := range map[string]bool{
		"":                         false,
		"access.group = 'hpc'":     false,
		"metrics.show_jobs = true": true,
	} {
		viewer := metricsViewer(configOf(t, text).AtStart)
		for _, owner := range []uint32{0, 1001} {
			if viewer.Sees(&owner) != want {
				t.Errorf("with %q, showing the jobs of user %d is not %v", text, owner, want)
			}
		}
	}
}
