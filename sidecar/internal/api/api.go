// Package api defines what the status socket serves. Programs depend on these JSON names: fields can
// be added, but never renamed or removed. A null is a figure that is not known.
package api

import "time"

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
	Steps         []Usage   `json:"steps"`
	OtherSteps    int       `json:"other_steps"` // running, but not the caller's to see
	Store         Store     `json:"store"`
	// Faults are what makes the node unfit for GPU jobs.
	Faults []string `json:"faults"`
}

// Library is one vendor's support.
type Library struct {
	Vendor  string `json:"vendor"`
	GPUs    int    `json:"gpus"`
	Problem string `json:"problem,omitempty"`
}

// GPU is one sensor. MIG instances, dies and partitions share theirs.
type GPU struct {
	ID                string   `json:"id"`
	Vendor            string   `json:"vendor"`
	Name              string   `json:"name"`
	PCI               string   `json:"pci"`
	Files             []string `json:"files"`
	Scope             string   `json:"scope"`
	Method            string   `json:"method"`
	Health            string   `json:"health"`
	Warning           string   `json:"warning,omitempty"`
	Watts             *float64 `json:"watts"`
	Joules            float64  `json:"joules"`
	JobJoules         float64  `json:"job_joules"`
	UnallocatedJoules float64  `json:"unallocated_joules"`
}

// Usage is what a step or a job has used on this node. GET /v1/jobs/{id} answers with a list of them.
type Usage struct {
	Node          string        `json:"node"`
	Job           uint32        `json:"job"`
	Step          string        `json:"step,omitempty"` // none for the job itself
	Restarts      int           `json:"restarts"`
	UID           *uint32       `json:"uid"`
	Partition     string        `json:"partition,omitempty"`
	Account       string        `json:"account,omitempty"`
	Start         time.Time     `json:"start"`
	End           time.Time     `json:"end,omitzero"`
	Watts         *float64      `json:"watts,omitempty"` // while it runs
	Joules        *float64      `json:"joules"`
	Sensors       []SensorUsage `json:"sensors"`
	UnmeteredGPUs int           `json:"unmetered_gpus"`
	Partial       bool          `json:"partial"`
	Interrupted   bool          `json:"interrupted"`
	Gate          *Decision     `json:"gate,omitempty"`
}

// SensorUsage is one sensor's part in a Usage.
type SensorUsage struct {
	ID         string   `json:"id"`
	Indexes    []int    `json:"indexes"` // GRES indexes
	Scope      string   `json:"scope"`
	Method     string   `json:"method"`
	Joules     *float64 `json:"joules"`
	GapSeconds float64  `json:"gap_seconds"`
	Doubtful   bool     `json:"doubtful"`
}

// Store is the state of the state file.
type Store struct {
	Path     string `json:"path"`
	Bytes    int64  `json:"bytes"`
	Stored   uint64 `json:"records_stored"`  // safely on disk, since the file was made
	Waiting  int    `json:"records_waiting"` // in memory only
	Dropped  int    `json:"records_dropped"` // given up while the disk could not be written
	Problem  string `json:"problem,omitempty"`
	SetAside string `json:"set_aside,omitempty"` // where a file that could not be read was kept
}

// Error is the body of any answer but 200.
type Error struct {
	Error string `json:"error"`
}
