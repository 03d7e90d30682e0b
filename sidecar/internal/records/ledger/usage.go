package ledger

import (
	"cmp"
	"math"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/snapshot"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/measure/meter"
)

// Brief is the record as the status API has it, without its details.
func (r Record) Brief() api.Usage {
	usage := api.Usage{
		Cluster: r.Cluster, Node: r.Node, Job: r.ID, Restarts: r.Restarts, SLUID: r.SLUID,
		UID: r.UID, Partition: r.Partition, Account: r.Account, Component: r.Component,
		Name: r.Snapshot.Step.Name, StepName: r.Snapshot.Step.StepName, User: r.Snapshot.Step.User,
		Start: r.Start, End: r.End, Sensors: []api.SensorUsage{},
		UnmeteredGPUs: r.Unmetered, Partial: r.Partial, Interrupted: r.Interrupted, Caps: r.Caps,
	}
	usage.ArrayTask = cmp.Or(r.Snapshot.Step.ArrayTask, r.ArrayTask)
	if r.Started != 0 {
		usage.JobStart = time.Unix(r.Started, 0)
	}
	if r.Step != nil {
		usage.Step = r.Step.String()
	}
	if r.Gate != nil {
		usage.Gate = new(r.Gate.Describe())
	}
	var total units.Energy
	measured := len(r.Sensors) == 0 && r.Unmetered == 0 // with no GPU, 0 J is the true figure
	anyTooBrief := false
	for _, use := range r.Sensors {
		s := api.SensorUsage{ID: use.Sensor, Indexes: []int{}, Method: use.method(), GapSeconds: use.Gap.Seconds()}
		briefness, tooBrief := r.tooBrief(use)
		anyTooBrief = anyTooBrief || tooBrief
		s.Doubtful, s.Doubts = r.doubts(use.Quality, briefness, tooBrief)
		for _, part := range use.Parts {
			s.Indexes = append(s.Indexes, part.Index)
			s.Scope = string(part.Scope)
		}
		if s.Method != string(meter.Unmeasured) {
			measured = true
			s.Joules = new(use.Energy.Joules())
			s.BookedJoules = new((use.Energy - use.Unbooked).Joules())
		}
		total += use.Energy
		usage.Sensors = append(usage.Sensors, s)
	}
	usage.ZeroReason = r.whyZero(total, anyTooBrief)
	if measured {
		usage.Joules = new(total.Joules())
	}
	r.addHost(&usage, total)
	return usage
}

// Usage is all of the record, as the status API has it.
func (r Record) Usage() api.Usage {
	usage := r.Brief()
	usage.Phases, usage.OutsidePhases = r.Phases, r.Outside
	if r.Snapshot.Version != "" {
		usage.Snapshot = &r.Snapshot
	}
	for i, use := range r.Sensors {
		usage.Sensors[i].SensorDetails = use.details(r)
	}
	return usage
}

// method names the least exact thing that went into a figure.
func (f Figure) method() string {
	switch {
	case f.Energy == 0 && f.Gap > 0:
		return string(meter.Unmeasured)
	case f.Estimated:
		return api.EstimatedShare
	case f.Integrated:
		return string(meter.IntegratedPower)
	default:
		return string(meter.Counter)
	}
}

func (u SensorUse) details(r Record) api.SensorDetails {
	track := u.Track
	d := api.SensorDetails{MeanCoreMHz: track.CoreMHz.Mean(), Evidence: u.evidence(r)}
	d.BusyCurve = api.LevelCurveOf(track.BusyLevels)
	d.MemoryCurve = api.LevelCurveOf(track.MemoryLevels)
	if u.GPU.Vendor != "" {
		d.GPU = &u.GPU
	}
	measuredTime := r.End.Sub(r.Start) - u.Gap
	mean := u.Energy.Over(measuredTime)
	if mean > 0 {
		d.MeanWatts = new(mean.Watts())
	}
	if track.Peak > 0 {
		d.PeakWatts = new(track.Peak.Watts())
		// The power readings can miss what the counter saw, but the peak cannot be below the mean.
		if mean.Watts() > 1.01*track.Peak.Watts() {
			d.PeakWatts = d.MeanWatts
		}
		d.Curve = curveOf(&track)
	}
	if track.Looks > 0 {
		d.Throttled = map[string]float64{}
		for cause, looks := range track.Throttled {
			d.Throttled[cause] = 100 * float64(looks) / float64(track.Looks)
		}
	}
	for _, held := range u.Parts {
		busy := track.Busy[held.Part]
		part := api.PartUsage{
			Index: held.Index, Part: held.Part, MeanBusyPercent: busy.Mean(), BusyReadings: busy.Count,
		}
		peak, seen := track.PeakMemory[held.Part]
		if seen {
			part.PeakMemoryBytes = &peak
		}
		d.Parts = append(d.Parts, part)
	}
	return d
}

// curveOf gives a track's power curve to a tenth of a watt, with nil for each period that has no reading.
func curveOf(track *snapshot.Track) *api.Curve {
	curve := &api.Curve{PeriodSeconds: track.Period.Seconds()}
	for _, power := range track.Curve {
		var watts *float64
		if power > 0 {
			watts = new(math.Round(power.Watts()*10) / 10)
		}
		curve.Watts = append(curve.Watts, watts)
	}
	return curve
}

func (u SensorUse) evidence(r Record) *api.Evidence {
	if u.Opened == nil {
		return nil
	}
	edge := func(position *meter.Position) *api.Edge {
		if position == nil || position.Count == nil {
			return nil
		}
		return &api.Edge{Count: *position.Count, BridgedJoules: position.Ahead.Joules()}
	}
	e := &api.Evidence{
		Opened: edge(u.Opened), Closed: edge(u.Closed), SensorJoules: u.SensorTotal.Joules(),
		Integrated: u.Integrated, SplitByActivity: u.ByActivity, Share: r.Share,
	}
	for _, held := range u.Parts {
		e.Size += held.Size
		e.SensorSize = held.Of
	}
	return e
}

// Describe is the decision as the status API has it.
func (g Gate) Describe() api.Decision {
	return api.Decision{
		Mode: g.Mode, Verdict: string(g.Verdict), Reason: g.Reason,
		WaitedSeconds: g.Waited.Seconds(), WaitedFor: g.WaitedFor,
		Batch: g.Batch, Threads: g.Threads, IO: g.IO, Memory: g.Memory, GPUMemory: g.GPUMemory,
	}
}
