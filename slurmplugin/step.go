package main

// #include "forwarder.h"
import "C"

import (
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/wire"
)

// describe copies the step out of C's memory. It adds the probe only if confined is true: the step's device rules are
// in force only from Slurm's first read on.
func describe(step *C.struct_stepwatt_step, confined bool) wire.Step {
	described := wire.Step{
		Began:    time.Duration(step.began),
		Title:    C.GoString(&step.title[0]),
		NodeName: C.GoString(&step.node_name[0]),
		ConfPath: C.GoString(&step.conf_path[0]),
	}
	if confined {
		described.Probe = probe()
	}
	if step.has_spank == 0 {
		return described
	}
	spank := &wire.Spank{
		JobID:        uint32(step.job_id),
		StepID:       uint32(step.step_id),
		UID:          uint32(step.uid),
		GPUs:         C.GoString(&step.gpus[0]),
		Shards:       C.GoString(&step.shards[0]),
		MPSPercent:   C.GoString(&step.mps_percent[0]),
		Nodes:        uint32(step.nodes),
		ArrayTask:    C.GoString(&step.array_task[0]),
		StepCPUs:     uint32(step.step_cpus),
		JobCores:     C.GoString(&step.job_cores[0]),
		JobMegabytes: uint64(step.job_megabytes),
		Command:      items(&step.command),
		Variables:    variables(items(&step.variables)),
		Directory:    page{step.gate}.directory(),
	}
	spank.SetOption(C.GoString(&step.option[0]))
	if step.has_spank >= C.STEPWATT_WITH_STEP_ALLOCATION {
		spank.StepCores = C.GoString(&step.step_cores[0])
		spank.StepMegabytes = uint64(step.step_megabytes)
	}
	if step.has_prolog != 0 {
		lines := strings.Split(C.GoString(&step.prolog[0]), "\n")
		spank.Prolog = variables(lines)
	}
	countAllComponents(spank)
	if step.has_wait_status != 0 {
		spank.WaitStatus = new(int(step.wait_status))
	}
	described.Spank = spank
	return described
}

// items gives the texts in a list, each of which ends in a NUL.
func items(list *C.struct_stepwatt_list) []string {
	if list.size == 0 {
		return nil
	}
	return strings.Split(C.GoStringN(&list.items[0], C.int(list.size-1)), "\x00")
}

// variables reads texts of the form NAME=value, and skips any others.
func variables(assignments []string) map[string]string {
	values := map[string]string{}
	for _, assignment := range assignments {
		name, value, ok := strings.Cut(assignment, "=")
		if ok {
			values[name] = value
		}
	}
	return values
}

// probe lists the GPU device files that the step's device cgroup allows. It uses access(2) and opens nothing, so no
// driver is woken. It runs only once, because slurmstepd leaves the cgroup as the step ends.
var probe = sync.OnceValue(func() *wire.Probe {
	const readable = 4
	probe := &wire.Probe{}
	for _, pattern := range wire.ProbePatterns {
		files, _ := filepath.Glob(pattern) // fails only on a bad pattern
		for _, file := range files {
			if err := syscall.Access(file, readable); err == nil {
				probe.Allowed = append(probe.Allowed, file)
			}
		}
	}
	return probe
})
