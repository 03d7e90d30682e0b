package cputime

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/kernelfile"
)

// place is where a step's cgroups are. The zero value is that of a step that has none, or none yet.
type place struct {
	root    string // where the cgroups are mounted
	unified bool   // cgroup v2
	job     string // the job's directory, below root for v2 and below each controller's directory for v1
	step    string // the name of the step's directory in it, such as "step_batch"
	tracked bool   // v1's freezer lists the step's processes
}

var (
	// Under v2, slurmstepd has a directory to itself. The job's is named after its id, or from 26.05 its SLUID.
	unifiedPattern = regexp.MustCompile(`^(/.+)/(step_[^/]+)/slurm$`)
	// Under v1, Slurm's tree starts at the top of each controller's mount. slurmstepd's freezer ends at the job.
	legacyPattern = regexp.MustCompile(`(/[^/]+/uid_\d+/job_(\d+))(?:/step_[^/]+)?$`)
	// titlePattern finds the job and the step in a title such as "slurmstepd: [12.0+1]".
	titlePattern = regexp.MustCompile(`\[(\d+)\.([\w+]+)`)
)

// settled reports whether there is nothing more to find. slurmstepd joins its cgroups one by one as it starts.
func (p place) settled() bool { return p.unified || p.tracked }

// locate finds a step's cgroups. It goes only by slurmstepd, whose cgroups and title no user can change.
func (r *Reader) locate(stepd int) place {
	if r.procErr != nil {
		return place{}
	}
	handle, err := r.proc.Proc(stepd)
	if err != nil {
		return place{}
	}
	cgroups, _ := handle.Cgroups() // an ended process is in none
	var found place
	var jobID string
	for _, cgroup := range cgroups {
		unified := unifiedPattern.FindStringSubmatch(cgroup.Path)
		if unified != nil && cgroup.HierarchyID == 0 {
			return place{root: r.cgroupRoot, unified: true, job: unified[1], step: unified[2]}
		}
		legacy := legacyPattern.FindStringSubmatch(cgroup.Path)
		if legacy != nil && !found.tracked {
			found = place{root: r.cgroupRoot, job: legacy[1], tracked: slices.Contains(cgroup.Controllers, "freezer")}
			jobID = legacy[2]
		}
	}
	if found.job == "" {
		return place{}
	}
	words, _ := handle.CmdLine()
	title := titlePattern.FindStringSubmatch(strings.Join(words, " "))
	if title == nil || title[1] != jobID { // another job's cgroup is one in which this whole cluster runs
		return place{}
	}
	found.step = "step_" + title[2]
	return found
}

// jobDir is the job's directory for a controller.
func (p place) jobDir(controller string) string {
	if p.unified {
		return filepath.Join(p.root, p.job)
	}
	return filepath.Join(p.root, controller, p.job)
}

// tasksDir is the directory, for a controller, that holds the step's tasks and has its limits.
func (p place) tasksDir(controller string) string {
	if p.unified {
		return filepath.Join(p.jobDir(controller), p.step, "user")
	}
	return filepath.Join(p.jobDir(controller), p.step)
}

// counter reads the kernel's count of the tasks' time. Under v1, only jobacct_gather/cgroup makes one.
func (p place) counter() (time.Duration, error) {
	if p.job == "" {
		return 0, fs.ErrNotExist
	}
	if !p.unified {
		nanoseconds, err := readNumber(filepath.Join(p.tasksDir("cpuacct"), "cpuacct.usage"))
		return time.Duration(nanoseconds), err
	}
	path := filepath.Join(p.tasksDir("cpu"), "cpu.stat")
	text, err := kernelfile.Start(path)
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(text) {
		value, found := strings.CutPrefix(line, "usage_usec ")
		if found {
			microseconds, err := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
			return time.Duration(microseconds) * time.Microsecond, err
		}
	}
	return 0, fmt.Errorf("%s has no usage_usec", path)
}

// trackedPIDs lists the processes in the step's freezer. The step's user owns its directory, and can make more
// cgroups below it.
func (p place) trackedPIDs() []int {
	return pidsBelow(p.tasksDir("freezer"))
}

// pidsBelow passes over a directory that cannot be read. It has just been removed, which an occupied one cannot be.
func pidsBelow(dir string) []int {
	const linksOfLeaf = 2 // a cgroup has one more for each below it
	text, _ := kernelfile.Whole(dir + "/cgroup.procs")
	pids := numbers(strings.Fields(text))
	var info syscall.Stat_t
	if err := syscall.Stat(dir, &info); err != nil || info.Nlink == linksOfLeaf {
		return pids
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			pids = append(pids, pidsBelow(filepath.Join(dir, entry.Name()))...)
		}
	}
	return pids
}

func readNumber(path string) (int64, error) {
	text, err := kernelfile.Start(path)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(strings.TrimSpace(text), 10, 64)
}

// numbers gives those of the words that are numbers.
func numbers(words []string) []int {
	var found []int
	for _, word := range words {
		number, err := strconv.Atoi(word)
		if err == nil {
			found = append(found, number)
		}
	}
	return found
}
