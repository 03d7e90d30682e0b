package overhead

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/prometheus/procfs"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

// AsSlurmd is the choice of CPUs that follows slurmd, which Slurm keeps on the cores that it reserves for the system.
const AsSlurmd = "slurmd"

// followEvery is how soon the sidecar follows a slurmd that has started or moved.
const followEvery = 10 * time.Second

// ParseCPUs reads a list of the kernel's CPU numbers, such as "0-1,64".
func ParseCPUs(list string) (set unix.CPUSet, ok bool) {
	numbers := slurm.ListCores(list)
	for _, number := range numbers {
		set.Set(number)
		if !set.IsSet(number) {
			return set, false
		}
	}
	return set, len(numbers) > 0
}

// Pin keeps the sidecar on a list of CPUs, or with AsSlurmd, follows slurmd until the context ends. The processes that
// it starts stay there too.
func Pin(ctx context.Context, choice string, log *zap.Logger) {
	move := func(set unix.CPUSet) {
		if err := moveThreads(set); err != nil {
			log.Warn("cannot keep the sidecar on sidecar.cpus", zap.String("cpus", choice), zap.Error(err))
			return
		}
		log.Info("keeping to sidecar.cpus", zap.String("cpus", choice), zap.Int("count", set.Count()))
	}
	set, isList := ParseCPUs(choice)
	if isList {
		move(set)
		return
	}
	var slurmd slurm.SlurmdProcess
	for ticks := time.Tick(followEvery); ; {
		var wanted unix.CPUSet
		pid := slurmd.PID("/proc")
		if pid != 0 && unix.SchedGetaffinity(pid, &wanted) == nil && wanted != set {
			set = wanted
			move(set)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

// moveThreads goes on until it has moved every thread, since one that it has not reached may start another.
func moveThreads(set unix.CPUSet) error {
	var moved []int
	for {
		before := len(moved)
		for _, id := range familyThreadIDs() {
			if slices.Contains(moved, id) {
				continue
			}
			err := unix.SchedSetaffinity(id, &set)
			if errors.Is(err, unix.EINVAL) {
				return fmt.Errorf("none of those CPUs is online and in the service's cpuset: %w", err)
			}
			if err != nil && !errors.Is(err, unix.ESRCH) {
				return err
			}
			moved = append(moved, id)
		}
		if len(moved) == before {
			return nil
		}
	}
}

// familyThreadIDs lists the threads of this process and of its children, such as the archive's writer.
func familyThreadIDs() []int {
	ids := threadIDs(os.Getpid())
	processes, _ := procfs.AllProcs()
	for _, process := range processes {
		stat, err := process.Stat()
		if err == nil && stat.PPID == os.Getpid() {
			ids = append(ids, threadIDs(process.PID)...)
		}
	}
	return ids
}
