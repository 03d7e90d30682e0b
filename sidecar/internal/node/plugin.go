package node

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/stepwatt/stepwatt/sidecar/internal/node/accounting"
	"github.com/stepwatt/stepwatt/sidecar/internal/node/admission"
	"github.com/stepwatt/stepwatt/sidecar/internal/power"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/ledger"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm/cputime"
	"github.com/stepwatt/stepwatt/sidecar/wire"
)

// pluginTimeout is how long after Slurm's call a plugin can still be waiting for the answer.
const pluginTimeout = 1500 * time.Millisecond

var (
	errCallerNotFound = errors.New("the calling process has ended, or the sidecar is in another PID namespace")
	stepOps           = []wire.Op{wire.OpBegin, wire.OpLaunch, wire.OpRead, wire.OpPower, wire.OpEnd}
)

// stepRequest is a request about a step, with what has been found out for it so far.
type stepRequest struct {
	wire.Request
	stepd slurm.Stepd
	push  func(wire.Reply)

	known       bool // the ledger had the step when the request came
	registers   bool // the step has not registered with this sidecar, or now sends its first probe
	timely      bool // its plugin can still be waiting for the answer
	metersHost  bool
	cpuTime     cputime.Time // zero unless it was read
	stepSensors []string
	jobSensors  []string // which a request may book

	// These are set only if it registers.
	registration *accounting.Registration
	allocation   ledger.Allocation
	observation  *admission.Observation // nil unless the step is held for a decision
	limits       power.Ticket           // for the pass that gives its GPUs their limits; 0 if none is needed
}

// Serve answers a request from the plugin in the process with this id. If the answer is to wait, the
// verdict goes to push, which must not block.
func (n *Node) Serve(pid int, request wire.Request, push func(wire.Reply)) wire.Reply {
	var reply wire.Reply
	var err error
	switch {
	case request.Version < 1 || request.Version > wire.Version:
		const format = "the plugin speaks version %d and the sidecar only up to %d: restart the sidecar"
		err = fmt.Errorf(format, request.Version, wire.Version)
	case request.Op == wire.OpNode:
		reply = n.serveNode()
	case !slices.Contains(stepOps, request.Op) || request.Step == nil:
		err = fmt.Errorf("no such request: %q", request.Op)
	default:
		reply, err = n.serveStep(pid, request, push)
	}
	if err != nil {
		reply.Error = err.Error()
	}
	reply.Version = min(request.Version, wire.Version)
	return reply
}

func (n *Node) serveNode() wire.Reply {
	n.lockAndCloseDeadSteps(checkStepsEvery)
	defer n.mu.Unlock()
	return n.view.NodeReply()
}

// serveStep first reads all that the request needs, without the lock, and then answers it under the lock.
func (n *Node) serveStep(pid int, request wire.Request, push func(wire.Reply)) (wire.Reply, error) {
	stepd, err := n.stepdOf(pid)
	if err != nil {
		return wire.Reply{}, errCallerNotFound
	}
	req := &stepRequest{Request: request, stepd: stepd, push: push}
	n.lookUpStep(req)
	if req.registers {
		if err := n.prepareRegistration(req); err != nil {
			return wire.Reply{}, err
		}
	}
	req.timely = n.Now()-req.At <= pluginTimeout
	n.readSensors(req, pid)
	n.readCPUTime(req)
	if req.registers && req.GateUntil > 0 {
		req.observation = n.observeForDecision(stepd, req.registration, req.stepSensors)
	}
	if req.Op == wire.OpEnd {
		defer n.refreshAdmission(true) // what the step gave back may be what another waits for
	}

	checkedWithin := checkStepsEvery
	if req.registers {
		checkedWithin = 0 // it may be taking the place of a dead one
		if n.Processes.Gone(stepd) {
			return wire.Reply{}, errCallerNotFound
		}
	}
	n.lockAndCloseDeadSteps(checkedWithin)
	defer n.mu.Unlock()
	reply, err := n.answerStepLocked(req)
	if req.awaitsLimits() {
		reply.Gate = n.awaitLimitsRelocking(req, reply.Gate)
	}
	return reply, err
}

// lookUpStep finds out whether the step must register, and which sensors it and its job hold.
func (n *Node) lookUpStep(req *stepRequest) {
	n.mu.Lock()
	defer n.mu.Unlock()
	step := n.accounting.Ledger().Find(req.stepd)
	req.metersHost = n.accounting.MetersHost() || (step != nil && step.Host != nil)
	if step == nil {
		req.registers = true
		return
	}
	req.known = true
	req.registers = n.accounting.NeedsRegistration(step, req.Step)
	req.stepSensors = step.Billed().Sensors()
	req.jobSensors = step.Job().Sensors()
}

// prepareRegistration reads Slurm's configuration, and works out the step's GPUs.
func (n *Node) prepareRegistration(req *stepRequest) error {
	r, err := n.newRegistration(req.Step)
	if err != nil {
		return err
	}
	req.registration = r
	req.allocation = n.resolveGPUs(r)
	r.Host = n.hostHoldings(r, accounting.CountGPUs(req.allocation.Node))
	if req.metersHost && r.Host.Step.Cores == 0 && req.Op != wire.OpBegin { // its cgroups come after that
		r.Host = n.readHoldings(map[slurm.Stepd]*accounting.Registration{req.stepd: r})[req.stepd]
	}
	req.stepSensors = accounting.SensorsOf(req.allocation.Step)
	req.jobSensors = append(req.jobSensors, accounting.SensorsOf(req.allocation.Job)...)
	if req.allocation.Step.Unmetered > 0 {
		n.sampler.Discover(true, 0)
	}
	return nil
}

// readSensors makes the calls to the vendors' libraries that the request needs.
func (n *Node) readSensors(req *stepRequest, pid int) {
	switch {
	case req.timely && req.Op == wire.OpLaunch:
		n.sampler.ReadForLaunch(req.stepSensors)
	case req.registers && req.Op == wire.OpBegin:
		n.sampler.ReadForBegin(req.stepSensors)
	case req.registers:
		n.sampler.ReadForNewStep(req.stepSensors)
	case req.timely && req.Op == wire.OpRead:
		n.sampler.ReadForSlurm(req.stepSensors, pid)
	case req.timely && req.Op == wire.OpEnd:
		n.sampler.ReadSettings(req.stepSensors)
	}
	if req.Op != wire.OpPower {
		n.sampler.ReadIfStale(req.jobSensors)
	}
	if !req.known && n.mayAddGPUs(req.registration) {
		n.sampler.ReadMemory(slices.Concat(req.stepSensors, req.jobSensors))
	}
}

func (n *Node) mayAddGPUs(r *accounting.Registration) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.accounting.MayAddGPUs(r)
}

// answerStepLocked registers the step if it must, has it decided on, and does what the request asks.
func (n *Node) answerStepLocked(req *stepRequest) (wire.Reply, error) {
	if req.registers || req.Op == wire.OpEnd || n.sampler.ReadingOften() {
		n.wakeLoopLocked()
	}
	if n.accounting.HasEnded(req.stepd) {
		return wire.Reply{}, nil
	}
	step := n.accounting.Ledger().Find(req.stepd)
	if req.known && step == nil { // it was closed while the lock was let go
		return wire.Reply{}, errCallerNotFound
	}
	if req.registers {
		step = n.registerLocked(req)
	}
	gate := n.decideLocked(step, req)
	reply := n.applyLocked(step, req)
	reply.Gate = gate
	return reply, nil
}

func (n *Node) registerLocked(req *stepRequest) *ledger.Step {
	registered := n.accounting.Register(req.stepd, req.registration, req.allocation, req.Request)
	if registered.New {
		sensors := accounting.SensorsOf(req.allocation.Step)
		n.Log.Debug("step began", zap.Stringer("step", req.registration.ID), zap.Strings("sensors", sensors))
	}
	effects := n.admission.ReadmitFromCheckpoint(registered.Step, registered.Admission)
	n.carryOutLocked(effects)
	req.limits = n.notifyLimitsLocked(registered.Step)
	if !req.awaitsLimits() {
		n.noteStepLimitsLocked(registered.Step)
	}
	return registered.Step
}

// applyLocked launches, reads or ends the step, and builds the reply.
func (n *Node) applyLocked(step *ledger.Step, req *stepRequest) wire.Reply {
	if req.Op == wire.OpPower {
		return n.view.PowerReply(step)
	}
	n.accounting.NoteCPUTime(step, req.cpuTime)
	booking := n.accounting.BookRequest(step, req.Request)
	if req.Op == wire.OpEnd {
		n.admission.RecordUnfinishedWait(step, booking.Now)
		records := n.accounting.Close(step, booking)
		n.releaseLocked(step, records[0])
		return wire.Reply{}
	}
	n.accounting.Apply(step, req.Request, booking, req.timely)
	reply := n.view.StepReply(step, booking)
	if req.Op == wire.OpRead && n.view.WantsSummary(step, n.SummaryByDefault) {
		reply.Summary = n.view.Summary(step, n.Tariff(), n.Archive() != nil)
	}
	return reply
}

// releaseLocked follows the closing of a step: it gives back what the step held, and logs its record.
func (n *Node) releaseLocked(step *ledger.Step, record ledger.Record) {
	delete(n.senders, step)
	n.liftLimitsLocked(step)
	effects := n.admission.Release(step)
	n.carryOutLocked(effects)

	var total ledger.Figure
	for _, use := range record.Sensors {
		total.Energy += use.Energy
		total.Gap = max(total.Gap, use.Gap)
	}
	fields := []zap.Field{
		zap.Stringer("step", slurm.StepID{Job: record.ID, Step: step.ID}),
		zap.Float64("joules", total.Energy.Joules()), zap.Duration("gap", total.Gap),
		zap.Int("unmetered_gpus", record.Unmetered), zap.Bool("interrupted", record.Interrupted),
	}
	if record.Host != nil && record.Host.Measured() {
		fields = append(fields, zap.Float64("host_joules", record.Host.Energy().Joules()))
	}
	n.Log.Info("step ended", fields...)
}
