package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

// states are those that a run can have in sacct, by their short names.
var states = map[string]string{
	"BF": "BOOT_FAIL", "CA": "CANCELLED", "CD": "COMPLETED", "DL": "DEADLINE", "F": "FAILED", "NF": "NODE_FAIL",
	"OOM": "OUT_OF_MEMORY", "PR": "PREEMPTED", "R": "RUNNING", "RQ": "REQUEUED", "RS": resizing, "RV": "REVOKED",
	"S": "SUSPENDED", "TO": "TIMEOUT",
}

// States lists the names that ParseStates gives.
func States() []string { return slices.Sorted(maps.Values(states)) }

// ParseStates reads the long or the short names of states, in either case.
func ParseStates(names []string) (parsed []string, err error) {
	for _, name := range names {
		state := strings.ToUpper(strings.TrimSpace(name))
		if states[state] != "" {
			state = states[state]
		}
		if !slices.Contains(States(), state) {
			return nil, fmt.Errorf("--state must be one of %s, not %.40q", strings.Join(States(), ", "), name)
		}
		parsed = append(parsed, state)
	}
	return parsed, nil
}

// hasState is not left to sacct, whose --state also takes the jobs that had the state at some time in the period.
func (q Query) hasState(row slurm.Row) bool {
	return len(q.States) == 0 || slices.Contains(q.States, row.State)
}

// hadGPUs also knows the rows for which sacct has no GPUs, such as those on shards, by their energy or their records.
func hadGPUs(row slurm.Row, found finding) bool {
	return row.GPUs > 0 || found.heldGPUs || (found.basis == api.GPUBasis && row.Joules > 0)
}
