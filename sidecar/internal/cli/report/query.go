package report

import (
	"slices"
	"strings"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
)

// Query says what to report.
type Query struct {
	By         string    // as ParseBy gives it
	Start, End time.Time // a run counts if it ended at the start or later, and before the end
	Now        time.Time // sacct is asked for no window that begins after it, if it is set
	Options    []string  // sacct's options that select jobs, other than --jobs and --clusters
	Jobs       []string  // jobs, arrays, components or steps, as in sacct's --jobs
	Clusters   []string  // as in sacct's --clusters
	States     []string  // as ParseStates gives them; with none, every state counts
	GPUOnly    bool
	Duplicates bool      // Jobs also names the older jobs that had those ids
	At         time.Time // if it is set, Jobs names the jobs that had those ids then, and not the latest
	OwnOnly    bool      // sacct keeps to the user's own jobs
	Cutover    time.Time // runs that began before it were not measured by stepwatt, and are left out
	Dates      Dates
	Tariff     tariff.Tariff

	Waste bool  // the report is about idle GPUs
	Sort  Order // the zero value leaves the order to the report
	Tree  *Tree // if it is set, an account includes its children

	// Archive gives the records of a job itself, for the step "", or of one of its steps. It may be nil.
	// Unless curves are asked for, it may give only the lowest point of each.
	Archive func(uid, job uint32, step string, curves bool) []api.Usage
	// Meters is what the period is reconciled with. It may be set only with Archive, and if the query has every job.
	Meters *Meters
}

func (q Query) keys() []string { return strings.Split(q.By, ",") }

// perJob reports whether each row is one job or one step.
func (q Query) perJob() bool { return q.By == "step" || slices.Contains(q.keys(), "job") }

// inTree reports whether the report has accounts within accounts.
func (q Query) inTree() bool { return q.Tree != nil && slices.Contains(q.keys(), "account") }

// zone is the one in which days and months begin.
func (q Query) zone() *time.Location { return q.End.Location() }
