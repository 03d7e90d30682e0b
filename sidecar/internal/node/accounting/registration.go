package accounting

import (
	"maps"
	"slices"

	"github.com/stepwatt/stepwatt/cgo/claim"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/snapshot"
	"github.com/stepwatt/stepwatt/sidecar/internal/measure/sampler"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/ledger"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm/cputime"
	"github.com/stepwatt/stepwatt/sidecar/wire"
)

// Registration is what a step's plugin has told us. The exported fields do not change once it is registered,
// so that the step's GPUs can be worked out from them at any time, without the node's lock.
type Registration struct {
	ID   slurm.StepID
	Step *wire.Step
	Conf *slurm.NodeConf
	Host HostHoldings
	// CPUTime is read only for a step that registers well after its start.
	CPUTime cputime.Time

	// These are empty without the SPANK hooks.
	Option         claim.Option
	Snapshot       snapshot.Step
	TraceVariables []string // for the tasks' environment
	TraceErr       error    // why the step cannot be traced, though it asked

	// pending has the entries of the step's checkpoint that are yet to be credited in full, by sensor.
	pending     map[string]checkpointEntry
	pendingHost *hostCheckpoint // the same for the host
	// restoredStep and restoredJob are set if they came from the store. The meters then go on from the stored
	// figures by themselves.
	restoredStep, restoredJob bool
}

// ReadSpank takes the job option and the snapshot from a step that has the SPANK hooks. The patterns say
// which variables go into the snapshot.
func (r *Registration) ReadSpank(variablePatterns []string) {
	r.Option, _ = claim.ParseOption(r.Step.Spank.WholeOption()) // admission tells of a mistake in it
	r.Snapshot = snapshot.StepOf(r.Step.Spank, !r.ID.Step.Numbered(), variablePatterns)
}

// Registration is nil for a restored step whose plugin has not called yet.
func (a *Accountant) Registration(step *ledger.Step) *Registration { return a.registrations[step] }

// Registrations is a copy of the map of all of them.
func (a *Accountant) Registrations() map[*ledger.Step]*Registration {
	return maps.Clone(a.registrations)
}

// CountRegistrations says how many steps are registered.
func (a *Accountant) CountRegistrations() int { return len(a.registrations) }

// NeedsRegistration reports whether a running step has not registered with this sidecar, or now tells for the
// first time which device files it may open.
func (a *Accountant) NeedsRegistration(step *ledger.Step, told *wire.Step) bool {
	r := a.registrations[step]
	return r == nil || (r.Step.Probe == nil && told.Probe != nil)
}

// MayAddGPUs reports whether a new step could be its job's first on some GPU.
func (a *Accountant) MayAddGPUs(r *Registration) bool {
	info := r.JobInfo()
	return !slices.ContainsFunc(a.ledger.Jobs, func(job *ledger.Job) bool {
		sameRun := job.ID == info.ID && job.Restarts == info.Restarts && job.Node == info.Node
		return sameRun && !job.Partial
	})
}

// Registered is what Register found.
type Registered struct {
	Step *ledger.Step
	New  bool // the ledger did not have the step
	// Admission is the verdict in the step's checkpoint, if it has one and this is its first request here.
	Admission *ledger.AdmissionState
}

// Register opens a step, or takes up one that the ledger has, and charges it for its allocation from now on.
func (a *Accountant) Register(
	stepd slurm.Stepd, r *Registration, allocation ledger.Allocation, request wire.Request,
) Registered {
	step := a.ledger.Find(stepd)
	isNew := step == nil
	if isNew {
		step = a.ledger.Open(r.JobInfo(), r.ID.Step, stepd, r.Step.Began)
		takeCapRequests(step, r)
	}
	registered := Registered{Step: step, New: isNew}

	earlier := a.registrations[step]
	if earlier != nil {
		r.pending = earlier.pending
		r.pendingHost = earlier.pendingHost
		r.restoredStep = earlier.restoredStep
		r.restoredJob = earlier.restoredJob
	} else {
		r.restoredStep = !isNew
		r.restoredJob = a.restored[step.Job()]
		told := decodeCheckpoint(request.Checkpoint)
		a.reconcile(step, r, told, request)
		registered.Admission = told.Admission
	}
	a.registrations[step] = r

	heldBefore := step.Job().Sensors()
	a.allocate(step, r, allocation)
	noTaskHasRun := !step.Launched && !a.ledger.BeforeListening(r.Step.Began)
	if noTaskHasRun {
		a.recordMemoryAtArrival(step.Job(), heldBefore)
	}
	return registered
}

// Reallocate gives a step the allocation that was worked out anew from this registration. It does nothing
// if the step has ended or registered again meanwhile.
func (a *Accountant) Reallocate(step *ledger.Step, r *Registration, allocation ledger.Allocation) {
	if a.registrations[step] == r {
		a.allocate(step, r, allocation)
	}
}

// allocate makes an allocation take effect at this instant.
func (a *Accountant) allocate(step *ledger.Step, r *Registration, allocation ledger.Allocation) {
	sensors := SensorsOf(allocation.Step, allocation.Job)
	a.BookUpToNow(slices.Concat(step.Job().Sensors(), sensors))
	demand := a.Demand()
	for _, sensor := range sensors {
		if demand[sensor] == sampler.Idle {
			a.meters.BeginJob(sensor)
		}
	}
	a.ledger.Hold(step, allocation, a.now())
	a.creditCheckpoint(step, r)
	a.registerForHost(step, r)
	a.takeSnapshot(step, r, allocation)
	a.recordSensorState(step)
	a.changed = true
}

// recordMemoryAtArrival keeps what was in use on each GPU that the job did not hold before.
func (a *Accountant) recordMemoryAtArrival(job *ledger.Job, heldBefore []string) {
	for _, report := range a.meters.ReportsOf(job.Sensors()) {
		if !slices.Contains(heldBefore, report.ID) {
			a.ledger.RecordMemoryAtArrival(job, report.ID, report.Memory)
		}
	}
}
