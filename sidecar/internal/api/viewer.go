package api

import (
	"fmt"
	"regexp"
	"strconv"
)

// Viewer is who asks.
type Viewer struct {
	UID   uint32
	Admin bool // root, or in the configured group
}

// Root sees everything, and Nobody no job.
var (
	Root   = Viewer{Admin: true}
	Nobody = Viewer{UID: 1<<32 - 1}
)

// Sees reports whether the viewer may see the details of a job with this owner, who may be unknown.
func (v Viewer) Sees(owner *uint32) bool { return v.Admin || (owner != nil && *owner == v.UID) }

// JobName is a job as people name it: "15", or for an array's task, "12_3".
type JobName struct {
	ID        uint32 // for a task, its array's
	ArrayTask string // the whole name, for a task
}

var jobName = regexp.MustCompile(`^(\d{1,10})(?:_(\d{1,9}))?$`)

// ParseJobName reads a job's name.
func ParseJobName(text string) (JobName, error) {
	if match := jobName.FindStringSubmatch(text); match != nil {
		id, err := strconv.ParseUint(match[1], 10, 32)
		if task, noTask := strconv.Atoi(match[2]); err == nil && noTask == nil {
			return JobName{uint32(id), fmt.Sprint(id, "_", task)}, nil
		} else if err == nil {
			return JobName{ID: uint32(id)}, nil
		}
	}
	return JobName{}, fmt.Errorf("%.40q is no job id: give a number such as 15, or an array's task such as 12_3", text)
}

func (n JobName) String() string {
	if n.ArrayTask != "" {
		return n.ArrayTask
	}
	return fmt.Sprint(n.ID)
}
