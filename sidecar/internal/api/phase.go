package api

import "time"

// Phase is the total of a step's stretches of time that were marked with one name.
type Phase struct {
	Name    string             `json:"name"`
	Seconds float64            `json:"seconds"`
	Joules  *float64           `json:"joules"`
	Counts  map[string]float64 `json:"counts,omitempty"` // the work done, such as "samples"
	Times   int                `json:"times"`            // how many stretches there were
	// Series has the stretches in order of time. It is bounded, so it may have fewer than Times.
	Series []Stretch `json:"series,omitempty"`
}

// Stretch is one occurrence of a phase.
type Stretch struct {
	Start   time.Time `json:"start"`
	Seconds float64   `json:"seconds"`
	Joules  *float64  `json:"joules"`
}
