package render

import (
	"cmp"
	"slices"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// Join sorts a job's records into its runs, oldest first. A record that is there twice counts once.
func Join(records []api.Usage) []Run {
	records = slices.Clone(records)
	slices.SortStableFunc(records, func(a, b api.Usage) int { return cmp.Or(a.Start.Compare(b.Start), strings.Compare(b.Step, a.Step)) })
	type runKey struct {
		job, uid uint32
		restarts int
	}
	type building struct {
		Run
		steps map[string]int
	}
	var all []*building
	latest := map[runKey]*building{}
	for _, record := range records {
		key := runKey{record.Job, *cmp.Or(record.UID, &api.Nobody.UID), record.Restarts}
		b := latest[key]
		var siblings []api.Usage
		if b != nil && record.Step == "" {
			siblings = b.Records
		} else if b != nil && b.steps[record.Step] > 0 {
			siblings = b.Steps[b.steps[record.Step]-1].Records
		}
		// The boot time, and so a running record's start, follows the wall clock as it is corrected.
		if i := slices.IndexFunc(siblings, func(u api.Usage) bool { return sameStretch(u, record) }); i >= 0 {
			if siblings[i].End.IsZero() {
				siblings[i] = record
			}
			continue
		}
		// A step that comes twice on a node is of a later job with the same id.
		if b == nil || (record.Step != "" && slices.ContainsFunc(siblings, func(u api.Usage) bool { return u.Node == record.Node })) {
			b = &building{steps: map[string]int{}}
			all, latest[key] = append(all, b), b
		}
		if record.Step == "" {
			b.Records = append(b.Records, record)
			continue
		}
		if b.steps[record.Step] == 0 {
			b.Steps = append(b.Steps, Run{})
			b.steps[record.Step] = len(b.Steps)
		}
		step := &b.Steps[b.steps[record.Step]-1]
		step.Records = append(step.Records, record)
	}

	var runs []Run
	for _, b := range all {
		runs = append(runs, b.Run)
		slices.SortStableFunc(b.Records, byNode)
		for _, step := range b.Steps {
			slices.SortStableFunc(step.Records, byNode)
		}
	}
	return runs
}

func byNode(a, b api.Usage) int { return strings.Compare(a.Node, b.Node) }

func sameStretch(earlier, later api.Usage) bool {
	return earlier.Node == later.Node && (earlier.End.IsZero() || earlier.Start.Equal(later.Start) || later.Start.Before(earlier.End))
}
