package node

import (
	"fmt"
	"slices"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/measure/sampler"
	"github.com/stepwatt/stepwatt/sidecar/internal/power"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/ledger"
	"github.com/stepwatt/stepwatt/sidecar/wire"
)

const (
	// limitsWait is the longest that a step's tasks are held for the GPUs to take their limits.
	limitsWait = 5 * time.Second
	// limitsNotice is how long before a plugin stops waiting it is told to wait for longer.
	limitsNotice = 700 * time.Millisecond
)

// PowerSettings say which limits may be set.
type PowerSettings struct {
	power.Settings
	Partitions map[string]power.Amount // the cap of a job that asks for none
}

// holders lists what each job and step asks of each of its sensors. The controller calls it as a pass begins.
func (n *Node) holders() power.Holders {
	n.mu.Lock()
	defer n.mu.Unlock()
	holders := power.Holders{}
	add := func(of *ledger.Holder, holder power.Holder) {
		for sensor := range of.Charges {
			if of.Holds(sensor) {
				holders[sensor] = append(holders[sensor], holder)
			}
		}
	}
	for _, job := range n.accounting.Ledger().Jobs {
		add(&job.Holder, power.Holder{Job: job.ID, Step: fmt.Sprint(job.ID), Request: n.jobRequestLocked(job)})
		for _, step := range job.Steps {
			if step.Request != (ledger.CapRequest{}) {
				name := fmt.Sprint(job.ID, ".", step.ID)
				add(&step.Holder, power.Holder{Job: job.ID, Step: name, Request: requestOf(step.Request)})
			}
		}
	}
	n.addUnidentifiedLocked(holders)
	return holders
}

// addUnidentifiedLocked has a job whose GPUs are not all known hold every sensor that seems free. The budget would
// otherwise drop the one that it runs on to its floor. The job asks nothing of them, as they may not be its own.
func (n *Node) addUnidentifiedLocked(holders power.Holders) {
	jobs := n.accounting.Ledger().Jobs
	i := slices.IndexFunc(jobs, func(job *ledger.Job) bool { return job.Unmetered > 0 })
	if i < 0 {
		return
	}
	for _, sensor := range sensorIDs(n.sampler) {
		if len(holders[sensor]) == 0 {
			holders[sensor] = []power.Holder{{Job: jobs[i].ID, Step: fmt.Sprint(jobs[i].ID)}}
		}
	}
}

func requestOf(asked ledger.CapRequest) power.Request {
	return power.Request{
		Cap:             power.AmountOf(asked.Cap.Watts, asked.Cap.Percent),
		SlowdownPercent: asked.SlowdownPercent,
		OwnClocks:       asked.OwnClocks,
	}
}

// jobRequestLocked is the job's own request, with its partition's cap if it has none.
func (n *Node) jobRequestLocked(job *ledger.Job) power.Request {
	request := requestOf(job.Request)
	if request.Cap.IsZero() && n.Power.Enabled {
		request.Cap = n.Power.Partitions[job.Partition]
		request.Default = !request.Cap.IsZero()
	}
	return request
}

// notifyLimitsLocked tells the controller that a step has begun, or holds other GPUs. The ticket is 0 if that can
// change no limit.
func (n *Node) notifyLimitsLocked(step *ledger.Step) power.Ticket {
	sensors := step.Job().Sensors()
	if len(sensors) == 0 && step.Job().Unmetered == 0 {
		return 0
	}
	asks := requestOf(step.Request).Asks() || n.jobRequestLocked(step.Job()).Asks()
	return n.limits.Notify(asks, sensors...)
}

// liftLimitsLocked follows the closing of a step.
func (n *Node) liftLimitsLocked(step *ledger.Step) {
	sensors := step.Job().Sensors()
	hasGPUs := len(sensors) > 0 || step.Job().Unmetered > 0
	if n.limits != nil && hasGPUs { // the first pass sees to the steps that ended before this sidecar began
		n.limits.Notify(false, sensors...)
	}
}

// noteLimits has every job's records follow a new state. The controller calls it as a pass ends.
func (n *Node) noteLimits(state power.State) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, job := range n.accounting.Ledger().Jobs {
		n.accounting.NoteCaps(job, capsOf(job, state))
	}
}

// noteStepLimitsLocked gives a new step the caps that its job has. It need not have changed any.
func (n *Node) noteStepLimitsLocked(step *ledger.Step) {
	caps := capsOf(step.Job(), n.limits.State())
	step.NoteCaps(caps, n.Now())
	step.Job().NoteCaps(caps, n.Now())
}

func capsOf(job *ledger.Job, state power.State) (caps []api.Cap) {
	for _, sensor := range state.Sensors {
		caps = append(caps, sensor.Caps[job.ID]...)
	}
	return caps
}

// awaitsLimits reports whether the step's tasks are at the gate while its GPUs' limits may be changing.
func (req *stepRequest) awaitsLimits() bool { return req.limits != 0 && req.GateUntil > 0 }

// awaitLimitsRelocking holds a step's answer, and so its tasks, until its GPUs have their limits. It gives what the
// tasks are then to do, in place of the gate that was decided on before.
func (n *Node) awaitLimitsRelocking(req *stepRequest, decided *wire.Gate) *wire.Gate {
	// A plugin heeds only one order to wait, and the governor's must not be cut short.
	mayHold := decided == nil || (decided.Wait == 0 && !decided.Refused)
	n.mu.Unlock()
	done := n.limits.Await(req.limits, req.GateUntil-limitsNotice-n.Now())
	held := !done && mayHold
	if held {
		req.push(wire.Reply{Version: wire.Version, Unasked: true, Gate: &wire.Gate{Wait: limitsWait}})
		done = n.limits.Await(req.limits, limitsWait)
	}
	n.mu.Lock()

	step := n.accounting.Ledger().Find(req.stepd)
	if step == nil {
		return nil
	}
	n.noteStepLimitsLocked(step)
	gate := n.view.GateReply(step, n.admission.Verdict(step), n.SummaryByDefault)
	if held && gate == nil { // a plugin that waits takes no verdict to mean that the sidecar has gone
		gate = &wire.Gate{}
	}
	if held && !done {
		const format = "starting, though the GPUs of %s have not taken their power limits within %s"
		gate.Warnings = append(gate.Warnings, fmt.Sprintf(format, step.Job().Node, limitsWait))
	}
	return gate
}

// atBaselines reports each GPU's power limit as the admin set it, and never as we did. The governor judges by that,
// and a record has our limits apart, as its caps.
type atBaselines struct {
	*sampler.Sampler
	node *Node
}

func (s atBaselines) Reports() []sampler.Report { return s.restore(s.Sampler.Reports()) }

func (s atBaselines) ReportsOf(sensors []string) []sampler.Report {
	return s.restore(s.Sampler.ReportsOf(sensors))
}

func (s atBaselines) restore(reports []sampler.Report) []sampler.Report {
	if s.node.limits == nil { // the node is still restoring its state, and has found no GPU
		return reports
	}
	for i := range reports {
		baseline, lowered := s.node.limits.Baseline(reports[i].ID)
		if lowered {
			reports[i].Settings.PowerLimit = baseline
		}
	}
	return reports
}
