package cputime

import (
	"fmt"
	"strings"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/kernelfile"
)

// Node is how busy the whole node has been.
type Node struct {
	// Busy is the time of all its CPUs since boot, less idle, I/O wait and stolen time. It overflows after a year on
	// 300 busy threads, so only differences mean anything. Those are never negative.
	Busy time.Duration
	CPUs int // the hardware threads that are online
}

// Node reads the node's busy time. The kernel counts it in hundredths of a second.
func (r *Reader) Node() (Node, error) {
	if r.procErr != nil {
		return Node{}, r.procErr
	}
	text, err := kernelfile.Whole(r.procRoot + "/stat")
	if err != nil {
		return Node{}, err
	}
	var user, nice, system, idle, ioWait, irq, softIRQ int64 // a guest's time is in user and nice
	_, err = fmt.Sscanf(text, "cpu %d %d %d %d %d %d %d", &user, &nice, &system, &idle, &ioWait, &irq, &softIRQ)
	if err != nil {
		return Node{}, fmt.Errorf("%s/stat: %w", r.procRoot, err)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.busyTicks = max(r.busyTicks, user+nice+system+irq+softIRQ)
	return Node{Busy: time.Duration(r.busyTicks) * tick, CPUs: strings.Count(text, "\ncpu")}, nil
}
