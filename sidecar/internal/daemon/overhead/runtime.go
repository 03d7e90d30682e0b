// Package overhead keeps the sidecar's own process small and quiet. None of it is needed for a right figure, so a step
// that the system refuses is simply left out.
package overhead

import (
	"context"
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
	// usualSlack is the kernel's default, to which the other threads are put back every resetSlackEvery.
	usualSlack      = 50 * time.Microsecond
	resetSlackEvery = 30 * time.Second
)

// TuneRuntime sets Go's runtime up for a process that mostly sleeps, and that has so many threads that call drivers.
func TuneRuntime(ctx context.Context, workers int) {
	// A thread keeps its Go processor during a driver's call. With none to spare, the runtime keeps taking them back.
	runtime.GOMAXPROCS(min(workers+spareProcs, mostProcs))
	go slowMonitor(ctx)
}

// slowMonitor has Go's monitor thread poll less often. It otherwise wakes every 70 µs or so while any thread works,
// which costs more than the work. It is the first thread that the runtime starts. This needs CAP_SYS_NICE.
func slowMonitor(ctx context.Context) {
	threads := threadIDs(os.Getpid())
	if len(threads) < 2 {
		return
	}
	monitor := threads[1]
	if err := setSlack(monitor, monitorSlack); err != nil {
		return
	}
	// A thread that the monitor starts inherits its slack, which would lengthen a driver's sleeps.
	for ticks := time.Tick(resetSlackEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		for _, id := range threadIDs(os.Getpid()) {
			if id != monitor {
				_ = setSlack(id, usualSlack) // the thread may have ended
			}
		}
	}
}

func setSlack(thread int, slack time.Duration) error {
	path := fmt.Sprintf("/proc/%d/timerslack_ns", thread)
	return os.WriteFile(path, []byte(strconv.FormatInt(slack.Nanoseconds(), 10)), 0)
}

// threadIDs lists a process's threads, oldest first.
func threadIDs(pid int) (ids []int) {
	dir, err := os.Open(fmt.Sprintf("/proc/%d/task", pid))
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
