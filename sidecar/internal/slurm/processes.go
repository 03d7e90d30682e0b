package slurm

import (
	"errors"
	"io/fs"
	"regexp"
	"strings"
	"sync"
	"syscall"

	"github.com/prometheus/procfs"
)

// Stepd identifies a slurmstepd process within one boot.
type Stepd struct {
	PID     int    `json:"pid"`
	Started uint64 `json:"started"` // in clock ticks since boot
}

// Processes reads about the node's processes in /proc.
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

// Title is the process's title, such as "slurmstepd: [12.0]", or "" if it has ended.
func (p Processes) Title(pid int) string {
	process, err := p.fs.Proc(pid)
	if err != nil {
		return ""
	}
	words, _ := process.CmdLine()
	return strings.Join(words, " ")
}

// Gone reports whether the process has ended. A zombie has, and so has one whose id now belongs to another process.
func (p Processes) Gone(stepd Stepd) bool {
	stat, err := p.stat(stepd.PID)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH)
	}
	return stat.Starttime != stepd.Started || stat.State == "Z"
}

// Owners gives a function that finds which of these slurmstepds a process runs under. It goes by the process's cgroup,
// or by its ancestors where Slurm makes no cgroups.
func (p Processes) Owners(stepds []Stepd) func(pid int) (Stepd, bool) {
	byPID := map[int]Stepd{}
	for _, stepd := range stepds {
		byPID[stepd.PID] = stepd
	}
	// This reads a file for each slurmstepd, so it waits until a process needs it.
	byCgroup := sync.OnceValue(func() map[string]Stepd {
		found := map[string]Stepd{}
		for _, stepd := range stepds {
			cgroup := p.stepCgroup(stepd.PID)
			found[cgroup] = stepd
		}
		return found
	})
	return func(pid int) (Stepd, bool) {
		cgroup := p.stepCgroup(pid)
		if cgroup != "" {
			stepd, found := byCgroup()[cgroup]
			if found {
				return stepd, true
			}
		}
		return p.nearestAncestor(pid, byPID)
	}
}

// nearestAncestor finds the first of a process's ancestors that is one of these slurmstepds.
func (p Processes) nearestAncestor(pid int, byPID map[int]Stepd) (Stepd, bool) {
	for {
		stat, err := p.stat(pid)
		if err != nil {
			return Stepd{}, false
		}
		stepd, found := byPID[stat.PPID]
		if found {
			return stepd, true
		}
		pid = stat.PPID
	}
}

// Resident adds up the resident bytes of each step's processes, without slurmstepd itself. It reads all of /proc.
func (p Processes) Resident(stepds []Stepd) map[Stepd]int64 {
	resident := map[Stepd]int64{}
	ownerOf := p.Owners(stepds)
	all, _ := p.fs.AllProcs()
	for _, process := range all {
		stat, err := process.Stat()
		if err != nil || stat.RSS <= 0 {
			continue
		}
		stepd, found := ownerOf(process.PID)
		if found && stepd.PID != process.PID {
			resident[stepd] += int64(stat.ResidentMemory())
		}
	}
	return resident
}

// Identity gives a process's user and command name. The user is nil if the process has ended.
func (p Processes) Identity(pid int) (uid *uint32, name string) {
	process, err := p.fs.Proc(pid)
	if err != nil {
		return nil, ""
	}
	status, err := process.NewStatus()
	if err != nil {
		return nil, ""
	}
	return new(uint32(status.UIDs[0])), status.Name
}

// Lineage describes a process and its ancestors.
type Lineage struct {
	Command   string
	Arguments []string
	InnerPID  int   // in its own PID namespace
	Ancestors []int // its parent first, and without pid 1
}

// Lineage describes a process. If it has ended, what could not be read is left empty.
func (p Processes) Lineage(pid int) Lineage {
	lineage := Lineage{InnerPID: pid}
	process, err := p.fs.Proc(pid)
	if err == nil {
		lineage.Arguments, _ = process.CmdLine()
		status, err := process.NewStatus()
		if err == nil && len(status.NSpids) > 0 {
			lineage.Command = status.Name
			lineage.InnerPID = int(status.NSpids[len(status.NSpids)-1])
		}
	}
	lineage.Ancestors = p.ancestors(pid)
	return lineage
}

// ancestors lists a process's nearest ancestors, its parent first and without pid 1. The list is never nil.
func (p Processes) ancestors(pid int) []int {
	const maxAncestors = 32
	ancestors := []int{}
	for len(ancestors) < maxAncestors {
		stat, err := p.stat(pid)
		if err != nil || stat.PPID <= 1 {
			break
		}
		pid = stat.PPID
		ancestors = append(ancestors, pid)
	}
	return ancestors
}

// stepCgroupPattern matches a cgroup's path up to the step's directory, such as ".../job_12/step_0".
var stepCgroupPattern = regexp.MustCompile(`^.*?/step_[^/]+`)

// stepCgroup is the path of the step's cgroup that holds the process, or "".
func (p Processes) stepCgroup(pid int) string {
	process, err := p.fs.Proc(pid)
	if err != nil {
		return ""
	}
	cgroups, _ := process.Cgroups() // an ended process is in none
	for _, cgroup := range cgroups {
		path := stepCgroupPattern.FindString(cgroup.Path)
		if path != "" {
			return path
		}
	}
	return ""
}
