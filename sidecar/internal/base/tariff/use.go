package tariff

import (
	"cmp"
	"math"
	"time"
)

// Use is energy that was used from one time to another.
type Use struct {
	Joules     float64
	Start, End time.Time
	// Watts is an optional power curve: the mean in each period from Start. Only its shape counts. The mean of the
	// points stands in for one that is nil.
	Watts         []*float64
	PeriodSeconds float64
}

// shape says how a use's energy was spread over its time.
type shape struct {
	use   Use
	mean  float64 // of the curve's points, or 0 if the energy is spread evenly
	total float64 // the weight of all its time
}

func shapeOf(use Use) shape {
	s := shape{use: use}
	var sum, known float64
	for _, watts := range use.Watts {
		if watts != nil {
			sum += max(0, *watts)
			known++
		}
	}
	seconds := use.End.Sub(use.Start).Seconds()
	if sum > 0 && use.PeriodSeconds > 0 {
		s.mean = sum / known
		s.total = s.weight(0, seconds)
	}
	if s.total <= 0 {
		return shape{use: use, total: seconds}
	}
	return s
}

func (s shape) byCurve() bool { return s.mean > 0 }

// joules is the energy between two times, which are in seconds from the start.
func (s shape) joules(from, to float64) float64 { return s.use.Joules * s.weight(from, to) / s.total }

// weight integrates the curve. Where it has ended, its mean stands in.
func (s shape) weight(from, to float64) float64 {
	if !s.byCurve() {
		return to - from
	}
	period := s.use.PeriodSeconds
	points := float64(len(s.use.Watts))
	weight := s.mean * max(0, to-max(from, points*period))
	for i := math.Floor(from / period); i < points && i*period < to; i++ {
		watts := max(0, *cmp.Or(s.use.Watts[int(i)], &s.mean))
		weight += watts * (min(to, (i+1)*period) - max(from, i*period))
	}
	return weight
}

// piece is the part of a use that falls in one stretch.
type piece struct {
	stretch
	start    int64 // Unix nanoseconds
	joules   float64
	weighing weighing
}

// weighing says how a use was divided among stretches.
type weighing int

const (
	undivided weighing = iota
	evenly
	byCurve
)

// divide passes each piece of the use to take, in order of time.
func divide(rules []*rule, use Use, take func(piece)) {
	if len(rules) == 0 {
		return
	}
	start := use.Start.UnixNano()
	end := max(start, use.End.UnixNano())
	first := stretchAt(rules, start)
	if first.end >= end {
		first.end = end
		take(piece{first, start, use.Joules, undivided})
		return
	}
	spread := shapeOf(use)
	how := evenly
	if spread.byCurve() {
		how = byCurve
	}
	for at := start; at < end; {
		s := stretchAt(rules, at)
		s.end = min(s.end, end)
		joules := spread.joules(time.Duration(at-start).Seconds(), time.Duration(s.end-start).Seconds())
		take(piece{s, at, joules, how})
		at = s.end
	}
}
