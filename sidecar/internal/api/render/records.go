package render

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// Records lists the records of the runs and of their steps. Those of an older release gain their GPU joules.
func Records(runs []Run) []api.Usage {
	records := []api.Usage{}
	for _, r := range runs {
		for _, record := range r.Records {
			record.GPUJoules = record.GPUEnergy()
			records = append(records, record)
		}
		records = append(records, Records(r.Steps)...)
	}
	return records
}

// RecordHeader names the columns of RecordRow.
var RecordHeader = []string{
	"JobID", "Restarts", "Node", "Name", "Start", "End", "GPUs", "Joules", "MeanWatts", "Method", "GapSeconds",
	"Outcome", "Doubtful", "Doubts", "ZeroReason", "Interrupted", "Partial",
	"Basis", "SlurmJoules", "HostJoules", "CPUJoules", "DRAMJoules", "RestJoules", "HostSources", "HostMethod",
	"HostGapSeconds", "HostDoubtful", "HostDoubts", "AgeSeconds",
}

// RecordRow is a record for scripts. An unknown figure is empty.
func RecordRow(record api.Usage) []string {
	r := Run{Records: []api.Usage{record}}
	number := func(x *float64) string {
		if x == nil {
			return ""
		}
		return strconv.FormatFloat(*x, 'f', 3, 64)
	}
	stamp := func(t time.Time) string {
		if t.IsZero() {
			return ""
		}
		return t.Local().Format("2006-01-02T15:04:05")
	}
	var indexes []int
	var gap float64
	for _, sensor := range record.Sensors {
		indexes = append(indexes, sensor.Indexes...)
		gap = max(gap, sensor.GapSeconds)
	}
	measured := slices.DeleteFunc(r.parts(), func(part api.HostPartUsage) bool { return part.Joules == nil })
	var hostGap *float64
	if record.Host != nil {
		hostGap = new(r.hostGap())
	}
	var ageSeconds *float64
	if record.Published != nil {
		ageSeconds = &record.Published.AgeSeconds
	}
	return []string{
		record.ID(),
		strconv.Itoa(record.Restarts),
		record.Node,
		record.Name,
		stamp(record.Start),
		stamp(record.End),
		strings.Trim(Indexes(indexes), "-"),
		number(record.GPUEnergy()),
		number(r.meanWatts()),
		r.methods(),
		number(&gap),
		r.outcome(),
		strconv.FormatBool(r.doubtful()),
		doubtCauses(record),
		gpuZeroReason(record),
		strconv.FormatBool(record.Interrupted),
		strconv.FormatBool(record.Partial),
		string(basisOf(record)),
		number(record.Joules),
		number(record.HostJoules),
		number(r.partJoules(api.CPUPart)),
		number(r.partJoules(api.DRAMPart)),
		number(r.partJoules(api.RestPart)),
		strings.Join(distinct(measured, func(part api.HostPartUsage) string { return part.Source }), ","),
		strings.Join(distinct(measured, func(part api.HostPartUsage) string { return part.Method }), " and "),
		number(hostGap),
		strconv.FormatBool(r.hostDoubtful()),
		r.hostDoubtCauses(),
		number(ageSeconds),
	}
}
