// Package sampler finds the GPUs' sensors, decides when each is read, and passes the readings to its meter.
//
// A sensor's power is read at one of two rates. On the beat, about once a second, every sensor is read. A sensor that
// a job holds is also read frequently, at Settings.Interval, while its counter alone cannot be relied on. The counter
// is read every two seconds and whenever a step starts or ends, within a budget: fast reads make some lose energy.
//
// All times are on the monotonic clock that New is given.
package sampler

import (
	"math/rand/v2"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/sensor"
	"github.com/stepwatt/stepwatt/sidecar/internal/measure/meter"
	"github.com/stepwatt/stepwatt/sidecar/internal/measure/pool"
)

const (
	// roundDeadline is the longest that a caller waits for a round of reads.
	roundDeadline = 200 * time.Millisecond
	// slowestCall is the longest that a call may take. A slower one's reading is dropped, as its time is too uncertain.
	slowestCall = time.Second
	// defaultCeiling is the highest believable power for a sensor whose power limit is unknown.
	defaultCeiling = 5000 * units.Watt
)

// Settings are the sampler's share of the configuration.
type Settings struct {
	Workers       int
	CounterBurst  int           // how many counter reads of one sensor may be made at once
	CounterRefill time.Duration // after those, one more is allowed in each such time
	Interval      time.Duration // the mean time between frequent readings of power
	Relax         bool          // read power only on the beat while the counter is steady
}

// Demand says whether jobs are using a sensor, which decides how much of it is read.
type Demand int

// The demands.
const (
	Idle Demand = iota // no job holds it
	Held
	Shared // several jobs or steps hold it, so its processes are listed too
)

// sensorState is all that the sampler knows about one sensor.
type sensorState struct {
	queue pool.Queue

	// The sampler's lock guards the rest.
	device gpu.Sensor // nil while its library is released
	info   gpu.Info
	meter  *meter.Meter

	counterBudget, powerBudget budget
	probe                      probe
	marks                      markReads
	powerAt, countAt           time.Duration // when each was last read
	countedForPID              int           // the slurmstepd that the counter was last read for, or 0
	calling                    bool          // a worker is reading the sensor now

	held          bool          // a job held it at the last poll
	relaxed       bool          // it was held, but not read frequently
	heldAt        time.Duration // when it was last seen to be held
	frequentUntil time.Duration // its power is read frequently until then

	powerErr, countErr error // of the last read of each
	loggedHealth       Health
	trouble

	gpuState
}

// gpuState holds the last results of the calls that only a GPU has.
type gpuState struct {
	// The sampler's version when the GPU was first found, and when it was last released.
	foundInVersion, releasedInVersion int

	activity      []gpu.ProcessActivity // nil once TakeUpdates has taken it
	memory        []gpu.Memory
	processMemory []gpu.ProcessMemory
	vacantMemory  []gpu.Memory // memory as of the last list of processes, if that found the GPU vacant; or else nil
	load          gpu.Load
	loadIsNew     bool // TakeUpdates has not yet taken it
	settings      gpu.Settings

	activityAt, memoryAt, processMemoryAt, settingsAt time.Duration // when each was last read
}

// Sampler reads sensors. It is safe for concurrent use, and holds no lock during a vendor call.
type Sampler struct {
	now      func() time.Duration
	log      *zap.Logger
	pool     *pool.Pool
	backends []*backendState

	pausing sync.Mutex // held through Pause and Resume; taken before mu

	mu         sync.Mutex // guards the fields below, and the state of each sensor, backend and feed
	settings   Settings
	sensors    []*sensorState            // in order of discovery; none is ever removed
	positions  map[string]meter.Position // from the sidecar's last run, by sensor id
	feeds      []*PowerFeed
	beatAt     time.Duration // when the next beat is due
	beats      int           // how many there have been
	frequentAt time.Duration // when the next frequent readings are due
	random     *rand.Rand
	paused     bool
	version    int // see SensorsVersion
}

// New starts a sampler. The meter of a sensor that has an entry in positions continues from there.
func New(
	backends []sensor.Backend, settings Settings, positions map[string]meter.Position,
	now func() time.Duration, log *zap.Logger,
) *Sampler {
	s := &Sampler{now: now, log: log, pool: pool.New(settings.Workers), settings: settings, positions: positions}
	s.random = rand.New(rand.NewPCG(uint64(now()), 0))
	for _, backend := range backends {
		s.backends = append(s.backends, &backendState{backend: backend})
	}
	return s
}

// Close ends the workers. It leaves the vendor libraries to the process's exit.
func (s *Sampler) Close() { s.pool.Close() }

// Configure replaces the settings. The number of workers stays as it began.
func (s *Sampler) Configure(settings Settings) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settings = settings
	for _, x := range s.sensors {
		x.setBudgets(settings)
	}
}

func (s *Sampler) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}
