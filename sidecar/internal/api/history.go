package api

import (
	"cmp"
	"strings"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

// Booked is what a group of sensors has booked since its ledger began. Only the difference of two means anything.
type Booked struct {
	Sensors  int
	Measured time.Duration // summed over the sensors
	Total    units.Energy
	Jobs     units.Energy // of Total
}

// Mark is a node's accounts at one time.
type Mark struct {
	Time       time.Time
	GPUs, Host Booked
}

// History is what the nodes' meters measured in a period.
type History struct {
	Nodes []NodeHistory `json:"nodes"` // by cluster, and then by name
	// Without are the nodes that the archive knows, but whose history begins after the period or not at all.
	Without []NodeName `json:"without"`
}

// NodeName tells a node from those of other clusters that share its archive.
type NodeName struct {
	Cluster string `json:"cluster,omitempty"`
	Node    string `json:"node"`
}

// Compare orders nodes by cluster, and then by name, with n9 before n10.
func (n NodeName) Compare(other NodeName) int {
	const digits = "0123456789"
	return cmp.Or(
		cmp.Compare(n.Cluster, other.Cluster),
		cmp.Compare(strings.TrimRight(n.Node, digits), strings.TrimRight(other.Node, digits)),
		cmp.Compare(len(n.Node), len(other.Node)),
		cmp.Compare(n.Node, other.Node),
	)
}

// NodeHistory is one node's part in a History.
type NodeHistory struct {
	NodeName
	// Through is the period's end, or the node's last word if that came earlier and the node is not silent.
	Through time.Time `json:"through"`
	GPUs    *Balance  `json:"gpus"` // null if the node has none
	Host    *Balance  `json:"host"` // null if the node has no source for it
}

// Balance is where the measured energy went: Joules equals JobJoules plus UnallocatedJoules.
type Balance struct {
	// The three leave out the gaps, and are null if nothing at all was measured.
	Joules            *float64 `json:"joules"`
	JobJoules         *float64 `json:"job_joules"`
	UnallocatedJoules *float64 `json:"unallocated_joules"`
	// SpreadJoules is the part of Joules that was measured over a time across an edge, and was divided evenly.
	SpreadJoules float64 `json:"spread_joules"`
	GapSeconds   float64 `json:"gap_seconds"` // not measured, as a mean over the sensors
	Gaps         []Span  `json:"gaps"`        // these enclose that time
}

// Span is a stretch of time.
type Span struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}
