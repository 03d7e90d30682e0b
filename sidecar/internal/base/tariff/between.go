package tariff

import "time"

// Between is the part of the use's joules from one time up to another, by its curve if it has one.
func (u Use) Between(from, to time.Time) float64 {
	seconds := u.End.Sub(u.Start).Seconds()
	first := from.Sub(u.Start).Seconds()
	last := to.Sub(u.Start).Seconds()
	switch {
	case first <= 0 && last > 0 && last >= seconds:
		return u.Joules
	case max(0, first) >= min(seconds, last):
		return 0
	default:
		return shapeOf(u).joules(max(0, first), min(seconds, last))
	}
}
