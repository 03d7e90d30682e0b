// Package wire defines the messages between the Slurm plugin and the sidecar.
//
// A message is one line of JSON. Each Request gets one Reply, and a step that is told to wait gets one more when its
// wait ends. Every request describes the whole step, so a sidecar that has just started can answer any of them.
// See docs/internals/plugin.md.
package wire

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
)

// Version is the protocol that this build speaks. A running slurmstepd keeps its old plugin, so the
// sidecar serves every version from 1 to this one. Adding a field needs no new version.
const Version = 1

// MaxMessageBytes caps a message in either direction.
const MaxMessageBytes = 256 << 10

// RunDir holds the sockets, and the files that the plugin keeps for itself.
const RunDir = "/run/stepwatt"

// Socket is where the sidecar listens for plugins.
const Socket = RunDir + "/plugin.sock"

// SlurmdStamp is written whenever slurmd loads the plugin, which is when it reads its configuration.
// It has Slurm's release, such as 23.02.6, a space, and the plugin's directory. The patch level is missing if the
// plugin is an old one or could not learn it.
const SlurmdStamp = RunDir + "/slurmd-started"

// TraceDir has a directory for each job that can be traced.
const TraceDir = RunDir + "/trace"

// VariablesFile has a pattern on each line: the variables of a step that its plugin is to send.
const VariablesFile = RunDir + "/variables"

// Op says what a request asks for.
type Op string

// The operations. Any of a step's operations registers it if the sidecar does not know it.
const (
	OpBegin  Op = "begin"  // register the step
	OpLaunch Op = "launch" // Slurm's first read: the tasks are about to run, and the count starts here
	OpRead   Op = "read"   // a later read, which may be the last
	OpPower  Op = "power"  // watts alone, for the profile
	OpEnd    Op = "end"    // the step is over
	OpNode   Op = "node"   // slurmd asks about the whole node
)

// Request is a call from a plugin.
type Request struct {
	Version int           `json:"version"`
	Op      Op            `json:"op"`
	At      time.Duration `json:"at"` // when Slurm made the call, by Now
	Step    *Step         `json:"step,omitempty"`
	// GateUntil is when the step's tasks will run if no verdict comes, by Now. It is 0 once they may.
	GateUntil time.Duration `json:"gate_until,omitempty"`
	// Checkpoint is the last one that the plugin received. Only the sidecar reads it.
	Checkpoint json.RawMessage `json:"checkpoint,omitempty"`
}

// Step is what slurmstepd knows about its step. The user controls five fields of Spank, so they cannot be trusted:
// Option, Limits, Command, Variables and Directory.
type Step struct {
	Began    time.Duration `json:"began"`     // by Now
	NodeName string        `json:"node_name"` // slurmd's name for this node
	ConfPath string        `json:"conf_path"` // the slurm.conf that slurmd uses
	Title    string        `json:"title"`     // the process title, "slurmstepd: [12.0]"
	Spank    *Spank        `json:"spank,omitempty"`
	Probe    *Probe        `json:"probe,omitempty"`
}

// Spank is what the SPANK hooks learn about a step. They run only if the plugin is in plugstack.conf.
type Spank struct {
	JobID  uint32 `json:"job_id"`
	StepID uint32 `json:"step_id"`
	UID    uint32 `json:"uid"`
	// GPUs has the step's GRES indexes, such as "0,2", or else GPUsUnasked, GPUsOther or GPUsUntold. The indexes are
	// from SLURM_JOB_GPUS or SLURM_STEP_GPUS, whichever Slurm itself sets or clears for this kind of step.
	GPUs       string `json:"gpus"`
	Shards     string `json:"shards,omitempty"`      // SLURM_SHARDS_ON_NODE
	MPSPercent string `json:"mps_percent,omitempty"` // CUDA_MPS_ACTIVE_THREAD_PERCENTAGE
	Option     string `json:"option,omitempty"`      // the text of --stepwatt; see SetOption
	Limits     string `json:"limits,omitempty"`      // its keys about limits
	Nodes      uint32 `json:"nodes,omitempty"`       // of a heterogeneous step, the sum over its components
	// NodesInJob is how many of Nodes are this job's, if the step spans the jobs of a heterogeneous job. Otherwise 0.
	NodesInJob uint32 `json:"nodes_in_job,omitempty"`
	// What Slurm has allocated on this node.
	StepCPUs      uint32            `json:"step_cpus,omitempty"`
	JobCores      string            `json:"job_cores,omitempty"` // "0-3,8"
	JobMegabytes  uint64            `json:"job_megabytes,omitempty"`
	StepCores     string            `json:"step_cores,omitempty"`
	StepMegabytes uint64            `json:"step_megabytes,omitempty"`
	ArrayTask     string            `json:"array_task,omitempty"` // "12_3", in a batch step
	Command       []string          `json:"command,omitempty"`
	Variables     map[string]string `json:"variables,omitempty"`   // those in VariablesFile, and a few of Slurm's
	Directory     string            `json:"directory,omitempty"`   // once a task has started
	WaitStatus    *int              `json:"wait_status,omitempty"` // the highest, once a task has ended
	// Prolog holds variables from the job's prolog. It is nil if the prolog hook did not run.
	Prolog map[string]string `json:"prolog"`
}

// ProbePatterns match the device files that a Probe tries.
var ProbePatterns = []string{"/dev/nvidia[0-9]*", "/dev/nvidia-caps/*", "/dev/dri/*"}

// Probe lists the GPU device files that slurmstepd's device cgroup lets it open.
type Probe struct {
	Allowed []string `json:"allowed"`
}

// Reply is the sidecar's answer, about the step or the node.
type Reply struct {
	Version        int             `json:"version"`
	Error          string          `json:"error,omitempty"`
	Warning        string          `json:"warning,omitempty"` // why the figure may be short
	Microjoules    int64           `json:"microjoules"`
	Milliwatts     *int64          `json:"milliwatts,omitempty"` // nil if unknown
	MeanMilliwatts int64           `json:"mean_milliwatts"`
	GPUs           []GPUPower      `json:"gpus,omitempty"`
	Checkpoint     json.RawMessage `json:"checkpoint,omitempty"`
	Gate           *Gate           `json:"gate,omitempty"`    // nil lets the tasks run as they are
	Summary        []string        `json:"summary,omitempty"` // for the job's output, if this read is the last
	// Unasked marks a reply that answers no request. It ends a wait, and has only a Gate. The plugin then
	// registers again, to get a checkpoint with the verdict in it.
	Unasked bool `json:"unasked,omitempty"`
}

// MaxWait is the longest that a step can be told to wait.
const MaxWait = 30 * time.Minute

// Gate tells a step's tasks what to do before they start: wait, run with a grant, or exit because they are refused.
type Gate struct {
	Wait        time.Duration `json:"wait,omitempty"` // at most this much longer; 0 for a verdict
	Refused     bool          `json:"refused,omitempty"`
	Message     string        `json:"message,omitempty"` // for the user's stderr
	Batch       int64         `json:"batch,omitempty"`
	Threads     int64         `json:"threads,omitempty"`
	Environment []string      `json:"environment,omitempty"` // NAME=value
	// TookLimits says that the sidecar has seen to Spank.Limits. Warnings say where they are not in force.
	TookLimits bool     `json:"took_limits,omitempty"`
	Warnings   []string `json:"warnings,omitempty"`
}

// GPUPower is what one of the step's GPUs draws.
type GPUPower struct {
	Index      int    `json:"index"`                // GRES index
	Milliwatts *int64 `json:"milliwatts,omitempty"` // nil if unknown
}

// Write sends one message.
func Write(w io.Writer, message any) error { return json.NewEncoder(w).Encode(message) }

// ErrMalformed means that the peer sent something other than a message.
var ErrMalformed = errors.New("malformed message")

// Reader receives messages, and never holds more than MaxMessageBytes.
type Reader struct{ lines *bufio.Scanner }

// NewReader reads messages from r.
func NewReader(r io.Reader) Reader {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, MaxMessageBytes)
	return Reader{lines}
}

// Read decodes the next message. It returns io.EOF once the peer has hung up.
func (r Reader) Read(message any) error {
	if r.lines.Scan() {
		if err := json.Unmarshal(r.lines.Bytes(), message); err != nil {
			return fmt.Errorf("%w: %w", ErrMalformed, err)
		}
		return nil
	}
	err := r.lines.Err()
	switch {
	case err == nil:
		return io.EOF
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("%w: longer than %d bytes", ErrMalformed, MaxMessageBytes)
	default:
		return err
	}
}
