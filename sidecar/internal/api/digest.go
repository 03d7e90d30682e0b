package api

import (
	"cmp"
	"slices"
	"time"
)

// Digest is what a report needs of one record. It is far smaller than the record, so that a million can be read.
type Digest struct {
	Cluster, Node string
	Start, End    time.Time
	Basis         Basis    // never empty
	GPUJoules     *float64 // 0 if it held no GPU
	HostJoules    *float64
	UnmeteredGPUs int

	GPUsIncomplete, HostIncomplete bool
	GPUsDoubtful, HostDoubtful     bool
	WholeHost                      bool // a meter of the whole node is behind HostJoules

	Sensors []SensorDigest
	// Watts is the power of all its GPUs, in periods from Start. It is empty if any of them has no curve.
	Watts         []float32
	PeriodSeconds float64
}

// SensorDigest is one sensor's part in a Digest.
type SensorDigest struct {
	Model, Scope, Method string
	Joules               *float64
	Parts                int  // the GPUs, as Slurm counts them, that were held on it
	Shared               bool // by shards or MPS, so that its busyness is other jobs' too
	// BusyPercent is the mean over the parts, and BusyReadings the fewest that one had. With 0 readings it is unknown.
	BusyPercent     float64
	BusyReadings    int64
	PeakMemoryBytes *int64  // of the fullest part
	LowestWatts     float64 // on its curve; 0 if unknown
}

// HeldGPUs reports whether the record had any GPU, with a sensor or not.
func (d Digest) HeldGPUs() bool { return len(d.Sensors) > 0 || d.UnmeteredGPUs > 0 }

// Digest sums up the record for a report.
func (u Usage) Digest() Digest {
	d := Digest{
		Cluster: u.Cluster, Node: u.Node, Start: u.Start, End: u.End, Basis: cmp.Or(u.Basis, GPUBasis),
		GPUJoules: u.GPUEnergy(), HostJoules: u.HostJoules, UnmeteredGPUs: u.UnmeteredGPUs,
		GPUsIncomplete: u.Interrupted || u.Partial || u.UnmeteredGPUs > 0, HostIncomplete: u.Interrupted,
	}
	for _, sensor := range u.Sensors {
		d.GPUsIncomplete = d.GPUsIncomplete || sensor.GapSeconds > 0
		d.GPUsDoubtful = d.GPUsDoubtful || sensor.Doubtful
		d.Sensors = append(d.Sensors, sensor.digest())
	}
	if !d.HeldGPUs() {
		d.GPUJoules = new(0.0)
	}
	if u.Host != nil {
		for _, part := range u.Host.Parts {
			// A part that the node has no source for is not missing.
			d.HostIncomplete = d.HostIncomplete || (part.Source != "" && part.GapSeconds > 0)
			d.HostDoubtful = d.HostDoubtful || part.Doubtful
			d.WholeHost = d.WholeHost || (part.Part == RestPart && part.Joules != nil)
		}
	}
	d.Watts, d.PeriodSeconds = sumOfCurves(u.Sensors)
	return d
}

func (s SensorUsage) digest() SensorDigest {
	d := SensorDigest{Scope: s.Scope, Method: s.Method, Joules: s.Joules, Parts: max(len(s.Parts), len(s.Indexes))}
	if s.GPU != nil {
		d.Model = cmp.Or(s.GPU.Name, s.GPU.Vendor)
	}
	d.Shared = s.Evidence != nil && s.Evidence.Share > 0
	var readings []int64
	for _, part := range s.Parts {
		if part.MeanBusyPercent != nil {
			d.BusyPercent += *part.MeanBusyPercent / float64(len(s.Parts))
			readings = append(readings, part.BusyReadings)
		}
		peak := part.PeakMemoryBytes
		if peak != nil && (d.PeakMemoryBytes == nil || *peak > *d.PeakMemoryBytes) {
			d.PeakMemoryBytes = peak
		}
	}
	if len(readings) > 0 && len(readings) == len(s.Parts) {
		d.BusyReadings = slices.Min(readings)
	}
	if s.Curve != nil {
		for _, watts := range s.Curve.Watts {
			if watts != nil && (d.LowestWatts == 0 || *watts < d.LowestWatts) {
				d.LowestWatts = *watts
			}
		}
	}
	return d
}

// sumOfCurves adds up the sensors' curves at the longest of their periods. A sensor's mean power stands in for a
// point that it lacks.
func sumOfCurves(sensors []SensorUsage) (sum []float32, periodSeconds float64) {
	var seconds float64
	for _, sensor := range sensors {
		if sensor.Curve == nil || sensor.Curve.PeriodSeconds <= 0 || sensor.MeanWatts == nil {
			return nil, 0
		}
		periodSeconds = max(periodSeconds, sensor.Curve.PeriodSeconds)
		seconds = max(seconds, sensor.Curve.PeriodSeconds*float64(len(sensor.Curve.Watts)))
	}
	for from := 0.0; from < seconds; from += periodSeconds {
		var watts float64
		for _, sensor := range sensors {
			watts += sensor.Curve.meanWatts(from, from+periodSeconds, *sensor.MeanWatts)
		}
		sum = append(sum, float32(watts))
	}
	return sum, periodSeconds
}

// meanWatts is the mean of the known points between two times, which are seconds from the start.
func (c Curve) meanWatts(from, to, otherwise float64) float64 {
	count := float64(len(c.Watts))
	first, end := int(min(count, from/c.PeriodSeconds)), int(min(count, to/c.PeriodSeconds))
	var sum, known float64
	for _, watts := range c.Watts[first:end] {
		if watts != nil {
			sum += *watts
			known++
		}
	}
	if known == 0 {
		return otherwise
	}
	return sum / known
}
