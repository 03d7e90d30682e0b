package slurm

import (
	"errors"
	"io/fs"
	"regexp"
	"syscall"

	"github.com/prometheus/procfs"
)

// Stepd identifies a slurmstepd process within one boot.
type Stepd struct {
	PID     int    `json:"pid"`
	Started uint64 `json:"started"` // in clock ticks since boot
}

// Processes looks into /proc.
type Processes struct{ fs procfs.FS }

// OpenProcesses reads the proc filesystem mounted at root.
func OpenProcesses(root string) (Processes, error) {
	proc, err := procfs.NewFS(root)
	return Processes{proc}, err
}

func (p Processes) stat(pid int) (procfs.ProcStat, error) {
	process, err := p.fs.Proc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return process.Stat()
}

// Stepd identifies the process that has this id now.
func (p Processes) Stepd(pid int) (Stepd, error) {
	stat, err := p.stat(pid)
	return Stepd{pid, stat.Starttime}, err
}

// Gone reports whether the process has ended.
func (p Processes) Gone(stepd Stepd) bool {
	stat, err := p.stat(stepd.PID)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH)
	}
	return stat.Starttime != stepd.Started || stat.State == "Z"
}

// Owner finds which of these slurmstepds a process runs under: by its cgroup, or where Slurm makes
// none, by its ancestors.
func (p Processes) Owner(pid int, stepds []Stepd) (Stepd, bool) {
	if cgroup := p.stepCgroup(pid); cgroup != "" {
		for _, stepd := range stepds {
			if p.stepCgroup(stepd.PID) == cgroup {
				return stepd, true
			}
		}
	}
	for pid > 1 {
		stat, err := p.stat(pid)
		if err != nil {
			break
		}
		for _, stepd := range stepds {
			if stepd.PID == stat.PPID {
				return stepd, true
			}
		}
		pid = stat.PPID
	}
	return Stepd{}, false
}

var stepDirectory = regexp.MustCompile(`^.*?/step_[^/]+`)

// stepCgroup is the path of the step's cgroup that holds the process, or "".
func (p Processes) stepCgroup(pid int) string {
	process, err := p.fs.Proc(pid)
	if err != nil {
		return ""
	}
	cgroups, _ := process.Cgroups() // an ended process is in none
	for _, cgroup := range cgroups {
		if path := stepDirectory.FindString(cgroup.Path); path != "" {
			return path
		}
	}
	return ""
}
