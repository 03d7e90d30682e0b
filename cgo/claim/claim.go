// Package claim reads the job option, with the parser that srun, sbatch and salloc use.
package claim

// #cgo CFLAGS: -D_GNU_SOURCE
// #include <stdlib.h>
// #include "claim.h"
import "C"

import (
	"errors"
	"strings"
	"unsafe"
)

// Claim is what a step says that it will need. Zero means not given. Sizes are in bytes.
type Claim struct {
	Memory        int64  `json:"mem,omitempty"`
	ItemMemory    int64  `json:"item_mem,omitempty"`
	GPUMemory     int64  `json:"gpu_mem,omitempty"` // on each of its GPUs
	ItemGPUMemory int64  `json:"item_gpu_mem,omitempty"`
	MinBatch      int64  `json:"min_batch,omitempty"`
	MaxBatch      int64  `json:"max_batch,omitempty"`
	Threads       int64  `json:"threads,omitempty"`
	IO            int64  `json:"io,omitempty"`
	Watts         int64  `json:"watts,omitempty"`
	Class         string `json:"class,omitempty"`
	Label         string `json:"label,omitempty"`
}

// HostMemory reports whether the claim asks for any host memory.
func (c Claim) HostMemory() bool { return c.Memory+c.ItemMemory > 0 }

// cString copies a text for C, with "?" for any NUL, which would cut it short. The caller frees the result.
func cString(text string) *C.char { return C.CString(strings.ReplaceAll(text, "\x00", "?")) }

// Option is the whole job option.
type Option struct {
	Claim
	Summary *bool // nil for the site's default
	Trace   bool
	// PowerCap is for each of the step's GPUs. It and SlowdownPercent are zero if they are not given.
	PowerCap        Limit
	SlowdownPercent float64
}

// Limit is a power limit, in watts or as a percentage. At most one of the two is set.
type Limit struct{ Watts, Percent float64 }

func limitOf(limit C.struct_claim_limit) Limit {
	return Limit{Watts: float64(limit.watts), Percent: float64(limit.percent)}
}

// ParseLimit reads a power limit such as "300", "300W" or "70%". It is at least 1 W or 1%, and at most 1 MW or 100%.
func ParseLimit(text string) (limit Limit, ok bool) {
	var parsed C.struct_claim_limit
	input := cString(strings.TrimSpace(text))
	defer C.free(unsafe.Pointer(input))
	if !C.claim_parse_limit(input, &parsed) {
		return Limit{}, false
	}
	return limitOf(parsed), true
}

// Parse reads the claim in text such as "gpu-mem=10G,batch=4-64".
func Parse(text string) (Claim, error) {
	option, err := ParseOption(text)
	return option.Claim, err
}

// ParseOption reads the whole job option: the claim, and the keys that the governor does not need.
func ParseOption(text string) (Option, error) {
	var c C.struct_claim
	var problem [512]C.char
	input := cString(text)
	defer C.free(unsafe.Pointer(input))
	ok := C.claim_parse(input, &c, &problem[0], C.size_t(len(problem)))
	if !ok {
		return Option{}, errors.New(C.GoString(&problem[0]))
	}
	claim := Claim{
		Memory:        int64(c.mem),
		ItemMemory:    int64(c.item_mem),
		GPUMemory:     int64(c.gpu_mem),
		ItemGPUMemory: int64(c.item_gpu_mem),
		MinBatch:      int64(c.batch.low),
		MaxBatch:      int64(c.batch.high),
		Threads:       int64(c.threads),
		IO:            int64(c.io),
		Watts:         int64(c.watts),
		Class:         C.GoString(&c.class_name[0]),
		Label:         C.GoString(&c.label[0]),
	}
	option := Option{Claim: claim, Trace: c.trace == C.CLAIM_YES}
	option.PowerCap = limitOf(c.power_cap)
	option.SlowdownPercent = float64(c.slowdown_percent)
	if c.summary != C.CLAIM_UNSET {
		option.Summary = new(c.summary == C.CLAIM_YES)
	}
	return option, nil
}

// ParseSize reads a size as Slurm spells it: megabytes, or a number with K, M, G or T.
func ParseSize(text string) (bytes int64, ok bool) {
	var size C.int64_t
	input := cString(text)
	defer C.free(unsafe.Pointer(input))
	ok = bool(C.claim_parse_size(input, &size))
	return int64(size), ok
}
