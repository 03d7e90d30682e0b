package api

import (
	"cmp"
	"fmt"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api/snapshot"
)

// EstimatedShare is the method of a figure that is a share of a sensor.
const EstimatedShare = "estimated share"

// Usage is what a step or a job has used on one node. GET /v1/jobs/{id} answers with a list of them, and
// each file in the archive is one. In GET /v1/status they have no snapshot and no details.
type Usage struct {
	Cluster       string             `json:"cluster,omitempty"` // none in a record from an older release
	Node          string             `json:"node"`
	Job           uint32             `json:"job"`
	Step          string             `json:"step,omitempty"` // none for the job itself
	Restarts      int                `json:"restarts"`
	JobStart      time.Time          `json:"job_start,omitzero"`      // when Slurm started this run, on all nodes
	SLUID         string             `json:"sluid,omitempty"`         // Slurm's unique id for this run
	ArrayTask     string             `json:"array_task,omitempty"`    // "12_3"
	Component     string             `json:"het_component,omitempty"` // "10+1"
	UID           *uint32            `json:"uid"`
	User          string             `json:"user,omitempty"`
	Name          string             `json:"name,omitempty"`
	StepName      string             `json:"step_name,omitempty"` // as in sacct's JobName
	Partition     string             `json:"partition,omitempty"`
	Account       string             `json:"account,omitempty"`
	Start         time.Time          `json:"start"`
	End           time.Time          `json:"end,omitzero"`          // none while it runs
	Watts         *float64           `json:"watts,omitempty"`       // while it runs
	Joules        *float64           `json:"joules"`                // what Slurm read, which Basis decides
	Basis         Basis              `json:"basis,omitempty"`       // none in a record from an older release
	GPUJoules     *float64           `json:"gpu_joules"`            // read it through GPUEnergy
	HostJoules    *float64           `json:"host_joules"`           // the sum of the host's parts that were measured
	Host          *HostUsage         `json:"host,omitempty"`        // none if the node has no source but its GPUs
	ZeroReason    string             `json:"zero_reason,omitempty"` // why Joules is null or rounds to 0
	Sensors       []SensorUsage      `json:"sensors"`
	UnmeteredGPUs int                `json:"unmetered_gpus"`
	Partial       bool               `json:"partial"`
	Interrupted   bool               `json:"interrupted"`
	Gate          *Decision          `json:"gate,omitempty"`
	Caps          []Cap              `json:"caps,omitempty"`
	Phases        []Phase            `json:"phases,omitempty"`
	OutsidePhases *Outside           `json:"outside_phases,omitempty"`
	Snapshot      *snapshot.Snapshot `json:"snapshot,omitempty"`
	// Published is set only in a record that was read from the archive before its end had been stored there.
	Published *Freshness `json:"published,omitempty"`
}

// ID is the job's or the step's, as in sacct's JobIDRaw.
func (u Usage) ID() string {
	if u.Step == "" {
		return fmt.Sprint(u.Job)
	}
	return fmt.Sprint(u.Job, ".", u.Step)
}

// JobLabel is the job as people name it: "15", "12_3" for an array's task, or "10+1" for a component.
func (u Usage) JobLabel() string {
	return cmp.Or(u.Ran().ArrayTask, u.ArrayTask, u.Component, fmt.Sprint(u.Job))
}

// Label is the job or the step as people name it, as in sacct's JobID.
func (u Usage) Label() string {
	if u.Step == "" {
		return u.JobLabel()
	}
	return u.JobLabel() + "." + u.Step
}

// ShownName is the job's or the step's name as in sacct's JobName. Name differs from it for a step that was not named
// with -J, where it is the job's.
func (u Usage) ShownName() string {
	switch u.Step {
	case "batch", "extern", "interactive":
		return u.Step
	default:
		return cmp.Or(u.StepName, u.Name)
	}
}

// Ran is what was run, as far as it is known.
func (u Usage) Ran() snapshot.Step {
	if u.Snapshot == nil {
		return snapshot.Step{}
	}
	return u.Snapshot.Step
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
	Doubts     []Doubt  `json:"doubts,omitempty"` // a doubtful record from an older release may have none
	// BookedJoules leaves out the estimate for a running job's last seconds, and so never falls.
	BookedJoules *float64 `json:"-"`
	SensorDetails
}

// Doubt is one reason not to trust a figure.
type Doubt struct {
	Cause       string `json:"cause"` // docs/reference/records.md lists them
	Explanation string `json:"explanation"`
	// Start and End enclose all the time to which it applies.
	Start        time.Time `json:"start"`
	End          time.Time `json:"end"`
	MarginJoules *float64  `json:"margin_joules"` // how far off the sensor's figure may be
}

// SensorDetails are each left out if unknown. Watts are the step's share of a shared sensor.
type SensorDetails struct {
	GPU         *snapshot.GPU `json:"gpu,omitempty"`
	MeanWatts   *float64      `json:"mean_watts,omitempty"` // over the time that was measured
	PeakWatts   *float64      `json:"peak_watts,omitempty"`
	MeanCoreMHz *float64      `json:"mean_core_mhz,omitempty"` // while it was busy
	// Throttled is the percentage of the readings in which each cause held the clocks down.
	Throttled map[string]float64 `json:"throttled_percent,omitzero"`
	Parts     []PartUsage        `json:"parts,omitempty"`
	Curve     *Curve             `json:"curve,omitempty"`
	Evidence  *Evidence          `json:"evidence,omitempty"`
	// These are of the parts that were held, together.
	BusyCurve   *LevelCurve `json:"busy_percent_curve,omitempty"`
	MemoryCurve *LevelCurve `json:"memory_mib_curve,omitempty"`
}

// PartUsage is about one GRES index. On shards, its busyness includes the other jobs' there.
type PartUsage struct {
	Index           int      `json:"index"`
	Part            int      `json:"part"` // its position in the GPU's parts
	MeanBusyPercent *float64 `json:"mean_busy_percent"`
	BusyReadings    int64    `json:"busy_readings"`
	PeakMemoryBytes *int64   `json:"peak_memory_bytes"`
}

// Curve is the mean power in each period from the start.
type Curve struct {
	PeriodSeconds float64    `json:"period_seconds"`
	Watts         []*float64 `json:"watts"`
}

// LevelCurve is the mean of a level in each period from the start.
type LevelCurve struct {
	PeriodSeconds float64    `json:"period_seconds"`
	Values        []*float64 `json:"values"`
}

// LevelCurveOf is nil if there was no reading.
func LevelCurveOf(levels snapshot.Levels) *LevelCurve {
	if len(levels.Means) == 0 {
		return nil
	}
	curve := &LevelCurve{PeriodSeconds: levels.Period.Seconds(), Values: make([]*float64, len(levels.Means))}
	for i, mean := range levels.Means {
		if mean != snapshot.UnknownLevel {
			curve.Values[i] = new(float64(mean))
		}
	}
	return curve
}

// Evidence is what a figure can be checked against.
type Evidence struct {
	// Opened and Closed are the counter at the start and at the end. Each is null if it was not in use then.
	Opened *Edge `json:"opened"`
	Closed *Edge `json:"closed"`
	// SensorJoules is all that the sensor used in the time that was charged, before any split.
	SensorJoules    float64 `json:"sensor_joules"`
	Integrated      bool    `json:"integrated"` // power stood in for the counter at some time
	SplitByActivity bool    `json:"split_by_activity"`
	Size            int     `json:"size"` // of the parts held
	SensorSize      int     `json:"sensor_size"`
	Share           int     `json:"share,omitempty"` // shards, or percent of MPS
}

// Edge is the energy counter at the start or the end.
type Edge struct {
	Count uint64 `json:"count"`
	// BridgedJoules were used between that reading and the edge, going by the power readings.
	BridgedJoules float64 `json:"bridged_joules"`
}
