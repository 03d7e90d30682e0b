package report

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

const (
	jobsAtOnce = 2000               // the most that are named to one sacct
	mostHeld   = windowRows * 3 / 2 // the most runs that wait, in order, behind one that lacks its joules
)

// Source runs sacct.
type Source func(options []string, take func(slurm.Row) error) error

// scanner reads a query's rows.
type scanner struct {
	Query
	source   Source
	takeStep func(run, step slurm.Row)
	takeRun  func(run slurm.Row)
	// takeLater gets the runs that began before the period's end, and have ended since. By step, it gets none.
	takeLater func(run slurm.Row)
}

// scanWindow hands over the runs of one window. It counts only the rows that a shorter window would not have had.
func (s scanner) scanWindow(w window) (rows int, err error) {
	if s.By == "step" {
		return s.scanSteps(w)
	}
	return s.scanAllocations(w)
}

// belongs reports whether a run is handed over in this window. One that still runs belongs to the last.
func (s scanner) belongs(run slurm.Row, w window) bool {
	to := w.to
	if w.last {
		to = s.End
	}
	endedHere := !run.End.Before(w.from) && run.End.Before(to)
	running := run.End.IsZero() && w.last && run.Start.Before(to)
	return hasBegun(run) && (endedHere || running)
}

func hasBegun(run slurm.Row) bool { return !run.Start.IsZero() && run.NodeCount > 0 }

// askAgain gives the options for the whole of these jobs. MaxQueryTimeRange does not hold for named jobs.
func (s scanner) askAgain(jobs []string, from, to time.Time) []string {
	return slices.Concat(period(from, to), listOption("clusters", s.Clusters), listOption("jobs", jobs))
}

// runID tells a run's row from every other, and stays the same when the run ends.
type runID struct {
	cluster       string
	job           uint32
	submit, start int64
}

func idOf(run slurm.Row) runID {
	return runID{run.Cluster, run.Job, run.Submit.Unix(), run.Start.Unix()}
}

// scanAllocations does without steps, for which slurmdbd makes one more query for each job. Only the runs
// whose joules may be in their extern step are asked for again.
func (s scanner) scanAllocations(w window) (rows int, err error) {
	var held []slurm.Row // runs that have not been handed over yet
	var blank []string   // the ids of those among them that lack their joules
	release := func() {
		if err == nil {
			err = s.fillIn(held, blank, w)
		}
		if err == nil {
			for _, run := range held {
				s.takeRun(run)
			}
		}
		held = held[:0]
		blank = blank[:0]
	}
	hold := func(run slurm.Row) {
		held = append(held, run)
		counts := !run.End.IsZero() && !run.Start.Before(s.Cutover)
		mayHaveEnergy := run.Blank || run.GPUs > 0 || mayGoOn(run) || s.Dates.at(run.Start) != api.GPUBasis
		if counts && run.Joules == 0 && mayHaveEnergy {
			blank = append(blank, fmt.Sprint(run.Job))
		}
		if len(blank) == 0 || len(blank) == jobsAtOnce || len(held) == mostHeld {
			release()
		}
	}
	options := slices.Concat(period(w.from, w.to), s.selectors(), []string{"--allocations"})
	belongs := func(run slurm.Row) bool {
		if w.last && hasBegun(run) && run.Start.Before(s.End) && !run.End.Before(s.End) {
			s.takeLater(run)
		}
		return err == nil && s.belongs(run, w)
	}
	rows, failure := scanRuns(s.source, options, belongs, ignoreStep, hold)
	if failure != nil {
		return rows, failure
	}
	release()
	return rows, err
}

func ignoreStep(_, _ slurm.Row) {}

// fillIn asks for the steps of these jobs, and gives each run that has no joules those of its extern step.
func (s scanner) fillIn(runs []slurm.Row, jobs []string, w window) error {
	if len(jobs) == 0 {
		return nil
	}
	joules := map[runID]uint64{}
	lacksJoules := func(run slurm.Row) bool { return run.Joules == 0 }
	keep := func(run slurm.Row) { joules[idOf(run)] = run.Joules }
	_, err := scanRuns(s.source, s.askAgain(jobs, w.from, w.to), lacksJoules, ignoreStep, keep)
	for i, run := range runs {
		runs[i].Joules = max(run.Joules, joules[idOf(run)])
	}
	return err
}

// scanSteps hands over a window's runs with their steps. It asks again for the runs that began before the window,
// as sacct leaves out the steps that ended before it. It also asks again for a row that ends in a resize, under
// which Slurm 26.05 keeps the steps that begin later.
func (s scanner) scanSteps(w window) (rows int, err error) {
	again := map[uint32][]runID{}
	earliest, latest := w.from, w.to
	takeNow := func(run slurm.Row) bool {
		if !s.belongs(run, w) {
			return false
		}
		hasAllSteps := !run.Start.Before(w.from) && run.State != resizing
		if hasAllSteps {
			return true
		}
		again[run.Job] = append(again[run.Job], idOf(run))
		if run.Start.Before(earliest) {
			earliest = run.Start
		}
		if run.State == resizing && s.Now.After(latest) {
			latest = s.Now
		}
		return false
	}
	options := append(period(w.from, w.to), s.selectors()...)
	rows, err = scanRuns(s.source, options, takeNow, s.takeStep, s.takeRun)

	for jobs := range slices.Chunk(slices.Sorted(maps.Keys(again)), jobsAtOnce) {
		if err != nil {
			break
		}
		// An id also brings an array's other tasks, and other users' and clusters' jobs.
		var names []string
		wanted := map[runID]bool{}
		for _, job := range jobs {
			names = append(names, fmt.Sprint(job))
			for _, id := range again[job] {
				wanted[id] = true
			}
		}
		isWanted := func(run slurm.Row) bool { return wanted[idOf(run)] && s.belongs(run, w) }
		_, err = scanRuns(s.source, s.askAgain(names, earliest, latest), isWanted, s.takeStep, s.takeRun)
	}
	return rows, err
}

// scanRuns runs sacct once, and hands over each wanted run after its steps. It counts the rows that it hands over.
func scanRuns(
	source Source, options []string,
	wanted func(slurm.Row) bool, takeStep func(run, step slurm.Row), takeRun func(slurm.Row),
) (rows int, err error) {
	var run *slurm.Row
	finish := func() {
		if run != nil {
			takeRun(*run)
		}
		run = nil
	}
	err = source(options, func(row slurm.Row) error {
		if row.Step == "" {
			finish()
			if wanted(row) {
				run = &row
				rows++
			}
		} else if run != nil && row.Job == run.Job {
			rows++
			// A run that was requeued has its energy only in its extern step.
			if row.Step == "extern" && run.Joules == 0 {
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
