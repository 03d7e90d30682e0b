package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

// sacct holds all its rows in memory, as slurmdbd does, so a period is asked for in windows of about
// this many rows. Each run ends in exactly one of them.
const (
	windowRows  = 8000
	firstWindow = 2 * time.Hour
	leastWindow = time.Minute
	mostWindow  = 12 * time.Hour // or a quiet week would widen it just before a busy one
	jobsAtOnce  = 200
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
			window = min(2*window, mostWindow)
		}
	}
	return nil
}

// scanWindow counts only the rows that a shorter window would spare.
func (q Query) scanWindow(source Source, from, to time.Time, takeStep func(run, step slurm.Row), takeRun func(slurm.Row)) (rows int, err error) {
	belongs := func(run slurm.Row) bool {
		endedHere := !run.End.Before(from) && run.End.Before(to)
		running := run.End.IsZero() && to.Equal(q.End) && run.Start.Before(to)
		return !run.Start.IsZero() && run.NodeCount > 0 && (endedHere || running)
	}
	// A second more on each side, so that nothing hangs on how sacct treats the edges.
	ask := func(since time.Time, options []string) []string {
		return append([]string{"--starttime=" + slurm.SacctTime(since.Add(-time.Second)), "--endtime=" + slurm.SacctTime(to.Add(time.Second))}, options...)
	}
	// sacct leaves out the steps that ended before the window, so runs that are older are asked for again.
	older := func(run slurm.Row) bool { return q.By == "step" && run.Start.Before(from) && belongs(run) }
	again, earliest := map[string]bool{}, from
	rows, err = scanRuns(source, ask(from, q.Options), func(run slurm.Row) bool {
		if older(run) {
			if again[fmt.Sprint(run.Job)] = true; run.Start.Before(earliest) {
				earliest = run.Start
			}
			return false
		}
		return belongs(run)
	}, takeStep, takeRun)
	for jobs := range slices.Chunk(slices.Sorted(maps.Keys(again)), jobsAtOnce) {
		if err == nil {
			// An array's id brings all of its tasks.
			wanted := func(run slurm.Row) bool { return older(run) && slices.Contains(jobs, fmt.Sprint(run.Job)) }
			_, err = scanRuns(source, ask(earliest, []string{"--jobs=" + strings.Join(jobs, ",")}), wanted, takeStep, takeRun)
		}
	}
	return rows, err
}

func scanRuns(source Source, options []string, wanted func(slurm.Row) bool, takeStep func(run, step slurm.Row), takeRun func(slurm.Row)) (rows int, err error) {
	var run *slurm.Row
	finish := func() {
		if run != nil {
			takeRun(*run)
		}
		run = nil
	}
	err = source(options, func(row slurm.Row) error {
		if row.Step == "" {
			if finish(); wanted(row) {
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

// Billed is the row of a job's run or of a step that began nearest to a time, as a report would count it.
func Billed(source Source, job uint32, step string, began time.Time) (nearest *slurm.Row, err error) {
	consider := func(row slurm.Row) {
		if row.Step == step && row.State != resizing && (nearest == nil || row.Start.Sub(began).Abs() < nearest.Start.Sub(began).Abs()) {
			nearest = &row
		}
	}
	_, err = scanRuns(source, []string{fmt.Sprint("--jobs=", job)}, func(run slurm.Row) bool { return run.Job == job }, func(_, step slurm.Row) { consider(step) }, consider)
	return nearest, err
}
