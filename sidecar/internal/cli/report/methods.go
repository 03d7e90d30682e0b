package report

import (
	"errors"
	"fmt"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/render"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

// Methods writes a paragraph on the query's runs, for a paper. The query's keys and order make no difference.
func (w Writer) Methods(q Query, source Source) (Result, error) {
	if q.By == "step" {
		return Result{}, errors.New("--methods adds up whole jobs: for a step, use stepwatt show --methods")
	}
	q.By = "partition" // its lines are not used, so there should be few
	t := newTally(q, func(Line) {})
	defer t.groups.close()
	t.methods = &methodsTally{Methods: render.Methods{GPUHours: map[string]float64{}}}
	if err := t.read(source); err != nil {
		return Result{}, err
	}
	w.mentionOthers(q, t.result)
	if t.result.Total.Runs == 0 {
		return t.result, errors.New("no such run ended in the period, so there is nothing to describe: check -S")
	}
	if len(t.methods.GPUHours) > 0 && len(t.methods.GPUMethods) == 0 {
		fmt.Fprintln(w.Notes, "stepwatt: no archive has these runs' records, so their GPUs and sensors are not named: "+
			"stepwatt show JOB --methods has them, on a node of the job")
	}
	_, err := fmt.Fprintln(w.Out, t.methods.finish(q, t.result).Paragraph())
	return t.result, err
}

// methodsTally gathers the hardware and the sensors of the runs. A nil one does nothing.
type methodsTally struct {
	render.Methods
	first, last time.Time
	hostJoules  float64 // those that sacct has
	undivided   int     // runs whose energy may have a host's part, of unknown size
	hourless    int     // runs with GPUs, but no GPU hours
	doubtful    int
}

func (m *methodsTally) add(line Line, found finding) {
	if m == nil {
		return
	}
	run := line.Job
	if m.first.IsZero() || run.Start.Before(m.first) {
		m.first = run.Start
	}
	if run.End.After(m.last) {
		m.last = run.End
	}
	if found.doubtful {
		m.doubtful += line.Runs
	}
	switch {
	case line.OnGPU.Rows > 0 || line.Joules == 0:
	case found.checked:
		m.hostJoules += line.Host.Joules
	default:
		m.undivided++
		m.AddUnknownHost()
	}
	for _, record := range found.records {
		m.AddSources(record)
	}
	m.addHours(line, found.records)
}

// addHours divides a run's GPU hours among the models in its records. The GPUs that they lack have no known model.
func (m *methodsTally) addHours(line Line, records []api.Usage) {
	if line.Uncounted > 0 {
		m.addUncountedHours(records)
	}
	if line.GPUSeconds == 0 {
		return
	}
	models := map[string]int{}
	count := 0
	for _, record := range records {
		for _, sensor := range record.Sensors {
			if sensor.GPU != nil {
				models[sensor.GPU.Name] += countParts(sensor)
				count += countParts(sensor)
			}
		}
	}
	if count < line.Job.GPUs {
		models[""] += line.Job.GPUs - count
		count = line.Job.GPUs
	}
	for model, gpus := range models {
		m.GPUHours[model] += float64(line.GPUSeconds) / 3600 * float64(gpus) / float64(count)
	}
}

// addUncountedHours takes the hours from the records of a run for which sacct has no GPUs. Shards have none.
func (m *methodsTally) addUncountedHours(records []api.Usage) {
	known := false
	for _, record := range records {
		for _, sensor := range record.Sensors {
			if sensor.GPU != nil && !isShared(sensor) {
				m.GPUHours[sensor.GPU.Name] += record.End.Sub(record.Start).Hours() * float64(countParts(sensor))
				known = true
			}
		}
	}
	if !known {
		m.hourless++
	}
}

func (m *methodsTally) finish(q Query, result Result) render.Methods {
	total := result.Total
	first := m.first.In(q.zone()).Format(time.DateOnly)
	last := m.last.In(q.zone()).Format(time.DateOnly)
	m.Subject = fmt.Sprintf("The %s from %s to %s", term.Count(total.Runs, "run"), first, last)
	if first == last {
		m.Subject = fmt.Sprintf("The %s on %s", term.Count(total.Runs, "run"), first)
	}
	if len(m.GPUHours) == 0 && m.hourless > 0 {
		m.GPUHours[""] = 0 // or the paragraph would say that they used no GPU
	}
	m.Joules = total.joules()
	if total.Unbilled == total.Runs && total.Joules == 0 {
		m.Joules = nil
	}
	if m.undivided == 0 {
		m.HostJoules = new(min(m.hostJoules, float64(total.Joules)))
	}
	m.Carbon = result.Carbon
	if !q.Tariff.Dated() {
		m.Carbon = q.Tariff.Of(tariff.Carbon, tariff.Use{Joules: float64(total.Joules), Start: m.first, End: m.last})
	}

	for _, apart := range result.Apart {
		if apart.Reason != Partial {
			m.LeftOut = append(m.LeftOut, term.Count(apart.Count, "run")+" "+leftOut[apart.Reason])
		}
	}
	reserve := func(count int, format string) {
		if count > 0 {
			m.Reservations = append(m.Reservations, fmt.Sprintf(format, term.Count(count, "run")))
		}
	}
	reserve(total.Partial, "The energy is a lower bound, as all or part of that of %s was not measured.")
	reserve(m.hourless, "The GPU hours leave out %s for which Slurm counted no GPUs.")
	reserve(m.doubtful, "A sensor's readings were in doubt for %s.")
	reserve(result.Unchecked, "The archive has no record of the sensors for %s.")
	if total.basis() == mixedBases {
		reserve(total.OnGPU.Rows, "The host is not counted for %s.")
	}
	reserve(total.OnUnknown.Rows, "It is not known whether the host is counted for %s.")
	return m.Methods
}

// leftOut describes the runs that are in no total.
var leftOut = map[string]string{
	Running:    "that had not ended",
	Impossible: "with an impossible figure",
	Early:      "from before the site measured in this way",
	Differing:  "on nodes that did not all count the host",
}
