// Package api defines what the status socket serves. Programs depend on these JSON names: fields can
// be added, but never renamed or removed. A null is a figure that is not known.
package api

import "github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu"

// Socket is where the sidecar serves HTTP to everyone on the node.
const Socket = "/run/stepwatt/status.sock"

// Version is this build's. The Makefile sets it.
var Version = "unreleased"

// Status is the answer to GET /v1/status.
type Status struct {
	Version       string    `json:"version"`
	UptimeSeconds float64   `json:"uptime_seconds"`
	Paused        bool      `json:"paused"`
	Libraries     []Library `json:"libraries"`
	GPUs          []GPU     `json:"gpus"`
	Basis         Basis     `json:"basis"`           // of jobs that start now
	Host          *Host     `json:"host"`            // null if the node has no source but its GPUs
	Power         *Power    `json:"power,omitempty"` // none unless the site has enabled limits
	Steps         []Usage   `json:"steps"`
	Jobs          []Usage   `json:"jobs"`
	OtherSteps    int       `json:"other_steps"` // running, but not the caller's to see
	Store         Store     `json:"store"`
	Archive       *Archive  `json:"archive,omitempty"`
	// SlurmConfProblem says why Slurm's configuration may not be as slurmd has it.
	SlurmConfProblem string `json:"slurm_conf_problem,omitempty"`
	// Faults are what makes the node unfit for GPU jobs.
	Faults []string `json:"faults"`
}

// Library is one vendor's support.
type Library struct {
	Vendor  string `json:"vendor"`
	GPUs    int    `json:"gpus"`
	Problem string `json:"problem,omitempty"` // none if the node has no such GPUs
	Lost    bool   `json:"lost,omitempty"`    // a GPU could not even be identified
}

// GPU is one sensor. MIG instances, dies and partitions share theirs.
type GPU struct {
	ID                string     `json:"id"`
	Vendor            string     `json:"vendor"`
	Name              string     `json:"name"`
	PCI               string     `json:"pci"`
	Files             []string   `json:"files"`
	Driver            string     `json:"driver,omitempty"`
	Parts             []gpu.Part `json:"parts"`
	Scope             string     `json:"scope"`
	Method            string     `json:"method"`
	Health            string     `json:"health"`
	Warning           string     `json:"warning,omitempty"`
	Watts             *float64   `json:"watts"`
	Joules            float64    `json:"joules"`
	JobJoules         float64    `json:"job_joules"`
	UnallocatedJoules float64    `json:"unallocated_joules"`
	CarriedJoules     float64    `json:"carried_joules"` // of Joules: resumed jobs' use before the state was lost
	Allocated         bool       `json:"allocated"`
	PowerLimitWatts   *float64   `json:"power_limit_watts"`
	BusyPercent       *float64   `json:"busy_percent"` // the mean of its parts'
	MemoryBytes       *int64     `json:"memory_bytes"`
	UsedMemoryBytes   *int64     `json:"used_memory_bytes"`
	Throttles         []string   `json:"throttles,omitempty"`
}

// Store is the state of the state file.
type Store struct {
	Path     string `json:"path"`
	Bytes    int64  `json:"bytes"`
	Stored   uint64 `json:"records_stored"`  // safely on disk, since the file was made
	Waiting  int    `json:"records_waiting"` // not in the file yet
	Dropped  int    `json:"records_dropped"` // given up while the disk could not be written, by the last sidecar too
	Problem  string `json:"problem,omitempty"`
	SetAside string `json:"set_aside,omitempty"` // where a file that could not be read was kept

	Spooled    int    `json:"records_spooled"`    // of those that wait: they outlast a restart, but not a reboot
	Unreadable int    `json:"records_unreadable"` // found damaged in the file, and skipped
	Restored   string `json:"restored,omitempty"` // what had become of a file that had to be put back
}

// Archive is how the copying of records to the shared directory is going.
type Archive struct {
	Dir     string `json:"dir"`
	Backlog uint64 `json:"records_waiting"`
	Problem string `json:"problem,omitempty"`
}

// Error is the body of any answer but 200.
type Error struct {
	Error string `json:"error"`
}
