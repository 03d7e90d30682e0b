package phases

import (
	"slices"
	"sort"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/measure/meter"
)

// trailMemory is how long a trail keeps its points. It keeps one more from before then.
const trailMemory = 10 * time.Second

// Point is what a step had been charged for one sensor at an instant.
type Point struct {
	At     time.Duration `json:"at"`
	Energy units.Energy  `json:"energy"`
	Whole  units.Energy  `json:"whole"` // what the sensor had used, before any split
	Gap    time.Duration `json:"gap,omitempty"`
}

// level is what a step had used on all of its sensors at an instant, or the difference between two instants.
type level struct {
	At     time.Duration `json:"at"`
	Energy units.Energy  `json:"energy"`
	Gap    time.Duration `json:"gap,omitempty"`
}

func (a level) plus(b level) level  { return level{a.At + b.At, a.Energy + b.Energy, a.Gap + b.Gap} }
func (a level) minus(b level) level { return level{a.At - b.At, a.Energy - b.Energy, a.Gap - b.Gap} }

// Courses gives a sensor's recent readings.
type Courses func(sensor string) meter.Course

// remembered asks for each sensor's only once.
func (c Courses) remembered() Courses {
	known := map[string]meter.Course{}
	return func(sensor string) meter.Course {
		course, asked := known[sensor]
		if !asked {
			course = c(sensor)
			known[sensor] = course
		}
		return course
	}
}

// Note adds a point to the trail of a sensor that the step has been charged for since the given time. It replaces
// any points that are no earlier.
func (l *Log) Note(sensor string, since time.Duration, p Point) {
	if l.Trails == nil {
		l.Trails = map[string][]Point{}
	}
	trail := l.Trails[sensor]
	if trail == nil {
		trail = []Point{{At: since}}
	}
	trail = slices.DeleteFunc(trail, func(old Point) bool { return old.At >= p.At })
	trail = append(trail, p)
	for len(trail) > 2 && trail[1].At < p.At-trailMemory {
		trail = trail[1:]
	}
	l.Trails[sensor] = trail
}

func (l *Log) bookedUntil(at time.Duration) bool {
	for _, trail := range l.Trails {
		if trail[len(trail)-1].At < at {
			return false
		}
	}
	return true
}

// levelAt never gives less than the level at the last mark. It is not sure if some sensor was not being read.
func (l *Log) levelAt(at time.Duration, courses Courses) (total level, sure bool) {
	total.At, sure = at, true
	for sensor, trail := range l.Trails {
		p, known := pointAt(trail, at, courses(sensor))
		total.Energy += p.Energy
		total.Gap = max(total.Gap, p.Gap)
		sure = sure && known
	}
	total.Energy = max(total.Energy, l.Entered.Energy)
	total.Gap = max(total.Gap, l.Entered.Gap)
	return total, sure
}

// pointAt works back from the next point, by the step's share of what the sensor used until then. Without the
// sensor's course, it takes the draw between the two points to be steady.
func pointAt(trail []Point, at time.Duration, course meter.Course) (p Point, known bool) {
	next := sort.Search(len(trail), func(i int) bool { return trail[i].At >= at })
	switch {
	case next == len(trail):
		return trail[next-1], false
	case next == 0 || trail[next].At == at:
		return trail[next], trail[next].At == at || trail[next].Energy == 0
	}
	before, after := trail[next-1], trail[next]
	gained := max(0, after.Energy-before.Energy)
	whole := after.Whole - before.Whole
	timeLeft, length := int64(after.At-at), int64(after.At-before.At)
	energyLeft := units.Scale(gained, timeLeft, length)
	used, known := course.Between(at, after.At)
	if known && whole > 0 {
		energyLeft = units.Scale(gained, int64(min(used, whole)), int64(whole))
	}
	gap := after.Gap - units.Scale(after.Gap-before.Gap, timeLeft, length)
	return Point{At: at, Energy: after.Energy - energyLeft, Gap: gap}, known
}
