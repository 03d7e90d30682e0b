// Package node runs one node's accounting. It has the lock, the loop and all the I/O: sensor reads, /proc,
// Slurm's configuration, the store, the log and the messages to plugins.
//
// The rules are in three packages below it, which have none of those: accounting says who pays what, admission
// says when a step may start, and view builds the answers. See docs/internals/architecture.md.
package node

import (
	"errors"
	"maps"
	"runtime"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/snapshot"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/logqueue"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/host"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/sensor"
	"github.com/stepwatt/stepwatt/sidecar/internal/measure/hostmeter"
	"github.com/stepwatt/stepwatt/sidecar/internal/measure/meter"
	"github.com/stepwatt/stepwatt/sidecar/internal/measure/sampler"
	"github.com/stepwatt/stepwatt/sidecar/internal/node/accounting"
	"github.com/stepwatt/stepwatt/sidecar/internal/node/admission"
	"github.com/stepwatt/stepwatt/sidecar/internal/node/view"
	"github.com/stepwatt/stepwatt/sidecar/internal/power"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/ledger"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/store"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm/confcache"
)

// discoveryWait is how long a search for GPUs waits for slow libraries, at start and after a pause.
const discoveryWait = 3 * time.Second

// GateSettings configure the governor.
type GateSettings = admission.Settings

// EnergySettings say how the host's energy is billed.
type EnergySettings = accounting.EnergySettings

// Settings can be changed while the node runs.
type Settings struct {
	Sampler          sampler.Settings
	Gate             GateSettings
	Energy           EnergySettings
	Power            PowerSettings
	Variables        []string // patterns of those that go into a snapshot
	SummaryByDefault bool
}

// Processes is what the node needs from /proc.
type Processes interface {
	Stepd(pid int) (slurm.Stepd, error)
	Title(pid int) string
	Gone(slurm.Stepd) bool
	Owners([]slurm.Stepd) func(pid int) (slurm.Stepd, bool)
	Resident([]slurm.Stepd) map[slurm.Stepd]int64
	Identity(pid int) (uid *uint32, name string)
}

// Options are a node's surroundings.
type Options struct {
	Settings
	Backends  []sensor.Backend
	Store     *store.Store
	Processes Processes
	// HostBackends find the host's sensors, and NodeMeter chooses among the node's meters. See hostmeter.Options.
	HostBackends []sensor.Backend
	NodeMeter    string
	// HostLatestPath is where a hostmeter.LatestFile is kept. If it is empty, none is.
	HostLatestPath string
	CPUTimes       CPUTimes
	Hardware       slurm.Machine // stands in for what slurm.conf does not say of the node
	// RunDir has the journal of the GPUs' limits, and StateDir the budget. Without RunDir, no limit is ever set.
	RunDir, StateDir string
	// PrepareTrace gives the variables that let a step be traced, given the step's own.
	PrepareTrace func(job, uid uint32, own map[string]string) (variables []string, err error)
	// Archive is nil if there is none. It is called under the node's lock, so it must work in memory.
	Archive func() *api.Archive
	// Tariff gives the factors for jobs' summaries, and must work in memory too. If it is nil, there are none.
	Tariff      func() tariff.Tariff
	Machine     snapshot.Machine
	Host        func() host.State
	SlurmConf   string // overrides the path that each step reports
	SlurmdStamp string // see wire.SlurmdStamp
	BootID      string
	Now         func() time.Duration // since boot
	Log         *zap.Logger
}

// Node is the running sidecar. It is safe for concurrent use.
//
// A method whose name ends in Locked needs mu. One that ends in Relocking needs it too, and lets go of it in
// the middle, as yieldLock does, so steps may begin and end meanwhile. All others must be called without it.
type Node struct {
	Options
	sampler       *sampler.Sampler
	limits        *power.Controller
	confs         *confcache.Cache
	wake          chan struct{} // brings the loop's next tick forward
	yield         func()        // what yieldLock does while it has let go
	blockedReads  sync.Map      // see readEach
	stopHostMeter func()

	// deadStepCheck lets one goroutine at a time look for dead steps. It is held while /proc is read.
	deadStepCheck sync.Mutex

	// mu guards Options.Settings, the fields below, and all that they point to.
	//
	// Only work in memory is done under it: no file, /proc, socket or vendor's library is touched. A line for
	// the log, a message for a plugin and a save for the store are each handed to another goroutine, and never
	// waited for.
	//
	// Locks are taken in this order: the profiler's, the one for a pass over the limits, deadStepCheck, mu, and then
	// those of the limits' state, the sampler, the store, the archive and the log, which never call the node while they
	// hold theirs. The configuration cache's are never held with mu.
	mu             sync.Mutex
	accounting     *accounting.Accountant
	admission      *admission.Controller
	view           *view.View
	connections    map[int]connection // by process id
	senders        map[*ledger.Step]senders
	sensorsVersion int  // the one that the allocations were worked out from
	sleeping       bool // the next tick is more than an interval away
	tickedAt       time.Duration
	checkedStepsAt time.Duration // for dead ones
	savedAt        time.Duration
	marks          markState
	limitsViewedAt time.Duration
}

// New restores the stored state and looks for GPUs.
func New(options Options) *Node {
	options.Log = logqueue.Wrap(options.Log)
	if options.Tariff == nil {
		options.Tariff = func() tariff.Tariff { return tariff.Tariff{} }
	}
	n := &Node{
		Options:     options,
		confs:       confcache.New(options.SlurmdStamp, options.Log),
		wake:        make(chan struct{}, 1),
		yield:       runtime.Gosched,
		connections: map[int]connection{},
		senders:     map[*ledger.Step]senders{},
	}
	started := n.Now()
	state := n.Store.State()
	var positions map[string]meter.Position
	var hostPositions map[string]hostmeter.Position
	if state.BootID == n.BootID {
		hostPositions = state.HostPositions
		positions = state.Positions
	}
	n.sampler = sampler.New(n.Backends, n.Sampler, positions, n.Now, n.Log)
	sensors := atBaselines{n.sampler, n}
	state.Ledger.Courses = n.sampler.Course
	n.accounting = accounting.New(accounting.Options{
		Ledger: state.Ledger, Meters: sensors, Machine: n.Machine, Now: n.Now, Started: started,
		StoredPositions: positions, HostPositions: hostPositions, Energy: n.Energy,
	})
	n.admission = admission.New(admission.Options{
		Settings: n.Gate, History: state.History, Accountant: n.accounting, Sensors: sensors, Now: n.Now,
	})
	n.view = view.New(n.accounting, n.admission, n.sampler, n.Now)

	n.restore(state)
	n.warnOfImpossiblePolicy(n.Gate.Policy)
	n.sampler.Discover(false, discoveryWait)
	n.limits = power.New(power.Options{
		Settings: n.Power.Settings, Devices: n.sampler, Holders: n.holders, Changed: n.noteLimits,
		RunDir: n.RunDir, StateDir: n.StateDir, Log: n.Log,
	})
	n.startHostMeter(hostPositions)
	_ = n.Log.Sync() // what was found comes before the caller's next line

	n.mu.Lock()
	defer n.mu.Unlock()
	n.accounting.StartListening()
	return n
}

// Configure takes new settings.
func (n *Node) Configure(settings Settings) {
	n.warnOfImpossiblePolicy(settings.Gate.Policy)
	n.mu.Lock()
	defer n.mu.Unlock()
	defaultsChanged := !maps.Equal(n.Power.Partitions, settings.Power.Partitions)
	n.Settings = settings
	n.limits.Configure(settings.Power.Settings)
	if defaultsChanged && settings.Power.Enabled {
		n.limits.Notify(true)
	}
	n.sampler.Configure(settings.Sampler)
	n.accounting.ConfigureEnergy(settings.Energy)
	effects := n.admission.Configure(settings.Gate)
	n.carryOutLocked(effects)
	n.wakeLoopLocked()
}

// Pause lifts the jobs' caps, and lets go of the vendor libraries. Counters that survive it cover the time until
// Resume.
func (n *Node) Pause() error {
	sensors := sensorIDs(n.sampler)
	n.sampler.ReadEnergy(sensors)
	n.lockAndCloseDeadSteps(checkStepsEvery)
	n.accounting.BookUpToNow(sensors)
	n.mu.Unlock()
	n.Log.Info("pausing")
	stillLimited := n.limits.Pause()
	return errors.Join(stillLimited, n.sampler.Pause())
}

// Resume finds the devices anew.
func (n *Node) Resume() {
	n.Log.Info("resuming")
	n.sampler.Resume(discoveryWait)
	n.limits.Resume()
}

// yieldLock unlocks briefly, so that plugins need not wait for work that grows with the number of steps.
func (n *Node) yieldLock() {
	n.mu.Unlock()
	n.yield()
	n.mu.Lock()
}

// sensorIDs lists every sensor seen so far. It works in memory.
func sensorIDs(s *sampler.Sampler) (ids []string) {
	for _, report := range s.Reports() {
		ids = append(ids, report.ID)
	}
	return ids
}
