package snapshot

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/stepwatt/stepwatt/sidecar/wire"
)

// Step is what was run. Apart from User, ArrayTask, Leader and Exit, all of it is the user's to choose, so nothing is
// billed or decided by it.
type Step struct {
	Name        string            `json:"name,omitempty"`
	StepName    string            `json:"step_name,omitempty"` // of an srun, as in sacct's JobName
	User        string            `json:"user,omitempty"`
	ArrayTask   string            `json:"array_task,omitempty"` // "12_3"
	Nodes       string            `json:"nodes,omitempty"`      // a host list
	NodeCount   int               `json:"node_count,omitempty"`
	Leader      uint32            `json:"het_job,omitempty"` // the first component, if its job is heterogeneous
	Command     []string          `json:"command,omitempty"`
	Directory   string            `json:"directory,omitempty"`
	Container   string            `json:"container,omitempty"`
	Claim       string            `json:"claim,omitempty"` // the text of --stepwatt
	CPUs        int               `json:"cpus,omitempty"`
	Environment map[string]string `json:"environment,omitempty"`
	Exit        *Exit             `json:"exit,omitempty"` // the worst of its tasks' on the node
}

// Exit is how a process ended.
type Exit struct {
	Code   int `json:"code"`
	Signal int `json:"signal"`
}

// ExitOf decodes a wait status.
func ExitOf(waitStatus int) *Exit {
	status := syscall.WaitStatus(waitStatus)
	if status.Signaled() {
		return &Exit{Signal: int(status.Signal())}
	}
	return &Exit{Code: status.ExitStatus()}
}

// StepOf describes a step from what its slurmstepd has sent. A script's nodes are its job's.
func StepOf(spank *wire.Spank, script bool, allowed []string) Step {
	env := spank.Variables
	s := Describe(spank.Command, env, allowed)
	s.Name = env["SLURM_JOB_NAME"]
	s.User = spank.Prolog["SLURM_JOB_USER"]
	s.Claim = spank.WholeOption()
	s.CPUs = int(spank.StepCPUs)
	s.Nodes = env["SLURM_STEP_NODELIST"]
	s.NodeCount = int(cmp.Or(spank.NodesInJob, spank.Nodes))
	if script {
		s.Nodes, s.NodeCount = JobNodes(spank)
	}
	// The variables of a heterogeneous step name the nodes of all its components.
	leader, _ := strconv.ParseUint(spank.Prolog["SLURM_HET_JOB_ID"], 10, 32)
	if leader > 0 {
		s.Leader = uint32(leader)
		s.Nodes = ""
	}
	s.ArrayTask = spank.ArrayTask
	return s
}

// JobNodes returns the host list and the number of nodes of the step's job. A heterogeneous job gives no list.
func JobNodes(spank *wire.Spank) (list string, count int) {
	count, _ = strconv.Atoi(cmp.Or(spank.Prolog["SLURM_JOB_NUM_NODES"], spank.Variables["SLURM_JOB_NUM_NODES"]))
	if spank.Prolog["SLURM_HET_JOB_ID"] != "" {
		return "", count
	}
	return spank.Variables["SLURM_JOB_NODELIST"], count
}

// Describe keeps a command and the variables that match an allowed pattern, less any secrets.
func Describe(command []string, env map[string]string, allowed []string) Step {
	s := Step{Command: redact(command), Environment: map[string]string{}}
	s.Container = withoutLogin(container(s.Command, env))
	for name, value := range env {
		matches := func(pattern string) bool {
			matched, _ := path.Match(pattern, name)
			return matched
		}
		if slices.ContainsFunc(allowed, matches) && !isSecret(name) {
			s.Environment[name] = withoutSecrets(value)
		}
	}
	return s
}

// container names the image that a step runs in, going by its variables or else its command. It may be empty.
func container(command []string, env map[string]string) string {
	image := cmp.Or(
		env["SLURM_CONTAINER"],
		env["_SLURM_SPANK_OPTION_pyxis_container_image"],
		env["PYXIS_CONTAINER_IMAGE"],
		env["APPTAINER_CONTAINER"],
	)
	if image != "" || len(command) == 0 {
		return image
	}
	program := path.Base(command[0])
	if program != "apptainer" && program != "singularity" {
		return ""
	}
	for _, arg := range command {
		if strings.HasSuffix(arg, ".sif") || strings.Contains(arg, "://") {
			return arg
		}
	}
	return ""
}
