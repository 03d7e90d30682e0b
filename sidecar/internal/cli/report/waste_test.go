package report

import (
	"strings"
	"testing"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/snapshot"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

const unknownBusyness = -1

// busyRun is an hour on GPUs that were so busy. Each draws 50 W when idle, and 1 W more for each percent.
func busyRun(job uint32, user string, percents ...float64) (slurm.Row, api.Usage) {
	row := billedTo("a", user, job, 0, 0)
	row.GPUs = len(percents)
	var sensors []api.SensorUsage
	for _, percent := range percents {
		part := api.PartUsage{PeakMemoryBytes: new(int64(job))}
		if percent != unknownBusyness {
			part.MeanBusyPercent, part.BusyReadings = &percent, 3590
		}
		sensor := api.SensorUsage{Scope: "board", Method: "counter", Joules: new(3600 * (50 + max(0, percent)))}
		sensor.Parts = []api.PartUsage{part}
		sensor.Curve = &api.Curve{Watts: []*float64{nil, new(50.0)}}
		sensor.GPU = &snapshot.GPU{Name: "A100"}
		sensors = append(sensors, sensor)
		row.Joules += uint64(*sensor.Joules)
	}
	record := recordOf(row, "n1", api.GPUBasis, float64(row.Joules), 0)
	record.Sensors = sensors
	return row, record
}

func fiveBusyRuns() (Query, []slurm.Row) {
	var rows []slurm.Row
	var records []api.Usage
	for job, percents := range [][]float64{{unknownBusyness}, {100, 100}, {0, 100}, {0, 0}, {75}} {
		row, record := busyRun(uint32(job+1), []string{"u", "v"}[job%2], percents...)
		rows, records = append(rows, row), append(records, record)
	}
	return Query{Waste: true, Archive: archiveOf(records...)}, rows
}

func TestTheWorstIsFirstAndUnknownBusynessIsNotIdleness(t *testing.T) {
	q, rows := fiveBusyRuns()
	wantColumns(t, q, rows, "job,gpu_hours,idle_gpu_hours,mean_busy_percent,idle_kwh,unknown_busy_gpu_hours",
		"4,2,2,0,0.1,0 3,2,1,50,0.05,0 5,1,0.25,75,0.0125,0 2,2,0,100,0,0 1,1,,,,1")
	q.By = "user"
	wantColumns(t, q, rows, "user,gpu_hours,idle_gpu_hours,peak_memory_bytes,worst_job,unknown_busy_runs",
		"v,4,2,4,4,0 u,4,1.25,5,3,1")
}

func TestTimeWithNoReadingsOfItsOwnIsUnknown(t *testing.T) {
	row, record := busyRun(1, "u", 0)
	check := func(want string, records ...api.Usage) {
		t.Helper()
		q := Query{Waste: true, Archive: archiveOf(records...)}
		wantColumns(t, q, []slurm.Row{row}, "idle_gpu_hours,unknown_busy_gpu_hours,unknown_busy_runs", want)
	}
	check(",1,1")
	record.Sensors[0].Parts[0].BusyReadings = 900
	check("0.25,0.75,1", record)
	row.GPUs = 0
	record.Sensors[0].Evidence = &api.Evidence{Share: 2}
	check(",0,1", record)
}

func TestMethodsNameTheHardwareAndWhatIsLeftOut(t *testing.T) {
	q, rows := fiveBusyRuns()
	q.Waste, q.By, q.Start, q.End = false, "user", epoch, hour(9)
	q.Tariff = tariff.Fixed(units.Factors{PUE: 2, GramsPerKWh: 100, CarbonSource: "the grid"})
	rows = append(rows, ran(6, 1, 1, 0), ran(7, 1, 1, 1<<60))
	var out strings.Builder
	_, err := Writer{Out: &out}.Methods(q, (&database{rows: rows}).sacct)
	for _, want := range []string{
		"The 6 runs on 2026-01-01 used 9.00 GPU hours", "8.00 on A100", "1.00 on GPUs of an unknown model", "0.775 kWh",
		"energy counters", "155 g CO2e", "the grid", "PUE of 2", "1 run with an impossible figure", "lower bound",
	} {
		if err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("no %q in %s (%v)", want, &out, err)
		}
	}
}
