package tariff

import (
	"slices"
	"time"
)

// Extent says which times a file has values for, or else why it cannot be used.
type Extent struct {
	Key        string // the setting that names it
	Path       string
	Err        error
	Rows       int // that have a value
	Start, End time.Time
	Gaps       int
	FirstGap   time.Time
}

// Survey reads each file that the settings name.
func Survey(settings Settings) (extents []Extent) {
	var seen []request
	for _, p := range settings.all() {
		for q, key := range []string{Carbon: "carbon_file", Cost: "price_file"} {
			want := requestOf(Quantity(q), p)
			if want.path == "" || slices.Contains(seen, want) {
				continue
			}
			seen = append(seen, want)
			s, err := readFile(want)
			extent := Extent{Key: key, Path: want.path, Err: err}
			if err == nil {
				extent.measure(s.rows)
			}
			extents = append(extents, extent)
		}
	}
	return extents
}

func (e *Extent) measure(rows []row) {
	e.Rows = len(rows)
	e.Start = time.Unix(0, rows[0].start)
	e.End = time.Unix(0, rows[len(rows)-1].end)
	for i := len(rows) - 1; i > 0; i-- {
		if rows[i].start > rows[i-1].end {
			e.Gaps++
			e.FirstGap = time.Unix(0, rows[i-1].end)
		}
	}
}
