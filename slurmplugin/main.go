// Slurmplugin is libstepwatt.so, which forwards Slurm's energy calls to the sidecar. The C front in
// cgo/ loads it, and makes one call at a time.
//
// It runs inside slurmd and every slurmstepd, so it sets GOMAXPROCS to 1, and stops Go's runtime from watching the
// cgroup's CPU limit.
//
//go:debug containermaxprocs=0
//go:debug updatemaxprocs=0
package main

// #cgo CFLAGS: -I${SRCDIR}/../cgo
// #include "forwarder.h"
import "C"

import (
	"errors"
	"runtime"

	"github.com/stepwatt/stepwatt/sidecar/wire"
	"github.com/stepwatt/stepwatt/slurmplugin/internal/link"
)

// Each is made by the first call that needs it. slurmd uses only node, and slurmstepd only step.
var (
	node *link.Node
	step *link.Step
)

func main() {}

//export stepwatt_forward_1
func stepwatt_forward_1(request *C.struct_stepwatt_request, answer *C.struct_stepwatt_answer) {
	var result link.Result
	switch request.op {
	case C.STEPWATT_HELLO:
		runtime.GOMAXPROCS(1)
	case C.STEPWATT_NODE:
		if node == nil {
			node = link.NewNode(wire.Socket)
		}
		result = node.Read()
	default:
		result = forwardStep(request)
	}
	fill(answer, result)
}

func forwardStep(request *C.struct_stepwatt_request) link.Result {
	if step == nil {
		step = link.NewStep(wire.Socket)
	}
	// The front drops calls while an earlier one is late, so any call may be the first to carry a detail of the step.
	isRead := request.op == C.STEPWATT_LAUNCH || request.op == C.STEPWATT_READ
	described := describe(&request.step, isRead)
	step.Describe(described)

	switch request.op {
	case C.STEPWATT_CONNECT:
		// Slurm is waiting for its cgroups, so this is the time for work that would otherwise delay the launch.
		link.PrepareJSON()
		return link.Result{}
	case C.STEPWATT_BEGIN:
		gate := page{request.step.gate}
		if gate.shared == nil || gate.isOpen() {
			return step.Begin(nil) // no task is waiting
		}
		return step.Begin(gate)
	case C.STEPWATT_LAUNCH:
		return step.Launch()
	case C.STEPWATT_READ:
		return step.Read(request.childless != 0)
	case C.STEPWATT_POWER:
		return step.Power()
	case C.STEPWATT_END:
		return step.End()
	default:
		return link.Result{}
	}
}

// fill copies a result into the front's memory. The front logs a warning just as it does an error.
func fill(answer *C.struct_stepwatt_answer, result link.Result) {
	gpuCount := min(len(result.GPUs), len(answer.gpus))
	*answer = C.struct_stepwatt_answer{
		microjoules:     C.int64_t(result.Microjoules),
		milliwatts:      powerOrUnknown(result.Milliwatts),
		mean_milliwatts: C.int64_t(result.MeanMilliwatts),
		gpu_count:       C.int32_t(gpuCount),
	}
	for i, gpu := range result.GPUs[:gpuCount] {
		answer.gpus[i].index = C.int32_t(gpu.Index)
		answer.gpus[i].milliwatts = powerOrUnknown(gpu.Milliwatts)
	}
	setText(answer.summary[:], result.Summary...)
	if result.Err == nil && result.Warning != "" {
		result.Err = errors.New(result.Warning)
	}
	if result.Err != nil {
		setText(answer.problem[:], result.Err.Error())
	}
}

func powerOrUnknown(milliwatts *int64) C.int64_t {
	if milliwatts == nil {
		return C.STEPWATT_UNKNOWN
	}
	return C.int64_t(*milliwatts)
}
