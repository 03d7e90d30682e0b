// Package sampler finds the node's sensors, decides when each is read, and feeds its meter.
package sampler

import (
	"errors"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/stepwatt/stepwatt/sidecar/internal/gpu"
	"github.com/stepwatt/stepwatt/sidecar/internal/meter"
	"github.com/stepwatt/stepwatt/sidecar/internal/pool"
	"github.com/stepwatt/stepwatt/sidecar/internal/units"
)

// The rates of the vendor calls. docs/architecture.md lists them.
const (
	minSpacing     = 50 * time.Millisecond // between two reads of one kind; faster ones have given errors and zeros
	idlePowerEvery = time.Second
	coolDown       = 2 * time.Second // after a job, power falls too fast for the idle rate
	countEvery     = 2 * time.Second
	memoryEvery    = 500 * time.Millisecond
	memorySpacing  = 10 * time.Millisecond
	tenantSpacing  = 500 * time.Millisecond
	activityEvery  = 2 * time.Second
	loadEvery      = time.Second // on a sensor that is held, and otherwise with its counter
	settingsEvery  = 30 * time.Second
	settingSpacing = 250 * time.Millisecond
)

const (
	roundDeadline = 200 * time.Millisecond
	// slowestCall is the longest that a call may take if its value is to be given a time.
	slowestCall = time.Second
	// defaultCeiling stands in for a power limit that the GPU does not tell.
	defaultCeiling = 5000 * units.Watt
)

// Settings are the sampler's share of the configuration.
type Settings struct {
	Workers       int
	CounterBurst  int
	CounterRefill time.Duration
	WatchMemory   bool // for the governor
}

// Demand says how much a sensor matters just now.
type Demand int

// The demands.
const (
	Idle   Demand = iota // no job holds it
	Held                 // its power is read at every poll
	Shared               // several jobs or steps hold it, so its processes are listed too
)

type sensor struct {
	lane pool.Lane

	// The sampler's lock guards the rest.
	device                       gpu.Sensor // nil while its library is released
	info                         gpu.Info
	meter                        *meter.Meter
	budget                       budget
	powerAt, countAt, activityAt time.Duration // when each was last asked for
	heldAt                       time.Duration
	calling                      bool
	powerErr, countErr           error
	processes                    []gpu.Process // not yet collected
	memory                       []gpu.Memory
	tenants                      []gpu.Tenant
	memoryAt, tenantsAt          time.Duration
	load                         gpu.Load
	loadIsNew                    bool
	settings                     gpu.Settings
	loadAt, settingsAt           time.Duration
	logged                       Health
}

// Sampler reads sensors. It is safe for concurrent use, and holds no lock during a vendor call.
type Sampler struct {
	now     func() time.Duration
	log     *zap.Logger
	pool    *pool.Pool
	sources []*source

	mu       sync.Mutex
	settings Settings
	sensors  []*sensor // in order of discovery; none is ever removed
	marks    map[string]meter.Mark
	taps     []*Tap
	paused   bool
	version  int
}

// New starts a sampler. Sensors that have a mark go on from it.
func New(backends []gpu.Backend, settings Settings, marks map[string]meter.Mark, now func() time.Duration, log *zap.Logger) *Sampler {
	s := &Sampler{now: now, log: log, pool: pool.New(settings.Workers), settings: settings, marks: marks}
	for _, backend := range backends {
		s.sources = append(s.sources, &source{backend: backend})
	}
	return s
}

// Close ends the workers. It leaves the vendor libraries to the process's exit.
func (s *Sampler) Close() { s.pool.Close() }

// Configure changes the counter budget. The number of workers stays as it began.
func (s *Sampler) Configure(settings Settings) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settings = settings
}

// reads says which calls to make on one sensor.
type reads struct{ power, count, activity, memory, tenants, load, settings bool }

// Poll makes the reads that are due, on every sensor.
func (s *Sampler) Poll(demand map[string]Demand) {
	s.round(s.all(), func(x *sensor, now time.Duration) reads {
		d := demand[x.info.ID]
		if d != Idle {
			x.heldAt = now
		}
		count := now-x.countAt >= countEvery
		activity := d == Shared && now-x.activityAt >= activityEvery
		load := now-x.loadAt >= countEvery || (d != Idle && now-x.loadAt >= loadEvery)
		return reads{
			power:    now-x.heldAt < coolDown || count || now-x.powerAt >= idlePowerEvery,
			count:    count,
			activity: activity,
			load:     load,
			settings: now-x.settingsAt >= settingsEvery,
			memory:   load || (s.settings.WatchMemory && now-x.memoryAt >= memoryEvery),
			tenants:  s.settings.WatchMemory && activity,
		}
	})
}

// Refresh reads these sensors afresh, as far as their budgets allow.
func (s *Sampler) Refresh(ids []string) { s.readSome(ids, reads{power: true, count: true}) }

// Greet is Refresh for a step that is new, whose snapshot also needs the settings.
func (s *Sampler) Greet(ids []string) {
	s.readSome(ids, reads{power: true, count: true, settings: true})
}

// ReadSettings reads these sensors' settings, if that was not just done.
func (s *Sampler) ReadSettings(ids []string) { s.readSome(ids, reads{settings: true}) }

// Inspect reads these sensors' memory afresh, and lists their processes if that was not just done.
func (s *Sampler) Inspect(ids []string) { s.readSome(ids, reads{memory: true, tenants: true}) }

func (s *Sampler) readSome(ids []string, wanted reads) {
	s.mu.Lock()
	sensors := slices.DeleteFunc(slices.Clone(s.sensors), func(x *sensor) bool { return !slices.Contains(ids, x.info.ID) })
	s.mu.Unlock()
	s.round(sensors, func(*sensor, time.Duration) reads { return wanted })
}

func (s *Sampler) all() []*sensor {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.sensors)
}

func (s *Sampler) round(sensors []*sensor, wanted func(*sensor, time.Duration) reads) {
	var tasks []pool.Task
	s.mu.Lock()
	for _, x := range sensors {
		if x.device != nil && wanted(x, s.now()) != (reads{}) {
			tasks = append(tasks, pool.Task{Lane: &x.lane, Run: func() { s.read(x, wanted) }})
		}
	}
	s.mu.Unlock()
	s.pool.Round(roundDeadline, tasks)
}

// admit rations the wanted reads at the moment that they would be made.
func (s *Sampler) admit(x *sensor, wanted func(*sensor, time.Duration) reads) (gpu.Sensor, reads) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if x.device == nil {
		return nil, reads{}
	}
	now := s.now()
	r := wanted(x, now)
	x.budget.burst, x.budget.refill = s.settings.CounterBurst, s.settings.CounterRefill
	if r.power = r.power && now-x.powerAt >= minSpacing; r.power {
		x.powerAt = now
	}
	if r.count = r.count && now-x.countAt >= minSpacing && x.budget.spend(now); r.count {
		x.countAt = now
	}
	if r.activity {
		x.activityAt = now
	}
	if r.memory = r.memory && now-x.memoryAt >= memorySpacing; r.memory {
		x.memoryAt = now
	}
	if r.tenants = r.tenants && now-x.tenantsAt >= tenantSpacing; r.tenants {
		x.tenantsAt = now
	}
	if r.load {
		x.loadAt = now
	}
	if r.settings = r.settings && now-x.settingsAt >= settingSpacing; r.settings {
		x.settingsAt = now
	}
	x.calling = true
	return x.device, r
}

// read runs in the sensor's lane.
func (s *Sampler) read(x *sensor, wanted func(*sensor, time.Duration) reads) {
	device, r := s.admit(x, wanted)
	defer s.locked(func() { x.calling = false })
	if r.power {
		began := s.now()
		power, err := device.Power()
		s.observe(x, began, meter.Reading{Power: power}, err, &x.powerErr)
	}
	if r.count {
		began := s.now()
		count, err := device.Count()
		s.observe(x, began, meter.Reading{Count: count, HasCount: true}, err, &x.countErr)
	}
	if r.memory {
		memory := device.Memory()
		s.locked(func() { x.memory = memory })
	}
	if r.load {
		load := device.Load()
		s.locked(func() { x.load, x.loadIsNew = load, true })
	}
	if r.settings {
		settings := device.Settings()
		s.locked(func() { x.settings = settings })
	}
	if r.tenants {
		tenants := device.Tenants()
		s.locked(func() { x.tenants = tenants })
	}
	if r.activity {
		if processes, err := device.Activity(); !errors.Is(err, gpu.ErrAbsent) {
			s.locked(func() { x.processes = append([]gpu.Process{}, processes...) })
		}
	}
}

func (s *Sampler) observe(x *sensor, began time.Duration, reading meter.Reading, err error, lastErr *error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if *lastErr, reading.At = err, s.now(); err == nil && reading.At-began <= slowestCall {
		x.meter.Observe(reading)
		s.feedTaps(x, reading)
	}
}

func (s *Sampler) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}
