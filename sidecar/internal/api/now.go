package api

import (
	"time"
)

// silenceMargin is by how many seconds a node may be late before it counts as silent.
const silenceMargin = 90

// Freshness says how old something is that a node has published.
type Freshness struct {
	AsOf time.Time `json:"as_of"` // by the node's clock
	// AgeSeconds goes by the file's time, so that a node's wrong clock does not count. A reader sets it, and Silent.
	AgeSeconds float64 `json:"age_seconds"`
	// PeriodSeconds is the longest that the node would wait before it published again.
	PeriodSeconds float64 `json:"period_seconds"`
	Silent        bool    `json:"silent"`
}

// SetAge notes the age, and whether the node is silent.
func (f *Freshness) SetAge(age time.Duration) {
	f.AgeSeconds = max(0, age).Round(time.Millisecond).Seconds()
	f.Silent = f.AgeSeconds > f.PeriodSeconds+silenceMargin
}

// Fleet is what the nodes that share an archive have last published.
type Fleet struct {
	Nodes []NodeNow `json:"nodes"` // by cluster, and then by name
	// TotalsOnly are the nodes with an older sidecar, which says nothing of the present.
	TotalsOnly []NodeName `json:"totals_only"`
}

// NodeNow is what everyone may know of a node's present.
type NodeNow struct {
	NodeName
	Freshness
	// ClockAheadSeconds is by how much the node's clock differs from the file system's. A reader sets it.
	ClockAheadSeconds float64  `json:"clock_ahead_seconds"`
	Version           string   `json:"version"`
	Paused            bool     `json:"paused,omitempty"`
	GPUs              []GPUNow `json:"gpus"`
	HostMeasured      bool     `json:"host_measured"`
	HostWatts         *float64 `json:"host_watts"` // of the parts that are measured
	NodeWatts         *float64 `json:"node_watts"` // by the node's meter
	BudgetWatts       *float64 `json:"budget_watts,omitempty"`
	OverWatts         float64  `json:"over_watts,omitempty"` // by how much the limits exceed the budget
	JobCount          int      `json:"job_count"`
	Faults            []string `json:"faults,omitempty"`
	// Jobs are those that the reader may see. They are kept apart from the node's own file.
	Jobs []JobNow `json:"jobs,omitempty"`
}

// GPUNow is one sensor's present.
type GPUNow struct {
	Label       string   `json:"label"` // the name of its device file, or else its id
	Name        string   `json:"name"`
	Health      string   `json:"health"`
	Watts       *float64 `json:"watts"`
	Allocated   bool     `json:"allocated"`
	BusyPercent *float64 `json:"busy_percent"`
	// IdleSince is the first of the looks in a row that found it allocated and idle.
	IdleSince  time.Time `json:"idle_since,omitzero"`
	LimitWatts *float64  `json:"limit_watts"`
	CeilingMHz int       `json:"ceiling_mhz,omitempty"`
	CappedBy   CapOrigin `json:"capped_by,omitempty"`
}

// Idle reports whether a job holds the GPU and is known to leave it unused.
func (g GPUNow) Idle() bool { return g.Allocated && g.BusyPercent != nil && *g.BusyPercent == 0 }

// JobNow is a running job's part on one node, in brief.
type JobNow struct {
	Job        uint32    `json:"job"`
	Label      string    `json:"label"` // as people name it
	UID        *uint32   `json:"uid"`
	User       string    `json:"user,omitempty"`
	Name       string    `json:"name,omitempty"`
	Account    string    `json:"account,omitempty"`
	Start      time.Time `json:"start"`
	GPUs       []string  `json:"gpus"` // their labels
	GPUWatts   *float64  `json:"gpu_watts"`
	GPUJoules  *float64  `json:"gpu_joules"`
	HostWatts  *float64  `json:"host_watts"`
	HostJoules *float64  `json:"host_joules"`
}
