package governor

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/units"
)

// decide changes nothing. The waiters are those ahead of the request.
func (g *Governor) decide(r *Request, ahead []*waiter) Decision {
	j := cmp.Or(g.jobs[r.Job], &noJob)
	if reason := g.lost(r); reason != "" {
		return Decision{Verdict: Reject, Reason: reason}
	}
	if r.Kind == MultiNode {
		grant := Grant{Batch: r.Claim.MaxBatch, Threads: r.Claim.Threads}
		return Decision{Verdict: Start, Reason: "a step on several nodes gets only a health check", Grant: grant}
	}

	pools := g.pools(r, j)
	if reason := g.impossible(r, pools); reason != "" {
		return Decision{Verdict: Reject, Reason: reason}
	}
	if reason, gpus := g.leftovers(r, j); reason != "" {
		return Decision{Verdict: Wait, Reason: reason, Leftovers: gpus}
	}
	if reason := g.hostBusy(r.Claim.IO > 0); reason != "" && !j.started {
		return Decision{Verdict: Wait, Reason: reason}
	}
	if r.Kind == Script {
		return Decision{Verdict: Start, Reason: "its GPUs are healthy"}
	}
	if reason := g.ownLimit(r, j); reason != "" {
		return Decision{Verdict: Wait, Reason: reason}
	}
	if reason := cmp.Or(g.shortage(r, j, pools), g.behind(r, j, ahead)); reason != "" {
		return Decision{Verdict: Wait, Reason: reason, contended: true}
	}
	return g.grant(r, j, pools)
}

var noJob job

// pool is some memory that a request needs a part of.
type pool struct {
	gpu                *GPU // nil for the host's
	fixed, item        int64
	claimedItem        int64 // before history corrected it
	ever, free, ownUse int64 // ownUse is the job's undeclared use, which it never waits for
}

func (p *pool) name() string {
	if p.gpu == nil {
		return "host memory"
	}
	return "memory on " + p.gpu.Name
}

// holds is how many items fit into this much, found by division so that nothing overflows.
func (p *pool) holds(bytes, item int64) int64 {
	switch {
	case bytes < p.fixed:
		return 0
	case item == 0:
		return math.MaxInt64
	default:
		return (bytes - p.fixed) / item
	}
}

func (p *pool) need(batch, item int64) string {
	return units.Size(int64(min(float64(p.fixed)+float64(item)*float64(batch), 1<<62)))
}

// pools leaves out memory of unknown size: not knowing is no reason to hold a step up.
func (g *Governor) pools(r *Request, j *job) []pool {
	c, host := &r.Claim, &g.snapshot.Host
	item, gpuItem := g.history.itemSizes(r)
	var pools []pool
	if c.Memory+c.ItemMemory > 0 && host.Memory > 0 {
		p := pool{nil, c.Memory, item, c.ItemMemory, host.Memory - g.policy.MemoryReserve, g.freeMemory(), max(0, j.measured.memory-j.reserved.memory)}
		if r.JobMemory > 0 {
			p.ever = min(p.ever, r.JobMemory)
		}
		pools = append(pools, p)
	}
	for _, id := range r.GPUs {
		if gpu := g.snapshot.GPUs[id]; c.GPUMemory+c.ItemGPUMemory > 0 && gpu != nil && gpu.Memory > 0 {
			pools = append(pools, pool{
				gpu, c.GPUMemory, gpuItem, c.ItemGPUMemory, gpu.Memory - g.policy.GPUMemoryReserve,
				g.freeGPUMemory(id, gpu), max(0, j.measured.gpus[id]-j.reserved.gpus[id]),
			})
		}
	}
	// History shrinks batches, but never makes a step impossible.
	low, _ := batchRange(*c)
	for i := range pools {
		p := &pools[i]
		p.item = max(p.claimedItem, min(p.item, (p.ever-p.fixed)/low))
	}
	return pools
}

// impossible says why the request could not start even on an empty node, if it could not.
func (g *Governor) impossible(r *Request, pools []pool) string {
	c := &r.Claim
	low, _ := batchRange(*c)
	for _, p := range pools {
		if p.holds(p.ever, p.claimedItem) < low {
			return fmt.Sprintf("it needs at least %s of %s, and can never have more than %s; claim less", p.need(low, p.claimedItem), p.name(), units.Size(max(0, p.ever)))
		}
	}
	watts, limit := units.Power(c.Watts)*units.Watt, g.limitOf(r)
	switch {
	case len(r.GPUs) == 0 && c.GPUMemory+c.ItemGPUMemory+c.Watts > 0:
		return "it claims GPU memory or watts, but has no GPU; ask Slurm for one with --gpus"
	case limit > 0 && watts > limit:
		return fmt.Sprintf("it claims %d W, but its GPUs cannot draw more than %.0f W; claim less", c.Watts, limit.Watts())
	case g.policy.PowerBudget > 0 && watts > g.policy.PowerBudget:
		return fmt.Sprintf("it claims %d W, but the node's whole budget is %.0f W; claim less", c.Watts, g.policy.PowerBudget.Watts())
	default:
		return ""
	}
}

// limitOf is the most that the request's GPUs can draw, or 0 if any does not say.
func (g *Governor) limitOf(r *Request) (total units.Power) {
	for _, id := range r.GPUs {
		gpu := g.snapshot.GPUs[id]
		if gpu == nil || gpu.Limit == 0 {
			return 0
		}
		total += gpu.Limit
	}
	return total
}

// ioAllowance is the job's share of the I/O slots, by its share of the CPUs.
func (g *Governor) ioAllowance(r *Request) int64 {
	if cpus := g.snapshot.Host.CPUs; r.JobCPUs > 0 && cpus > r.JobCPUs {
		return max(1, g.policy.IOSlots*r.JobCPUs/cpus)
	}
	return g.policy.IOSlots
}

// ownLimit keeps a job's steps together within what Slurm gave the job.
func (g *Governor) ownLimit(r *Request, j *job) string {
	low, _ := batchRange(r.Claim)
	host := pool{fixed: r.Claim.Memory}
	if r.JobMemory > 0 && r.Claim.Memory+r.Claim.ItemMemory > 0 && host.holds(r.JobMemory-j.reserved.memory, r.Claim.ItemMemory) < low {
		return fmt.Sprintf("the job's other steps have claimed %s of its %s of host memory", units.Size(j.reserved.memory), units.Size(r.JobMemory))
	}
	if r.Claim.IO > 0 && g.policy.IOSlots > 0 && j.charge.io >= g.ioAllowance(r) {
		return fmt.Sprintf("the job's other steps hold its share of the I/O slots, which is %d", g.ioAllowance(r))
	}
	return ""
}

// shortage says what the request must wait for others to give back.
func (g *Governor) shortage(r *Request, j *job, pools []pool) string {
	low, _ := batchRange(r.Claim)
	for _, p := range pools {
		if p.holds(p.free+p.ownUse, p.item) < low {
			return fmt.Sprintf("it needs %s of %s, and %s is free", p.need(low, p.item), p.name(), units.Size(max(0, p.free+p.ownUse)))
		}
	}
	for _, id := range r.GPUs {
		if gpu := g.snapshot.GPUs[id]; gpu != nil && g.policy.GPUSlots > 0 && j.charge.slots[id] == 0 && g.total.slots[id] >= g.policy.GPUSlots {
			return fmt.Sprintf("other jobs hold every slot on %s, which has %d", gpu.Name, g.policy.GPUSlots)
		}
	}
	switch {
	case r.Claim.Threads > 0 && g.policy.CPUReserve > 0 && g.freeThreads() <= 0:
		return "other steps have claimed all the CPUs that the node does not keep in reserve"
	case r.Claim.IO > 0 && g.policy.IOSlots > 0 && g.total.io >= g.policy.IOSlots:
		return fmt.Sprintf("other steps hold every I/O slot, of which the node has %d", g.policy.IOSlots)
	default:
		return g.overBudget(r, j)
	}
}

// overBudget counts the other jobs in full, and of this one only what it has declared.
func (g *Governor) overBudget(r *Request, j *job) string {
	budget := g.policy.PowerBudget
	if budget == 0 || len(r.GPUs) == 0 {
		return ""
	}
	taken, wanted := g.total.power-j.charge.power, units.Power(r.Claim.Watts)*units.Watt
	for id, declared := range j.declared {
		if wanted > 0 || !slices.Contains(r.GPUs, id) {
			taken += declared
		}
	}
	if wanted == 0 {
		if j.charge.power >= g.limitOf(r) || !slices.ContainsFunc(r.GPUs, func(id string) bool { return j.charge.slots[id] == 0 }) {
			return "" // it joins steps that are counted already
		}
		wanted = min(g.limitOf(r), budget)
	}
	if taken+wanted <= budget {
		return ""
	}
	return fmt.Sprintf("it counts as %.0f W, and %.0f W of the node's %.0f W budget is free", wanted.Watts(), max(0, budget-taken).Watts(), budget.Watts())
}

// behind keeps a small request from taking what a larger one has been waiting for.
func (g *Governor) behind(r *Request, j *job, ahead []*waiter) string {
	a, p := &r.Claim, &g.policy
	for _, w := range ahead {
		b := &w.Claim
		sameGPU := slices.ContainsFunc(r.GPUs, func(id string) bool { return slices.Contains(w.GPUs, id) })
		needsSlot := slices.ContainsFunc(r.GPUs, func(id string) bool { return j.charge.slots[id] == 0 })
		if w.decision.contended && ((a.Memory+a.ItemMemory > 0 && b.Memory+b.ItemMemory > 0) ||
			(sameGPU && a.GPUMemory+a.ItemGPUMemory > 0 && b.GPUMemory+b.ItemGPUMemory > 0) ||
			(sameGPU && p.GPUSlots > 0 && needsSlot) ||
			(p.CPUReserve > 0 && a.Threads > 0 && b.Threads > 0) ||
			(p.IOSlots > 0 && a.IO > 0 && b.IO > 0) ||
			(p.PowerBudget > 0 && len(w.GPUs) > 0 && (needsSlot || a.Watts > 0))) {
			return "an earlier step is waiting for the same resources"
		}
	}
	return ""
}

// grant sizes a request that can start. Nothing takes a batch below its minimum.
func (g *Governor) grant(r *Request, j *job, pools []pool) Decision {
	c := &r.Claim
	low, high := batchRange(*c)
	batch := high
	var cuts []string
	cut := func(amount *int64, to int64, why func() string) {
		if to < *amount {
			*amount, cuts = to, append(cuts, why())
		}
	}
	limitBatch := func(to int64, why func() string) { cut(&batch, max(low, to), why) }

	for _, p := range pools {
		if p.item > p.claimedItem {
			limitBatch(units.Scale(high, p.claimedItem, p.item), func() string { return "earlier runs needed " + units.Size(p.item) + " for each item" })
		}
	}
	if g.pressure.batchCap > 0 {
		limitBatch(g.pressure.batchCap, func() string { return "the node is recovering from pressure" })
	}
	if g.pressure.level == Yellow {
		limitBatch(batch/2, func() string { return "the node is under pressure: " + g.pressure.cause })
	}
	for _, p := range pools {
		free := p.free
		if p.gpu == nil && r.JobMemory > 0 {
			free = min(free, r.JobMemory-j.reserved.memory)
		}
		limitBatch(p.holds(free, p.item), func() string { return units.Size(max(0, free)) + " of " + p.name() + " is free" })
	}

	grant := Grant{Threads: c.Threads, IO: c.IO}
	if r.StepCPUs > 0 {
		cut(&grant.Threads, r.StepCPUs, func() string { return fmt.Sprintf("Slurm gave it CPUs for %d", r.StepCPUs) })
	}
	if g.policy.CPUReserve > 0 && c.Threads > 0 {
		cut(&grant.Threads, g.freeThreads(), func() string { return "no more CPUs are free" })
	}
	if g.policy.IOSlots > 0 && c.IO > 0 {
		cut(&grant.IO, min(g.policy.IOSlots-g.total.io, g.ioAllowance(r)-j.charge.io), func() string { return "no more I/O slots are free to it" })
	}
	for _, p := range pools {
		if p.gpu != nil {
			grant.GPUMemory = cmp.Or(min(grant.GPUMemory, p.fixed+p.item*batch), p.fixed+p.item*batch)
		} else if grant.Memory = p.fixed + p.item*batch; r.JobMemory > 0 {
			grant.Memory = min(grant.Memory, r.JobMemory-j.reserved.memory)
		}
	}
	if c.MaxBatch > 0 {
		grant.Batch = batch
	}

	switch {
	case len(cuts) > 0:
		return Decision{Verdict: ReduceBatch, Reason: strings.Join(cuts, "; "), Grant: grant}
	case c.GPUMemory+c.ItemGPUMemory > 0 && grant.GPUMemory == 0:
		return Decision{Verdict: Start, Reason: "the free GPU memory is unknown, so none is reserved", Grant: grant}
	default:
		return Decision{Verdict: Start, Reason: "all that it needs is free", Grant: grant}
	}
}
