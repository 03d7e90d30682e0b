package tariff

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sort"
	"time"
)

// row is a factor from its start up to, but not including, its end. Times are Unix nanoseconds.
type row struct {
	start, end int64
	value      float64 // NaN if the file has none
	line       int
}

// series is the content of a file. Its rows are in order, do not overlap, and all have values.
type series struct {
	rows     []row
	source   string // empty for a plain file
	currency string // empty if the file names none
}

// at gives the value at a time and when it ends, or else when the next value starts.
func (s *series) at(t int64) (value float64, until int64, found bool) {
	i := sort.Search(len(s.rows), func(i int) bool { return s.rows[i].end > t })
	switch {
	case i == len(s.rows):
		return 0, math.MaxInt64, false
	case s.rows[i].start > t:
		return 0, s.rows[i].start, false
	}
	return s.rows[i].value, s.rows[i].end, true
}

// lineError is a mistake on one line of a file.
type lineError struct {
	line int
	error
}

func byStart(a, b row) int { return cmp.Compare(a.start, b.start) }

const (
	hour = int64(time.Hour)
	day  = 24 * hour
	// stepsSeen is how many of the distances between rows decide a row's length.
	stepsSeen = 6
)

// addEnds gives an end to rows that have only a start. A row lasts for the shortest distance between the rows that
// lead up to the next, so a row that is left out leaves a gap, and a file may change from hours to quarters.
func addEnds(rows []row) error {
	slices.SortStableFunc(rows, byStart)
	var steps []int64
	for i := 1; i < len(rows); i++ {
		if rows[i].start > rows[i-1].start {
			steps = append(steps, rows[i].start-rows[i-1].start)
		}
	}
	shortest := hour
	if steps != nil {
		shortest = slices.Min(steps)
	}
	daily := shortest >= day-hour && shortest <= day+hour
	if !daily && shortest > hour && (len(steps) > 1 || shortest > day) {
		const format = "the rows are at least %v apart, so it is not clear how long each lasts; " +
			"give a row for each hour or each day, or the columns start,end,value"
		return lineError{rows[1].line, fmt.Errorf(format, time.Duration(shortest))}
	}
	next := 0 // the index of the step from this row to the next
	for i := range rows {
		if i > 0 && rows[i].start > rows[i-1].start {
			next++
		}
		length := hour
		switch {
		case daily && next < len(steps) && steps[next] <= day+hour:
			length = steps[next]
		case daily:
			length = day
		case steps != nil:
			last := min(len(steps), max(next+1, 2))
			length = min(hour, slices.Min(steps[max(0, last-stepsSeen):last]))
		}
		rows[i].end = rows[i].start + length
	}
	return nil
}

// withoutOverlaps sorts the rows, and drops those with no value. Rows may overlap only if they agree.
func withoutOverlaps(rows []row) ([]row, error) {
	rows = slices.DeleteFunc(rows, func(r row) bool { return math.IsNaN(r.value) })
	slices.SortStableFunc(rows, byStart)
	kept := rows[:0]
	for _, r := range rows {
		if len(kept) == 0 || r.start >= kept[len(kept)-1].end {
			kept = append(kept, r)
			continue
		}
		last := &kept[len(kept)-1]
		if r.value != last.value {
			const format = "it gives another value than line %d for %s"
			when := time.Unix(0, r.start).UTC().Format(time.RFC3339)
			return nil, lineError{max(r.line, last.line), fmt.Errorf(format, min(r.line, last.line), when)}
		}
		last.end = max(last.end, r.end)
	}
	return slices.Clone(kept), nil
}
