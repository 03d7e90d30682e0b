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

// page is the memory that slurmstepd shares with the tasks that wait at the gate. It implements link.Tasks.
type page struct{ shared *C.struct_stepwatt_gate }

// Hold makes the tasks wait, and show the notice. Their own deadline is a second after ours, so that they need it only
// if we have died.
func (p page) Hold(notice string, until time.Duration) {
	setText(p.shared.notice.text[:], notice)
	atomic.StoreInt64((*int64)(&p.shared.deadline), int64(until+time.Second))
	p.move(C.STEPWATT_GATE_CLOSED, C.STEPWATT_GATE_WAITING)
}

func (p page) state() uint32 { return atomic.LoadUint32((*uint32)(&p.shared.state)) }

func (p page) isOpen() bool { return p.state() == C.STEPWATT_GATE_OPEN }

// Open writes the verdict, and then lets the tasks go on.
func (p page) Open(verdict wire.Gate) {
	if p.isOpen() {
		return // the front stopped waiting for us and opened it, so some tasks may be running
	}
	setText(p.shared.verdict.text[:], messageLines(verdict)...)
	setText(p.shared.environment[:], verdict.Environment...)
	p.shared.batch = C.int64_t(verdict.Batch)
	p.shared.threads = C.int64_t(verdict.Threads)
	if verdict.Refused {
		p.shared.refused = 1
	}
	p.move(p.state(), C.STEPWATT_GATE_OPEN)
}

// messageLines gives all that the user is told. The front puts our name before the first line.
func messageLines(verdict wire.Gate) (lines []string) {
	for _, line := range append([]string{verdict.Message}, verdict.Warnings...) {
		switch {
		case line == "":
		case lines == nil:
			lines = append(lines, line)
		default:
			lines = append(lines, "stepwatt: "+line)
		}
	}
	return lines
}

// move changes the gate's state if it is still from, and wakes every task that waits on it.
func (p page) move(from, to uint32) {
	const futexWake = 1
	atomic.CompareAndSwapUint32((*uint32)(&p.shared.state), from, to)
	_, _, _ = syscall.Syscall(syscall.SYS_FUTEX, uintptr(unsafe.Pointer(&p.shared.state)), futexWake, math.MaxInt32)
}

// directory gives the tasks' working directory, or "" if no task has started yet.
func (p page) directory() string {
	if p.shared == nil || atomic.LoadUint32((*uint32)(&p.shared.directory_written)) == 0 {
		return ""
	}
	return C.GoString(&p.shared.directory[0])
}

// setText fills a zeroed C string with these lines. It cuts them short if they do not fit, and keeps the last NUL.
func setText(field []C.char, lines ...string) {
	var text []byte
	for _, line := range lines {
		text = append(text, link.OneLine(line)...)
		text = append(text, '\n')
	}
	text = bytes.TrimSuffix(text, []byte("\n"))
	room := unsafe.Slice((*byte)(unsafe.Pointer(&field[0])), len(field)-1)
	copy(room, text)
}
