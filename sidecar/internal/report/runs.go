package report

import (
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

// sacct holds all its rows in memory, as slurmdbd does, so a period is asked for in windows of about
// this many rows. Each run ends in exactly one of them.
const (
	windowRows  = 8000
	firstWindow = 2 * time.Hour
	leastWindow = time.Minute
)

// Source runs sacct.
type Source func(options []string, take func(slurm.Row) error) error

// scan hands over each run that ended in the period, after its steps, and each that was running at its end.
func (q Query) scan(source Source, takeStep func(run, step slurm.Row), takeRun func(run slurm.Row)) error {
	window := firstWindow
	if q.ByJobs {
		window = q.End.Sub(q.Start)
	}
	var to time.Time
	for from := q.Start; from.Before(q.End); from = to {
		if to = from.Add(window); to.After(q.End) {
			to = q.End
		}
		rows, err := q.scanWindow(source, from, to, takeStep, takeRun)
		if err != nil {
			return err
		}
		if rows > windowRows {
			window = max(leastWindow, window/2)
		} else if rows < windowRows/2 {
			window = min(2*window, q.End.Sub(q.Start))
		}
	}
	return nil
}

// scanWindow counts only the rows that a shorter window would spare.
func (q Query) scanWindow(source Source, from, to time.Time, takeStep func(run, step slurm.Row), takeRun func(slurm.Row)) (rows int, err error) {
	var run *slurm.Row
	finish := func() {
		if run != nil {
			takeRun(*run)
		}
		run = nil
	}
	// A second more on each side, so that nothing hangs on how sacct treats the edges.
	options := append([]string{"--starttime=" + slurm.SacctTime(from.Add(-time.Second)), "--endtime=" + slurm.SacctTime(to.Add(time.Second))}, q.Options...)
	err = source(options, func(row slurm.Row) error {
		if row.Step == "" {
			finish()
			endedHere := !row.End.Before(from) && row.End.Before(to)
			running := row.End.IsZero() && to.Equal(q.End) && row.Start.Before(to)
			if neverRan := row.Start.IsZero() || row.NodeCount == 0; !neverRan && (endedHere || running) {
				run, rows = &row, rows+1
			}
		} else if run != nil && row.Job == run.Job {
			// On 22.05 a run that was requeued has its energy only in its extern step.
			if rows++; row.Step == "extern" && run.Joules == 0 {
				run.Joules = row.Joules
			}
			takeStep(*run, row)
		}
		return nil
	})
	if err == nil {
		finish()
	}
	return rows, err
}
