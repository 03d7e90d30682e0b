package sampler

import "time"

// budget rations one sensor's counter reads: a few at once, and then one per refill.
type budget struct {
	burst  int
	refill time.Duration
	fullAt time.Duration // when all that has been spent will be back
}

func (b *budget) spend(now time.Duration) bool {
	fullAt := max(b.fullAt, now) + b.refill
	if fullAt-now > time.Duration(b.burst)*b.refill {
		return false
	}
	b.fullAt = fullAt
	return true
}
