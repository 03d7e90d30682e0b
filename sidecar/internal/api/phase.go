package api

import "time"

// ShortestPhase is the least time whose energy can be told from that of the time around it. It is two ticks of the
// slowest counter.
const ShortestPhase = 200 * time.Millisecond

// Phase is the total of a step's stretches of time that were marked with one name.
type Phase struct {
	Name    string             `json:"name"`
	Seconds float64            `json:"seconds"`
	Joules  *float64           `json:"joules"`           // of the step's GPUs
	Counts  map[string]float64 `json:"counts,omitempty"` // the work done, such as "samples"
	Times   int                `json:"times"`            // how many stretches there were
	// Within names the phase that this one first began inside of. AlsoWithin has the others that it began inside of
	// later, with "" for none.
	Within     string   `json:"within,omitempty"`
	AlsoWithin []string `json:"also_within,omitempty"`
	TooShort   bool     `json:"too_short,omitempty"` // to measure, so that Joules is null
	GapSeconds float64  `json:"gap_seconds,omitempty"`
	// Untimed counts further stretches that came too fast to be timed. Their counts are in Counts, and Joules is null.
	Untimed int `json:"untimed,omitempty"`
	// Doubtful means that it began or ended while the sidecar was not reading the GPUs, or that a mark came late.
	Doubtful bool `json:"doubtful,omitempty"`
	// Series has all the stretches in order of time. It is bounded, so one entry may stand for several.
	Series []Stretch `json:"series,omitempty"`
}

// Outers names all the phases that it began directly inside of, with "" for none.
func (p Phase) Outers() []string { return append([]string{p.Within}, p.AlsoWithin...) }

// Stretch is one occurrence of a phase, or several in a row.
type Stretch struct {
	Start   time.Time `json:"start"`
	End     time.Time `json:"end"`
	Seconds float64   `json:"seconds"` // leaves out the time between its occurrences
	Joules  *float64  `json:"joules"`
	Times   int       `json:"times"`
}

// Outside is what a step with phases did in none of them.
type Outside struct {
	Seconds float64  `json:"seconds"`
	Joules  *float64 `json:"joules"` // with those of the phases that have no figure of their own
	// Refused says why some of the step's marks were not taken.
	Refused string `json:"refused,omitempty"`
}
