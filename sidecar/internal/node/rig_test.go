package node

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/governor"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/host"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/sensor"
	"github.com/stepwatt/stepwatt/sidecar/internal/measure/sampler"
	"github.com/stepwatt/stepwatt/sidecar/internal/node/admission"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/store"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
	"github.com/stepwatt/stepwatt/sidecar/wire"
)

const tick = 100 * time.Millisecond

// fakeGPU changes only between rounds of reads.
type fakeGPU struct {
	info                   gpu.Info
	power                  units.Power
	used, counter          units.Energy
	frozen, lost           bool
	noCounter              bool
	countErr               error
	powerReads, counts     int
	lists, loads, settings int
	processes              []gpu.ProcessMemory
	listings               int
	memoryUsed             int64
}

func (g *fakeGPU) Describe() sensor.Description { return g.Info().Description }

func (g *fakeGPU) Info() gpu.Info { return g.info }

func (g *fakeGPU) Power() (units.Power, error) {
	g.powerReads++
	if g.lost {
		return 0, gpu.ErrLost
	}
	if g.info.CounterOnly {
		return 0, sensor.ErrAbsent
	}
	return g.power, nil
}

func (g *fakeGPU) Count() (uint64, error) {
	g.counts++
	if g.countErr != nil {
		return 0, g.countErr
	}
	if g.lost || g.noCounter {
		return 0, sensor.ErrAbsent
	}
	return uint64(g.counter), nil
}

func (g *fakeGPU) Activity() ([]gpu.ProcessActivity, error) {
	g.lists++
	return nil, nil
}

func (g *fakeGPU) Memory() []gpu.Memory {
	return slices.Repeat([]gpu.Memory{{Total: 40 << 30, Used: g.memoryUsed}}, len(g.info.Parts))
}

func (g *fakeGPU) Load() gpu.Load {
	g.loads++
	return gpu.Load{Busy: slices.Repeat([]int{int(g.power / units.Watt / 10)}, len(g.info.Parts))}
}

func (g *fakeGPU) Settings() gpu.Settings {
	g.settings++
	return gpu.Settings{PowerLimit: 400 * units.Watt}
}

func (g *fakeGPU) ProcessMemory() []gpu.ProcessMemory {
	g.listings++
	stale := gpu.ProcessMemory{Part: 1, PID: 1} // as if MIG had changed under the list
	return append([]gpu.ProcessMemory{stale}, g.processes...)
}

type fatal interface {
	Fatalf(format string, args ...any)
}

// rig is a node on a clock of its own. GRES 0 and 1 are whole GPUs, and 2 and 3 the dies of a third.
type rig struct {
	*Node
	t            fatal
	dir          string
	clock        atomic.Int64
	boots        int
	gpus         []*fakeGPU
	gateSettings GateSettings
	unloaded     bool // the driver
	stepds       []*fakeStepd
	lostFiles    gpu.LostFiles
	running      map[int]*fakeStepd // the processes on GPUs, each with its step, if it has one
	adjust       func(*Options)
}

// fakeStepd keeps what a plugin keeps.
type fakeStepd struct {
	rig        *rig
	pid        int
	step       wire.Step
	checkpoint json.RawMessage
	gone       bool
	held       bool       // at the gate
	verdict    *wire.Gate // the last one
}

func newRig(t fatal, dir string) *rig {
	r := &rig{t: t, dir: dir, gateSettings: GateSettings{Mode: admission.Enforce, Policy: governor.DefaultPolicy()}}
	r.clock.Store(int64(time.Hour))
	for i, minors := range [][]int{{0}, {1}, {2, 3}} {
		description := sensor.Description{ID: fmt.Sprint("gpu", i), Kind: sensor.GPU, Vendor: "fake", KiloCount: 1024}
		info := gpu.Info{Description: description, Scope: gpu.ScopeGPU}
		g := &fakeGPU{info: info, power: 100 * units.Watt, counter: 1e12}
		for _, minor := range minors {
			g.info.Parts = append(g.info.Parts, gpu.Part{File: fmt.Sprint("/dev/nvidia", minor), Size: 1})
		}
		r.gpus = append(r.gpus, g)
	}
	if err := errors.Join(
		os.WriteFile(filepath.Join(dir, "slurm.conf"), []byte("NodeName=n1 Gres=gpu:4,shard:32"), 0o600),
		os.WriteFile(filepath.Join(dir, "gres.conf"), []byte("Name=gpu File=/dev/nvidia[0-3]"), 0o600),
	); err != nil {
		t.Fatalf("%v", err)
	}
	r.start()
	return r
}

func (r *rig) now() time.Duration { return time.Duration(r.clock.Load()) }

func (r *rig) start() {
	sampling := sampler.Settings{
		Interval: tick, Relax: true, Workers: 2, CounterBurst: 4, CounterRefill: 2 * time.Second / 3,
	}
	options := Options{
		Settings:  Settings{Sampler: sampling, Gate: r.gateSettings},
		Archive:   func() *api.Archive { return nil },
		Host:      func() host.State { return host.State{} },
		Backends:  []sensor.Backend{backend{r}},
		Processes: processes{r},
		BootID:    fmt.Sprint(r.boots),
		Now:       r.now,
		Log:       zap.NewNop(),
		Store:     store.Open(r.dir, store.Retention{Age: 1e6 * time.Hour, Bytes: 1 << 30}, zap.NewNop()),
	}
	if r.adjust != nil {
		r.adjust(&options)
	}
	r.Node = New(options)
	r.Tick()
}

func (r *rig) records(job uint32, live bool) (records []api.Usage) {
	take := func(record api.Usage) { records = append(records, record) }
	if err := r.Records(api.Root, api.JobName{ID: job}, live, take); err != nil {
		r.t.Fatalf("%v", err)
	}
	return records
}

// kill loses whatever has not been handed to the store.
func (r *rig) kill() {
	r.sampler.Close()
	r.Store.Close()
}

func (r *rig) deleteState() { _ = os.Remove(filepath.Join(r.dir, "state.db")) }

// pass lets time go by with no sidecar.
func (r *rig) pass(d time.Duration) {
	r.clock.Add(int64(d))
	for _, g := range r.gpus {
		g.used += g.power.For(d)
		if !g.frozen {
			g.counter += g.power.For(d)
		}
	}
}

func (r *rig) run(d time.Duration) {
	for ; d > 0; d -= tick {
		r.pass(tick)
		r.Tick()
	}
}

func (r *rig) launch(job uint32, step slurm.Step, jobGPUs, gpus string, prolog ...string) *fakeStepd {
	s := r.spawn(job, step, jobGPUs, gpus, prolog...)
	s.call(wire.OpBegin)
	s.call(wire.OpLaunch)
	return s
}

// spawn starts a slurmstepd that has not reached the sidecar yet.
func (r *rig) spawn(job uint32, step slurm.Step, jobGPUs, gpus string, prolog ...string) *fakeStepd {
	spank := &wire.Spank{JobID: job, StepID: uint32(step), UID: 1000, GPUs: gpus}
	spank.Prolog = map[string]string{"SLURM_JOB_GPUS": jobGPUs}
	for _, variable := range prolog {
		name, value, _ := strings.Cut(variable, "=")
		spank.Prolog[name] = value
	}
	s := &fakeStepd{rig: r, pid: len(r.stepds)}
	s.step = wire.Step{Began: r.now(), NodeName: "n1", ConfPath: filepath.Join(r.dir, "slurm.conf"), Spank: spank}
	r.stepds = append(r.stepds, s)
	return s
}

func (s *fakeStepd) call(op wire.Op) units.Energy {
	request := wire.Request{Version: 1, Op: op, At: s.rig.now(), Step: new(s.step), Checkpoint: s.checkpoint}
	if s.held {
		request.GateUntil = s.rig.now() + time.Second
	}
	follow := func(reply wire.Reply) {
		if s.held {
			s.verdict = reply.Gate
			s.held = reply.Gate != nil && reply.Gate.Wait > 0
		}
	}
	reply := s.rig.Serve(s.pid, request, follow)
	follow(reply)
	if reply.Error != "" {
		s.rig.t.Fatalf("%s: %s", op, reply.Error)
	}
	if reply.Checkpoint != nil {
		s.checkpoint = reply.Checkpoint
	}
	return units.Energy(reply.Microjoules)
}

func (s *fakeStepd) end() units.Energy {
	total := s.call(wire.OpRead)
	s.call(wire.OpEnd)
	s.gone = true
	return total
}

type backend struct{ *rig }

func (backend) Name() string   { return "fake" }
func (backend) Release() error { return nil }

func (b backend) Discover() (sensors []sensor.Sensor, err error) {
	if b.unloaded {
		return nil, sensor.ErrAbsent
	}
	for _, g := range b.gpus {
		sensors = append(sensors, g)
	}
	if b.lostFiles != nil {
		return sensors, b.lostFiles
	}
	return sensors, nil
}

type processes struct{ *rig }

func (processes) Stepd(pid int) (slurm.Stepd, error)           { return slurm.Stepd{PID: pid}, nil }
func (p processes) Title(pid int) string                       { return p.stepds[pid].step.Title }
func (p processes) Gone(s slurm.Stepd) bool                    { return p.stepds[s.PID].gone }
func (processes) Resident([]slurm.Stepd) map[slurm.Stepd]int64 { return nil }

func (p processes) Identity(pid int) (*uint32, string) {
	if _, alive := p.running[pid]; alive {
		return new(uint32(2000)), "python"
	}
	return nil, ""
}

func (p processes) Owners([]slurm.Stepd) func(int) (slurm.Stepd, bool) {
	return func(pid int) (slurm.Stepd, bool) {
		if step := p.running[pid]; step != nil {
			return slurm.Stepd{PID: step.pid}, true
		}
		return slurm.Stepd{}, false
	}
}
