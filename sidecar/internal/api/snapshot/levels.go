package snapshot

import (
	"slices"
	"time"
)

const (
	// MaxLevels bounds a series of levels. When it is full, its period doubles.
	MaxLevels = 64
	// UnknownLevel marks a period that had no reading.
	UnknownLevel = -1

	firstLevelPeriod = time.Second
	// holdLevelFor is how far back a level stands for the periods that had none. Levels are read once a second.
	holdLevelFor = 2500 * time.Millisecond
)

// Levels is the course of a level that may be 0, such as busyness: its mean in each period since the step began.
type Levels struct {
	Period time.Duration `json:"period"`
	Means  []int32       `json:"means"`
	// The last point so far: when it was last added to, how often, and the sum of those readings.
	LastAt   time.Duration `json:"last_at"`
	Readings int64         `json:"readings"`
	Sum      int64         `json:"sum"`
}

// Add takes in a reading, which is not negative.
func (l *Levels) Add(at time.Duration, level int32) {
	if at < l.LastAt {
		return
	}
	l.Period = max(l.Period, firstLevelPeriod)
	for at/l.Period >= MaxLevels {
		l.halve()
	}
	point := int(at / l.Period)
	held := int32(UnknownLevel)
	if at-l.LastAt <= holdLevelFor {
		held = level
	}
	for len(l.Means) <= point {
		l.Means = append(l.Means, held)
		l.Readings = 0
		l.Sum = 0
	}
	l.Sum += int64(level)
	l.Readings++
	l.Means[point] = int32((l.Sum + l.Readings/2) / l.Readings)
	l.LastAt = at
}

// halve merges the points in pairs. The reading that calls for it always starts a new point.
func (l *Levels) halve() {
	var merged []int32
	for pair := range slices.Chunk(l.Means, 2) {
		low := slices.Min(pair)
		high := slices.Max(pair)
		if low == UnknownLevel {
			low = high
		}
		merged = append(merged, low+(high-low+1)/2)
	}
	l.Means = merged
	l.Period *= 2
}

func (l *Levels) clone() Levels {
	c := *l
	c.Means = slices.Clone(l.Means)
	return c
}
