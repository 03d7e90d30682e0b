package render

import (
	"fmt"
	"math"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

// age spells how old something is, rounded up to whole seconds.
func age(seconds float64) string {
	seconds = math.Ceil(seconds)
	if seconds < 60 {
		return term.Fixed(seconds, 0) + " s"
	}
	return term.Seconds(seconds)
}

// dataAge says how old the oldest of a running job's figures are. It is empty if none was read from the archive.
func (r Run) dataAge() string {
	var oldest *api.Usage
	for i, record := range r.Records {
		if record.Published == nil {
			continue
		}
		if oldest == nil || record.Published.AgeSeconds > oldest.Published.AgeSeconds {
			oldest = &r.Records[i]
		}
	}
	if oldest == nil {
		return ""
	}
	text := age(oldest.Published.AgeSeconds)
	if len(r.Records) > 1 {
		text = "up to " + text
	}
	return text + "; nodes publish every " + age(oldest.Published.PeriodSeconds)
}

func isSilent(record api.Usage) bool { return record.Published != nil && record.Published.Silent }

// silenceNotes name the nodes that have stopped publishing while it ran.
func (r Run) silenceNotes() (notes []string) {
	const format = "%s has been silent for %s, so its figure stops there, and the job may have ended."
	for _, record := range r.Records {
		if isSilent(record) {
			notes = append(notes, fmt.Sprintf(format, record.Node, age(record.Published.AgeSeconds)))
		}
	}
	return notes
}
