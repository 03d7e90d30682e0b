package report

import (
	"errors"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

// sacct holds all its rows in memory, as slurmdbd does, so a period is asked for in windows of about
// this many rows. Each run ends in exactly one of them.
const (
	windowRows      = 10_000 // sacct takes 5 KiB for a job
	stepsWindowRows = 20_000 // and much less for a step
	wasteWindowRows = 6_000  // which leaves room for what is read from the archive
	firstWindow     = 2 * time.Hour
	leastWindow     = time.Minute
	mostGrowth      = 4
	// Without these limits, quiet weeks would widen the window just before a busy one.
	mostWindow      = 24 * time.Hour
	mostStepsWindow = 12 * time.Hour
	mostWasteWindow = 12 * time.Hour
	margins         = 2 * time.Second // what the function period adds to a window
)

// window is a span in which runs end: at from or later, and before to.
type window struct {
	from, to time.Time
	last     bool // it also has the runs that end later in the query's period, and those that still run
}

// scan hands over each run that ended in the period, after its steps, and each that was running at its end.
func (s scanner) scan() error {
	if len(s.Jobs) > 0 {
		_, err := s.scanWindow(window{s.Start, s.End, true})
		return err
	}
	length := firstWindow
	most := mostWindow
	wantedRows := float64(windowRows)
	if s.By == "step" {
		most, wantedRows = mostStepsWindow, stepsWindowRows
	} else if s.Waste {
		most, wantedRows = mostWasteWindow, wasteWindowRows
	}
	for from := s.Start; from.Before(s.End); {
		length = min(length, most, s.End.Sub(from))
		to := from.Add(length)
		last := to.Equal(s.End) || (!s.Now.IsZero() && to.After(s.Now))
		w := window{from, to, last}
		rows, err := s.scanWindow(w)
		if errors.Is(err, slurm.ErrTooWide) && length > leastWindow {
			most = narrower(length)
			continue
		}
		if err != nil || w.last {
			return err
		}
		growth := min(mostGrowth, wantedRows/float64(max(rows, 1)))
		from = to
		length = max(leastWindow, time.Duration(growth*float64(length)).Truncate(time.Second))
	}
	return nil
}

// narrower guesses at a MaxQueryTimeRange that refused this length: a day, half a day, and so on.
func narrower(refused time.Duration) time.Duration {
	limit := mostWindow
	for limit-margins >= refused {
		limit = (limit / 2).Truncate(time.Second)
	}
	return limit - margins
}
