package render

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

const (
	// notYours stands for a job that the reader may not see.
	notYours = "(another user's)"
	// startSpread is by how many seconds one run is taken to begin later on one node than on another, at most.
	startSpread = 30
)

// userOf does not ask the directory service, as a fleet may have thousands of users.
func userOf(job api.JobNow) string {
	return cmp.Or(job.User, term.Or(job.UID, func(uid uint32) string { return fmt.Sprint(uid) }))
}

// idleRows begin with the GPU that has been idle for longest.
func (v fleetView) idleRows() [][]string {
	type idleGPU struct {
		time  time.Duration
		cells []string
	}
	var all []idleGPU
	for _, node := range v.heard {
		for _, g := range node.GPUs {
			if !g.Idle() {
				continue
			}
			idleFor := node.AsOf.Sub(g.IdleSince)
			holders := node.JobsOn(g.Label)
			labels := distinct(holders, func(job api.JobNow) string { return job.Label })
			all = append(all, idleGPU{idleFor, []string{
				v.label(node.NodeName) + " " + g.Label, age(idleFor.Seconds()), watts(g.Watts),
				cmp.Or(join(labels...), notYours), join(distinct(holders, userOf)...),
			}})
		}
	}
	slices.SortStableFunc(all, func(a, b idleGPU) int { return cmp.Compare(b.time, a.time) })
	rows := [][]string{{"IDLE GPU", "FOR", "POWER", "JOB", "USER"}}
	for _, g := range all {
		rows = append(rows, g.cells)
	}
	return rows
}

// fleetJob is a job over its nodes.
type fleetJob struct {
	api.JobNow                // on one node
	cluster                   string
	nodes, silent, gpus, idle int
	gpuPower, hostPower       powerSum
	gpuJoules                 *float64
	gpuJoulesLacking          bool
	ageSeconds                float64
	elapsedSeconds            float64 // until now, by the nodes that are heard
}

func (j *fleetJob) add(part api.JobNow, node api.NodeNow) {
	if part.Label != fmt.Sprint(part.Job) { // only some of its nodes may know an array's task by that name
		j.Label = part.Label
	}
	j.Name = cmp.Or(j.Name, part.Name)
	j.User = cmp.Or(j.User, part.User)
	j.nodes++
	j.gpus += len(part.GPUs)
	j.ageSeconds = max(j.ageSeconds, node.AgeSeconds)
	if node.Silent {
		j.silent++
		part.GPUWatts = nil
		part.HostWatts = nil
	} else {
		j.elapsedSeconds = max(j.elapsedSeconds, node.AsOf.Sub(part.Start).Seconds()+node.AgeSeconds)
	}
	if node.HostMeasured {
		j.hostPower.add(part.HostWatts)
	}
	if len(part.GPUs) == 0 {
		return
	}
	j.gpuPower.add(part.GPUWatts)
	j.gpuJoulesLacking = j.gpuJoulesLacking || part.GPUJoules == nil
	if part.GPUJoules != nil {
		j.gpuJoules = new(valueOr(j.gpuJoules, 0) + *part.GPUJoules)
	}
	for _, g := range node.GPUs {
		if g.Idle() && !node.Silent && slices.Contains(part.GPUs, g.Label) {
			j.idle++
		}
	}
}

func (j *fleetJob) gpuEnergy() string {
	switch {
	case j.gpus == 0:
		return "-"
	case j.gpuJoules != nil && j.gpuJoulesLacking:
		return wattHours(j.gpuJoules) + " (partial)"
	default:
		return wattHours(j.gpuJoules)
	}
}

// jobs are those that are heard of from any node. The one that draws the most power comes first.
func (v fleetView) jobs() (all []*fleetJob) {
	type key struct {
		cluster string
		job     uint32
	}
	byKey := map[key]*fleetJob{}
	for _, node := range v.heard {
		for _, part := range node.Jobs {
			k := key{node.Cluster, part.Job}
			if byKey[k] == nil {
				byKey[k] = &fleetJob{JobNow: part, cluster: node.Cluster}
				all = append(all, byKey[k])
			}
			byKey[k].add(part, node)
		}
	}
	for _, node := range v.silent {
		for _, part := range node.Jobs {
			// A node that fell silent before the job began has an earlier run, or another job that had the id.
			job := byKey[key{node.Cluster, part.Job}]
			if job != nil && node.AgeSeconds <= job.elapsedSeconds+startSpread {
				job.add(part, node)
			}
		}
	}
	power := func(j *fleetJob) float64 { return j.gpuPower.watts + j.hostPower.watts }
	slices.SortStableFunc(all, func(a, b *fleetJob) int { return cmp.Compare(power(b), power(a)) })
	return all
}

func (v fleetView) jobRows() [][]string {
	rows := [][]string{{"JOB", "USER", "NAME", "NODES", "GPUS", "IDLE", "GPU POWER", "GPU ENERGY", "HOST POWER", "AGE"}}
	for _, j := range v.jobs() {
		label := j.Label
		if v.severalClusters {
			label += "@" + j.cluster
		}
		rows = append(rows, []string{
			label, userOf(j.JobNow), term.Clip(j.Name, 20), fmt.Sprint(j.nodes) + unlessZero(" (%d silent)", j.silent),
			fmt.Sprint(j.gpus), fmt.Sprint(j.idle), j.gpuPower.describe("node"), j.gpuEnergy(),
			j.hostPower.describe("node"), age(j.ageSeconds),
		})
	}
	return rows
}
