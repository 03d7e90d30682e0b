package report

import "github.com/stepwatt/stepwatt/sidecar/internal/slurm"

// The reasons for listing a row apart. All but Partial and Doubtful keep it out of every total.
const (
	Running    = "running"
	Impossible = "impossible"
	Early      = "before the cut-over"
	Differing  = "on nodes that differ in basis"
	Partial    = "partial"
	Doubtful   = "doubtful" // only a statement lists these
)

// listedApart is how many rows are kept for each reason.
const listedApart = 100

// Apart holds the rows that are listed apart for one reason.
type Apart struct {
	Reason string     `json:"reason"`
	Count  int        `json:"count"`
	First  []ApartRow `json:"first"`
	Joules uint64     `json:"joules,omitempty"` // of all the runs, for Differing alone
}

// ApartRow is a row that is listed apart.
type ApartRow struct {
	Job    string `json:"job"`
	User   string `json:"user"`
	Detail string `json:"detail"`
}

// apartByReason gathers the rows that are listed apart.
type apartByReason map[string]*Apart

// add counts a row, and keeps it if it is among the first.
func (all apartByReason) add(reason string, row slurm.Row, detail string, kept int) {
	if all[reason] == nil {
		all[reason] = &Apart{Reason: reason}
	}
	apart := all[reason]
	apart.Count++
	if reason == Differing {
		apart.Joules += row.Joules
	}
	if len(apart.First) < kept {
		apart.First = append(apart.First, ApartRow{row.Label, row.User, detail})
	}
}

func (all apartByReason) list() []Apart {
	list := []Apart{}
	for _, reason := range []string{Partial, Doubtful, Differing, Running, Impossible, Early, BeganBefore, WentOn} {
		if all[reason] != nil {
			list = append(list, *all[reason])
		}
	}
	return list
}
