// Package overhead keeps the sidecar's own process small and quiet. None of it is needed for a right figure, so a step
// that the system refuses is simply left out.
package overhead

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"time"
)

const (
	// spareProcs serve the sockets while every worker is inside a driver.
	spareProcs = 2
	// mostProcs keeps the garbage collector and the scheduler off the rest of a large node.
	mostProcs = 6
	// monitorSlack is how late the kernel may wake Go's monitor thread.
	monitorSlack = 2 * time.Millisecond
)

// TuneRuntime sets Go's runtime up for a process that mostly sleeps, and that has so many threads that call drivers.
func TuneRuntime(workers int) {
	// A thread keeps its Go processor during a driver's call. With none to spare, the runtime keeps taking them back.
	runtime.GOMAXPROCS(min(workers+spareProcs, mostProcs))
	slowMonitor()
}

// slowMonitor has Go's monitor thread poll less often. It otherwise wakes every 70 µs or so while any thread works,
// which costs more than the work. It is the first thread that the runtime starts. This needs CAP_SYS_NICE.
func slowMonitor() {
	threads := threadIDs()
	if len(threads) > 1 {
		path := fmt.Sprintf("/proc/%d/timerslack_ns", threads[1])
		_ = os.WriteFile(path, []byte(strconv.FormatInt(monitorSlack.Nanoseconds(), 10)), 0)
	}
}

// threadIDs lists this process's threads, oldest first.
func threadIDs() (ids []int) {
	dir, err := os.Open("/proc/self/task")
	if err != nil {
		return nil
	}
	defer func() { _ = dir.Close() }()
	names, _ := dir.Readdirnames(0) // in the kernel's order, unlike os.ReadDir
	for _, name := range names {
		id, _ := strconv.Atoi(name)
		ids = append(ids, id)
	}
	return ids
}
