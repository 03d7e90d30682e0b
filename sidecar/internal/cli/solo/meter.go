// Package solo runs one command and meters the GPUs and the host, as far as it can read them, with no Slurm and no
// sidecar.
package solo

import (
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/snapshot"
	"github.com/stepwatt/stepwatt/sidecar/internal/daemon/config"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/host/sources"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/sensor"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/vendors"
	"github.com/stepwatt/stepwatt/sidecar/internal/measure/hostmeter"
	"github.com/stepwatt/stepwatt/sidecar/internal/measure/meter"
	"github.com/stepwatt/stepwatt/sidecar/internal/measure/sampler"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/ledger"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
	"github.com/stepwatt/stepwatt/sidecar/wire"
)

const (
	discoveryWait = 30 * time.Second // a driver that is not kept loaded takes seconds for each GPU
	// A search that fails sooner than this has waited for no GPU, so another would fail in the same way.
	slowSearch = time.Second
)

// Meter follows some GPUs as the sidecar would for a step that held them whole, and the whole of the host.
type Meter struct {
	// GPUProblem says why only the host is measured. It is nil if that is because there is no GPU.
	GPUProblem error

	sampler *sampler.Sampler
	ledger  *ledger.Ledger
	step    *ledger.Step
	marker  *marker                   // nil unless it takes marks
	demand  map[string]sampler.Demand // by sensor
	now     func() time.Duration      // the time since boot

	host              *hostTotals // nil if nothing of it can be read
	files             deviceFiles
	began             time.Duration
	unmetered         int // selected GPUs that have no sensor
	meterIncludesGPUs bool
}

// Start finds the selected GPUs, and begins to count their energy and the host's. It fails if there is nothing to
// measure, or if GPUs that were asked for by name cannot be found.
func Start(cfg config.Config, gpus Selection, ran snapshot.Step) (*Meter, error) {
	h := host{vendors.Backends(cfg.Vendors, ""), sources.Local("/sys"), ownDeviceFiles(), wire.Now}
	return startOn(h, cfg, gpus, ran)
}

// host is where a meter finds its GPUs, its other sensors and the time.
type host struct {
	backends []sensor.Backend
	sources  []sensor.Backend
	files    deviceFiles
	now      func() time.Duration
}

func startOn(h host, cfg config.Config, gpus Selection, ran snapshot.Step) (*Meter, error) {
	cfg.Relax = false // the command's owner can spare a little of a core for a finer curve
	m := &Meter{
		sampler: sampler.New(h.backends, cfg.Sampler(), nil, h.now, zap.NewNop()),
		ledger:  ledger.New(),
		demand:  map[string]sampler.Demand{},
		now:     h.now,

		files:             h.files,
		meterIncludesGPUs: cfg.Energy.MeterIncludesGPUs,
	}
	held, how, err := find(m.sampler, gpus, h.files, discoveryWait)
	if err == nil && len(held.Metered) == 0 {
		err = m.whyNoGPU()
	}
	if !gpus.Refuses(err) {
		m.host = m.startHost(h.sources, cfg.Sources)
	}
	if err != nil && m.host == nil {
		m.sampler.Close()
		return nil, err
	}
	m.unmetered = held.Unmetered
	hasNoGPU := errors.Is(err, ErrNoGPU) && m.foundAllGPUs()
	if err != nil && !hasNoGPU {
		m.GPUProblem = err
		held = ledger.Holdings{Unmetered: max(1, held.Unmetered)}
	}

	machine := snapshot.ThisMachine()
	now := m.now()
	m.ledger.Booted = time.Now().Add(-now)
	job := ledger.JobInfo{Node: machine.Hostname, UID: new(uint32(os.Getuid()))}
	m.step = m.ledger.Open(job, 0, slurm.Stepd{}, now)
	m.step.Snapshot = snapshot.Snapshot{Step: ran, Machine: machine, Identified: how, Version: api.Version}
	m.began = now
	for _, report := range m.sampler.Reports() {
		m.sampler.TakeEnergy(report.ID)
	}
	for _, part := range held.Metered {
		m.demand[part.Sensor] = sampler.Held
		m.sampler.BeginJob(part.Sensor)
	}
	m.ledger.Hold(m.step, ledger.Allocation{Step: held, Job: held, JobKnown: true}, m.now())
	m.recordSensorStates()
	m.step.Launch(m.now())
	return m, nil
}

// Refuses reports whether an error from Start is about GPUs that were asked for by name, so that the command should
// not run.
func (s Selection) Refuses(err error) bool {
	return s.List != "" && (errors.Is(err, ErrUnknownGPU) || errors.Is(err, ErrIncomplete))
}

// find searches until the GPUs that are wanted have been opened, or cannot be, or the time is up. It also says
// what they were chosen by.
func find(s *sampler.Sampler, gpus Selection, files deviceFiles, limit time.Duration) (ledger.Holdings, string, error) {
	deadline := time.Now().Add(limit)
	for {
		began := time.Now()
		s.Discover(false, max(time.Until(deadline), time.Millisecond))
		if !s.DiscoveryDone() {
			return ledger.Holdings{}, "", fmt.Errorf("%w: a library has not answered in %s", ErrIncomplete, limit)
		}
		var nvidia sampler.Library
		libraries, _ := s.Libraries()
		for _, library := range libraries {
			if library.Vendor == "nvidia" {
				nvidia = library
			}
		}
		held, how, err := gpus.choose(newInventory(s.Reports(), nvidia.Problem, files))
		lacking := errors.Is(err, ErrIncomplete) || len(held.Metered) == 0 || held.Unmetered > 0
		slow := nvidia.Problem != "" && !nvidia.Lost && time.Since(began) >= slowSearch
		if !lacking || !slow || time.Now().After(deadline) {
			return held, how, err
		}
		s.Rediscover()
	}
}

// ErrNoGPU means that there is nothing to measure.
var ErrNoGPU = errors.New("found no GPU to measure")

func (m *Meter) whyNoGPU() error {
	libraries, _ := m.sampler.Libraries()
	for _, library := range libraries {
		if library.Problem != "" {
			return fmt.Errorf("%w: %s: %s", ErrNoGPU, library.Vendor, library.Problem)
		}
	}
	return ErrNoGPU
}

// recordSensorStates puts the present state of the step's sensors into its snapshot, and gives their reports.
func (m *Meter) recordSensorStates() (reports []sampler.Report) {
	reports = m.sampler.ReportsOf(m.step.Sensors())
	for _, report := range reports {
		m.step.RecordSensorState(snapshot.SensorState{
			Info: report.Info, Memory: report.Memory, Settings: report.Settings, Position: report.Position,
		})
	}
	return reports
}

// Until samples until the command has ended, and gives its record. If the host is measured, that takes up to a
// second longer.
func (m *Meter) Until(ended <-chan *snapshot.Exit) api.Usage {
	defer m.sampler.Close()
	next := time.NewTimer(0)
	defer next.Stop()
	var beats <-chan hostmeter.Beat
	if m.host != nil {
		beats = m.host.beats
	}
	var endedAt time.Duration
	for m.step.Snapshot.Step.Exit == nil {
		select {
		case m.step.Snapshot.Step.Exit = <-ended:
			endedAt = m.now()
			m.sampler.ReadForNewStep(m.step.Sensors())
		case beat := <-beats:
			m.host.add(beat, m.began, math.MaxInt64)
		case <-next.C:
			due, _ := m.sampler.Poll(m.demand, sampler.ExtraReads{})
			next.Reset(due - m.now())
		}
		for _, update := range m.sampler.TakeUpdates() {
			m.book(update.ID, update.Usages)
			m.ledger.RecordReadings(update.ID, m.now(), update.Power, update.Memory, update.NewLoad)
		}
		m.marker.settle()
	}
	m.marker.close()
	for _, report := range m.sampler.Reports() {
		usages := m.sampler.TakeEnergyForRead(report.ID, endedAt, true)
		m.book(report.ID, usages)
	}
	reports := m.recordSensorStates()
	for _, report := range reports {
		m.step.RecordFinalSettings(report.ID, report.Settings)
	}
	m.step.Read(m.now())
	closed := m.ledger.Close(m.step, m.now())
	record := closed[0].Usage()
	record.Step = ""
	record.Basis, record.GPUJoules = api.GPUBasis, record.Joules
	if m.GPUProblem != nil {
		record.ZeroReason = m.GPUProblem.Error()
	}
	if m.host != nil {
		m.recordHost(&record, m.began, endedAt)
	}
	return record
}

func (m *Meter) book(sensorID string, usages []meter.Usage) {
	for _, usage := range usages {
		m.ledger.Book(sensorID, usage)
	}
	if m.host != nil {
		m.host.addGPU(usages)
	}
}
