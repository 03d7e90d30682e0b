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

// describe copies the step out of C's memory. Device rules are in force only from the first read on.
func describe(step *C.struct_stepwatt_step, confined bool) wire.Step {
	described := wire.Step{
		Began: time.Duration(step.began), Title: C.GoString(&step.title[0]),
		NodeName: C.GoString(&step.node_name[0]), ConfPath: C.GoString(&step.conf_path[0]),
	}
	if confined {
		described.Probe = probe()
	}
	if step.has_spank == 0 {
		return described
	}
	described.Spank = &wire.Spank{
		JobID: uint32(step.job_id), StepID: uint32(step.step_id), UID: uint32(step.uid),
		GPUs: C.GoString(&step.gpus[0]), Shards: C.GoString(&step.shards[0]), MPSPercent: C.GoString(&step.mps_percent[0]),
		Option: C.GoString(&step.option[0]), Nodes: uint32(step.nodes),
		StepCPUs: uint32(step.step_cpus), JobCores: C.GoString(&step.job_cores[0]), JobMegabytes: uint64(step.job_megabytes),
	}
	if step.has_prolog != 0 {
		described.Spank.Prolog = map[string]string{}
		for line := range strings.Lines(C.GoString(&step.prolog[0])) {
			name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
			described.Spank.Prolog[name] = value
		}
	}
	return described
}

// probe asks the device cgroup without opening anything, so no driver is woken. It runs once:
// slurmstepd leaves the cgroup as the step ends.
var probe = sync.OnceValue(func() *wire.Probe {
	const readable = 4
	probe := &wire.Probe{}
	for _, pattern := range wire.ProbePatterns {
		files, _ := filepath.Glob(pattern) // fails only on a bad pattern
		for _, file := range files {
			if syscall.Access(file, readable) == nil {
				probe.Allowed = append(probe.Allowed, file)
			}
		}
	}
	return probe
})
