package api

import (
	"path"
	"slices"
)

// NodeNowOf sums up a node's status, and its running records. It leaves the name and the time to the caller.
func NodeNowOf(status Status, running []Usage) NodeNow {
	node := NodeNow{Version: status.Version, Paused: status.Paused, GPUs: []GPUNow{}, Faults: status.Faults}
	var limits []PowerLimit
	if status.Power != nil {
		node.BudgetWatts = status.Power.BudgetWatts
		node.OverWatts = status.Power.OverWatts
		limits = status.Power.GPUs
	}
	labels := map[string]string{} // by sensor
	for _, g := range status.GPUs {
		described := gpuNowOf(g, limits)
		labels[g.ID] = described.Label
		node.GPUs = append(node.GPUs, described)
	}
	if status.Host != nil {
		node.NodeWatts = status.Host.NodeWatts
		node.HostMeasured, node.HostWatts = hostPower(status.Host.Parts)
	}
	for _, record := range running {
		if record.Step == "" {
			node.Jobs = append(node.Jobs, jobNowOf(record, labels))
		}
	}
	node.JobCount = len(node.Jobs)
	return node
}

func gpuNowOf(g GPU, limits []PowerLimit) GPUNow {
	described := GPUNow{
		Label: g.ID, Name: g.Name, Health: g.Health, Watts: g.Watts,
		Allocated: g.Allocated, BusyPercent: g.BusyPercent, LimitWatts: g.PowerLimitWatts,
	}
	if len(g.Files) > 0 && g.Files[0] != "" {
		described.Label = path.Base(g.Files[0])
	}
	i := slices.IndexFunc(limits, func(limit PowerLimit) bool { return limit.ID == g.ID })
	if i < 0 {
		return described
	}
	described.CappedBy = limits[i].By
	described.CeilingMHz = limits[i].CeilingMHz
	if limits[i].LimitWatts != nil { // the sensor's own is read less often
		described.LimitWatts = limits[i].LimitWatts
	}
	return described
}

// hostPower is unknown if that of any part with a source is.
func hostPower(parts []HostPart) (measured bool, watts *float64) {
	var total float64
	for _, part := range parts {
		if part.Source == "" {
			continue
		}
		if part.Watts == nil {
			return true, nil
		}
		total += *part.Watts
		watts = &total
	}
	return watts != nil, watts
}

func jobNowOf(record Usage, labels map[string]string) JobNow {
	job := JobNow{
		Job: record.Job, Label: record.JobLabel(), UID: record.UID, User: record.User, Name: record.Name,
		Account: record.Account, Start: record.Start, GPUs: []string{},
		GPUWatts: record.Watts, GPUJoules: record.GPUEnergy(), HostJoules: record.HostJoules,
	}
	for _, sensor := range record.Sensors {
		job.GPUs = append(job.GPUs, labels[sensor.ID])
	}
	if record.Host != nil {
		job.HostWatts = record.Host.Watts
	}
	return job
}

// NoteIdleness says since when each idle GPU has been so, given the look before. It starts anew with another job.
func (n *NodeNow) NoteIdleness(before NodeNow) {
	for i := range n.GPUs {
		g := &n.GPUs[i]
		if !g.Idle() {
			continue
		}
		g.IdleSince = n.AsOf
		was := slices.IndexFunc(before.GPUs, func(old GPUNow) bool { return old.Label == g.Label && old.Idle() })
		sameJob := func(a, b JobNow) bool { return a.Job == b.Job }
		if was >= 0 && slices.EqualFunc(before.JobsOn(g.Label), n.JobsOn(g.Label), sameJob) {
			g.IdleSince = before.GPUs[was].IdleSince
		}
	}
}

// JobsOn gives those of Jobs that hold any part of a GPU.
func (n NodeNow) JobsOn(label string) (jobs []JobNow) {
	for _, job := range n.Jobs {
		if slices.Contains(job.GPUs, label) {
			jobs = append(jobs, job)
		}
	}
	return jobs
}
