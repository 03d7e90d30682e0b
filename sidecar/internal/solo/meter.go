// Package solo meters one command, with no Slurm, no sidecar and no root.
package solo

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/config"
	"github.com/stepwatt/stepwatt/sidecar/internal/ledger"
	"github.com/stepwatt/stepwatt/sidecar/internal/meter"
	"github.com/stepwatt/stepwatt/sidecar/internal/sampler"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
	"github.com/stepwatt/stepwatt/sidecar/internal/snapshot"
	"github.com/stepwatt/stepwatt/sidecar/wire"
)

const discoveryWait = 5 * time.Second

// Meter follows some GPUs as the sidecar would for a step that held them whole.
type Meter struct {
	sampler  *sampler.Sampler
	interval time.Duration
	ledger   *ledger.Ledger
	step     *ledger.Step
	demand   map[string]sampler.Demand
}

// Start begins to count. The GPUs are a list of numbers or UUIDs, or nil for all that we may open.
func Start(cfg config.Config, gpus *string, ran snapshot.Step) (*Meter, error) {
	cfg.Relax = false // the command's owner can spare a little of a core for a finer curve
	m := &Meter{
		sampler: sampler.New(cfg.Backends(""), cfg.Sampler(), nil, wire.Now, zap.NewNop()), interval: cfg.SampleInterval,
		ledger: ledger.New(), demand: map[string]sampler.Demand{},
	}
	m.sampler.Discover(false, discoveryWait)
	held, how, err := choose(m.sampler.Reports(), gpus)
	if err == nil && len(held.Metered) == 0 {
		err = m.whyNone()
	}
	if err != nil {
		m.sampler.Close()
		return nil, err
	}

	machine, now := snapshot.ThisMachine(), wire.Now()
	m.ledger.Booted = time.Now().Add(-now)
	m.step = m.ledger.Open(ledger.JobInfo{Node: machine.Hostname, UID: new(uint32(os.Getuid()))}, 0, slurm.Stepd{}, now)
	m.step.Snapshot = snapshot.Snapshot{Step: ran, Machine: machine, Identified: how, Version: api.Version}
	for _, part := range held.Metered {
		m.demand[part.Sensor] = sampler.Held
		m.sampler.Cut(part.Sensor)
		m.sampler.Handover(part.Sensor)
	}
	m.step.Hold(ledger.Claim{Step: held, Job: held, JobKnown: true}, wire.Now())
	m.witness()
	m.step.Launch(wire.Now())
	return m, nil
}

// ErrNoGPU means that there is nothing to measure.
var ErrNoGPU = errors.New("found no GPU to measure")

func (m *Meter) whyNone() error {
	libraries, _ := m.sampler.Libraries()
	for _, library := range libraries {
		if library.Problem != "" {
			return fmt.Errorf("%w: %s: %s", ErrNoGPU, library.Vendor, library.Problem)
		}
	}
	return ErrNoGPU
}

// choose numbers the GPUs that we may open in their library's order, as CUDA and ROCm do.
func choose(reports []sampler.Report, gpus *string) (held ledger.Holdings, how string, err error) {
	type candidate struct {
		ledger.Holding
		order int
	}
	var open []candidate
	for _, report := range reports {
		for i, part := range report.Parts {
			if unix.Access(part.File, unix.R_OK) == nil {
				open = append(open, candidate{ledger.Holding{Sensor: report.ID, Scope: report.Scope, Size: part.Size, Part: i}, part.Order})
			}
		}
	}
	slices.SortStableFunc(open, func(a, b candidate) int { return a.order - b.order })
	var all []ledger.Holding
	for index, c := range open {
		c.Index = index
		all = append(all, c.Holding)
	}
	if gpus == nil || len(all) == 0 {
		return ledger.Holdings{Metered: all}, "the device files that it may open", nil
	}

	for name := range strings.SplitSeq(*gpus, ",") {
		name, found := strings.TrimSpace(name), false
		for _, h := range all {
			if name == strconv.Itoa(h.Index) || (len(name) > len("GPU-") && strings.HasPrefix(h.Sensor, name)) {
				held.Metered, found = append(held.Metered, h), true
			}
		}
		if !found {
			return held, "", fmt.Errorf("%w: %.60q is not a UUID of one here, or a number from 0 to %d", ErrUnknownGPU, name, len(all)-1)
		}
	}
	return held, "the list " + *gpus, nil
}

// ErrUnknownGPU means that a GPU was named wrongly.
var ErrUnknownGPU = errors.New("no such GPU")

func (m *Meter) witness() (reports []sampler.Report) {
	reports = m.sampler.ReportsOf(m.step.Sensors())
	for _, report := range reports {
		m.step.Witness(report.Sighting())
	}
	return reports
}

// Until samples until the command has ended, and gives its record.
func (m *Meter) Until(ended <-chan *snapshot.Exit) api.Usage {
	defer m.sampler.Close()
	ticks := time.NewTicker(m.interval)
	defer ticks.Stop()
	for m.step.Snapshot.Step.Exit == nil {
		select {
		case m.step.Snapshot.Step.Exit = <-ended:
			m.sampler.Greet(m.step.Sensors())
		case <-ticks.C:
			m.sampler.Poll(m.demand, sampler.Watch{})
		}
		for _, harvest := range m.sampler.Settle() {
			m.book(harvest.ID, harvest.Usages)
			m.ledger.Watch(harvest.ID, wire.Now(), harvest.Power, harvest.Memory, harvest.NewLoad)
		}
	}
	for _, sensor := range m.step.Sensors() {
		m.book(sensor, m.sampler.Cut(sensor))
	}
	for _, report := range m.witness() {
		m.step.LeaveSettings(report.ID, report.Settings)
	}
	m.step.Read(wire.Now())
	record := m.ledger.Close(m.step, wire.Now())[0].Usage()
	record.Step = ""
	return record
}

func (m *Meter) book(sensor string, usages []meter.Usage) {
	for _, usage := range usages {
		m.ledger.Book(sensor, usage)
	}
}
