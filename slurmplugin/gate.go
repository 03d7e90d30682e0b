package main

// #include "forwarder.h"
import "C"

import (
	"bytes"
	"math"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"github.com/stepwatt/stepwatt/sidecar/wire"
	"github.com/stepwatt/stepwatt/slurmplugin/internal/link"
)

// page is the gate as the tasks see it.
type page struct{ shared *C.struct_stepwatt_gate }

// Hold gives the tasks a deadline a little after ours, so that they need theirs only if we have died.
func (p page) Hold(notice string, until time.Duration) {
	setText(p.shared.notice.text[:], notice)
	atomic.StoreInt64((*int64)(&p.shared.deadline), int64(until+time.Second))
	p.move(C.STEPWATT_GATE_CLOSED, C.STEPWATT_GATE_WAITING)
}

func (p page) isOpen() bool {
	return atomic.LoadUint32((*uint32)(&p.shared.state)) == C.STEPWATT_GATE_OPEN
}

func (p page) Open(verdict wire.Gate) {
	if p.isOpen() {
		return // the front gave up on us, and some tasks may be running
	}
	setText(p.shared.verdict.text[:], verdict.Message)
	setText(p.shared.environment[:], verdict.Environment...)
	if p.shared.batch, p.shared.threads = C.int64_t(verdict.Batch), C.int64_t(verdict.Threads); verdict.Refused {
		p.shared.refused = 1
	}
	p.move(atomic.LoadUint32((*uint32)(&p.shared.state)), C.STEPWATT_GATE_OPEN)
}

func (p page) move(from, to uint32) {
	const futexWake = 1
	atomic.CompareAndSwapUint32((*uint32)(&p.shared.state), from, to)
	_, _, _ = syscall.Syscall(syscall.SYS_FUTEX, uintptr(unsafe.Pointer(&p.shared.state)), futexWake, math.MaxInt32)
}

// directory is where the tasks started, once one has.
func (p page) directory() string {
	if p.shared == nil || atomic.LoadUint32((*uint32)(&p.shared.directory_written)) == 0 {
		return ""
	}
	return C.GoString(&p.shared.directory[0])
}

// setText fills a zeroed C string with these lines.
func setText(field []C.char, lines ...string) {
	var text []byte
	for _, line := range lines {
		text = append(append(text, link.OneLine(line)...), '\n')
	}
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&field[0])), len(field)-1), bytes.TrimSuffix(text, []byte("\n")))
}
