package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// SocketVariable names the socket that takes a process's marks, if that is not Socket.
const SocketVariable = "STEPWATT_SOCKET"

// The limits on one mark.
const (
	MaxNameLength = 64 // in characters, for a phase, a count, an id or a rank
	MaxCounts     = 8
	MaxCount      = 1e18
	maxUntimed    = 1_000_000_000
)

// PhaseMark is the body of POST /v1/marks, alone or in a list.
// It starts a phase if it has a name, and otherwise ends one.
type PhaseMark struct {
	Name   string             `json:"name,omitempty"`
	Counts map[string]float64 `json:"counts,omitempty"`
	End    bool               `json:"end,omitempty"`
	// A mark with no ID ends the last one of its rank that had none. A phase with an ID lasts until an end with that
	// ID, or until its process exits, and others may begin and end inside it.
	ID string `json:"id,omitempty"`
	// Rank tells apart the step's workers, each of which is in a phase of its own.
	Rank string `json:"rank,omitempty"`
	// At is when the mark was made, in Unix seconds. Without it, the mark is dated as it arrives.
	At float64 `json:"at,omitempty"`
	// Serial numbers a process's marks, so that one that is sent again counts once, and one that is lost is noticed.
	Serial uint64 `json:"serial,omitempty"`
	// Untimed makes the mark stand for so many phases of its name, of which only the counts are known.
	Untimed int `json:"untimed,omitempty"`
}

// MarksTaken is the answer to POST /v1/marks.
type MarksTaken struct {
	Refused string `json:"refused,omitempty"` // the limit that left out some phase or count
}

// Marked is the answer to GET /v1/marks/{id}: what the step's GPUs on this node used between two marks with that ID.
type Marked struct {
	Settled bool     `json:"settled"` // false until the count after the end has come
	Seconds float64  `json:"seconds"`
	Joules  *float64 `json:"joules"`
}

// ParseMarks reads and checks the body of POST /v1/marks.
func ParseMarks(body []byte) ([]PhaseMark, error) {
	marks := make([]PhaseMark, 1)
	var into any = &marks[0]
	if bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")) {
		into = &marks
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return nil, fmt.Errorf("the request must be a mark or a list of marks, in JSON: %w", err)
	}
	if len(marks) == 0 || len(bytes.TrimSpace(body[decoder.InputOffset():])) > 0 {
		return nil, errors.New("the request must be one mark, or one list of them that is not empty")
	}
	for _, mark := range marks {
		if err := mark.Check(); err != nil {
			return nil, err
		}
	}
	return marks, nil
}

// Check says what is wrong with the mark, if anything is.
func (m PhaseMark) Check() error {
	switch {
	case m.End && m.Name != "":
		return errors.New("a mark either starts a phase, which ends the last one, or only ends it: not both")
	case m.End && len(m.Counts) > 0:
		return errors.New("counts go with the mark that starts their phase")
	case len(m.Counts) > MaxCounts:
		return fmt.Errorf("a phase has at most %d counts", MaxCounts)
	case utf8.RuneCountInString(m.ID) > MaxNameLength || utf8.RuneCountInString(m.Rank) > MaxNameLength:
		return fmt.Errorf("an id or a rank has at most %d characters", MaxNameLength)
	case m.At < 0 || m.At > 1<<33:
		return errors.New("at is a time in Unix seconds")
	case m.Untimed < 0 || m.Untimed > maxUntimed || (m.End && m.Untimed > 0):
		return fmt.Errorf("untimed is a number of phases up to %d, and needs their name", maxUntimed)
	case m.End:
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(m.Counts)) {
		if err := checkName("a count", name); err != nil {
			return err
		}
		inRange := m.Counts[name] >= 0 && m.Counts[name] <= MaxCount // false for NaN
		if !inRange {
			return fmt.Errorf("the count %q must be a number from 0 to %g", name, MaxCount)
		}
	}
	return checkName("a phase", m.Name)
}

func checkName(what, name string) error {
	unprintable := func(r rune) bool { return !unicode.IsGraphic(r) || r == utf8.RuneError }
	switch {
	case strings.TrimSpace(name) == "":
		return fmt.Errorf("%s needs a name", what)
	case utf8.RuneCountInString(name) > MaxNameLength:
		return fmt.Errorf("the name of %s has at most %d characters: %.20q…", what, MaxNameLength, name)
	case strings.ContainsFunc(name, unprintable):
		return fmt.Errorf("the name of %s must be printable text: %q", what, name)
	}
	return nil
}
