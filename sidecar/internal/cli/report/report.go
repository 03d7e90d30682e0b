// Package report adds up the energy that sacct has for a cluster's jobs, by keys such as user, account and job,
// and writes the totals. Its memory does not grow with the number of rows.
package report

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

// Result is what is known only at the end.
type Result struct {
	Total Line // by step, only its counts mean anything, as steps overlap
	Apart []Apart
	Older int // runs left out, as they are of older jobs that had a named id
	// Unchecked counts the rows with energy that the archive was asked for and lacks. Their basis is from the dates.
	Unchecked int
	// Misdated counts the rows whose records have another basis than the dates give.
	Misdated int
	// Carbon and Cost are those of the total, with how they were found. They are empty unless the tariff has dates.
	Carbon, Cost tariff.Amount
	// Reconciliation is nil unless the query has meters, and they have a history of the period.
	Reconciliation *Reconciliation
}

// These bound the energy that a row can truly have.
const (
	ceilingWatts = 5000            // several times what any GPU draws
	hostWatts    = 20_000          // more than a whole node draws
	mostGPUs     = 40              // on one node
	overrun      = 2 * time.Minute // a job's steps can outlast its elapsed time
)

// tally adds up rows as they come.
type tally struct {
	Query
	named      selection
	groups     *groups
	apart      apartByReason
	resized    map[string]resize // by jobKey
	reconciler *reconciler       // may be nil
	statements *statementTally   // may be nil
	methods    *methodsTally     // may be nil
	result     Result
}

const wasResized = "it was resized, and Slurm may have left out the nodes that it gave up"

// resize is what the earlier rows of a resized run tell its next one.
type resize struct{ began, last time.Time }

// Run hands over the report's lines in order, with each subtotal before its members. Unless they are sorted, jobs and
// steps are handed over as they come.
func Run(q Query, source Source, emit func(Line)) (Result, error) {
	t := newTally(q, emit)
	defer t.groups.close()
	if err := t.read(source); err != nil {
		return Result{}, err
	}
	return t.result, t.groups.finish()
}

func newTally(q Query, emit func(Line)) *tally {
	return &tally{
		Query: q, groups: newGroups(q, emit), apart: apartByReason{}, resized: map[string]resize{},
		reconciler: newReconciler(q), result: Result{Total: Line{Key: "TOTAL"}},
	}
}

// read takes in all the rows, and completes the result. The groups may still hold lines.
func (t *tally) read(source Source) (err error) {
	t.named, err = t.selectJobs(source)
	if err != nil {
		return err
	}
	rows := scanner{t.Query, source, t.takeStep, t.takeRun, t.reconciler.addLater}
	if err := rows.scan(); err != nil {
		return err
	}
	if err := errors.Join(t.result.Carbon.Err(), t.result.Cost.Err()); err != nil {
		return err
	}
	t.result.Apart = t.apart.list()
	t.result.Reconciliation = t.reconciler.finish()
	return nil
}

// judge finds what is known of a row of this run. If the row cannot be counted, it says why.
func (t *tally) judge(run, row slurm.Row) (found finding, reason, detail string) {
	switch {
	case run.End.IsZero():
		return found, Running, "since " + run.Start.Format(time.DateTime)
	case run.Start.Before(t.Cutover):
		return found, Early, fmt.Sprintf("started %s; sacct has %d J", run.Start.Format(time.DateTime), row.Joules)
	case run.End.Before(run.Start):
		return found, Impossible, "it ended before it started"
	}
	found = t.lookUp(run, row)
	switch {
	case float64(row.Joules) > t.mostJoules(run, row, found.basis):
		return found, Impossible, fmt.Sprintf("%d J in %s", row.Joules, row.Elapsed)
	case found.basis == mixedBases:
		return found, Differing, fmt.Sprintf("%s; sacct has %d J", found.whichNode, row.Joules)
	}
	return found, "", ""
}

// lookUp takes a row's basis from its records, or else from the date on which its run started.
func (t *tally) lookUp(run, row slurm.Row) finding {
	began := run.Start
	if len(t.resized) > 0 {
		began = cmp.Or(t.resized[jobKey(run)].began, began)
	}
	if row.Step == "" {
		row.Start = began
	}
	var records []api.Usage
	isReported := row.Step != "" || t.By != "step"
	if t.Archive != nil && isReported {
		curves := t.Tariff.Varies(began.Add(-skew), run.End.Add(overrun)) || t.reconciler.nearEdge(began, run.End)
		records = t.Archive(run.UID, row.Job, slurm.WholeStep(row.Step), curves)
	}
	found := examine(row, records)
	dated := t.Dates.at(began)
	found.basis = cmp.Or(found.basis, dated)
	if found.basis != dated && dated != unknownBasis {
		t.result.Misdated++
	}
	return found
}

func (t *tally) mostJoules(run, row slurm.Row, basis api.Basis) float64 {
	span := max(row.Elapsed, row.End.Sub(row.Start))
	if row.State == resizing { // on 26.05 it has the energy of the rest of the run too
		span = max(span, cmp.Or(t.Now, t.End).Sub(row.Start))
	}
	// A job on shards has no GPUs in Slurm's eyes.
	watts := ceilingWatts * cmp.Or(run.GPUs, mostGPUs*run.NodeCount)
	if basis != api.GPUBasis {
		watts += hostWatts * run.NodeCount
	}
	return float64(watts) * (span + overrun).Seconds()
}

func (t *tally) setApart(reason string, run, row slurm.Row, detail string) {
	if t.By == "step" {
		row.Joules = 0 // steps overlap
	}
	row.User = run.User
	t.apart.add(reason, row, detail, listedApart)
	t.statements.setApart(reason, row, detail)
}

func (t *tally) takeStep(run, step slurm.Row) {
	if t.By != "step" || step.Step == "extern" || !t.named.hasStep(run, step) {
		return
	}
	judged := run
	if run.End.IsZero() && len(t.Jobs) > 0 && !step.End.IsZero() {
		judged.End = step.End // someone who names a job wants its finished steps
	}
	if !t.hasState(step) {
		return
	}
	found, reason, detail := t.judge(judged, step)
	if t.GPUOnly && !hadGPUs(step, found) {
		return
	}
	if reason == Impossible || reason == Differing {
		t.setApart(reason, run, step, detail)
	}
	if reason != "" {
		return
	}
	step.User = run.User
	step.Account = run.Account
	step.Partition = run.Partition
	step.Cluster = run.Cluster
	line := lineOf(step, found)
	t.check(&line, found)
	t.count(line, found)
}

// count puts the line of one run or step in the total, and in its groups.
func (t *tally) count(line Line, found finding) {
	carbon, cost := t.complete(&line, found.records)
	t.result.Carbon.Add(carbon)
	t.result.Cost.Add(cost)
	t.result.Total.add(line)
	t.reconciler.addCounted(line, found)
	t.statements.add(line, found, carbon, cost)
	t.methods.add(line, found)
	t.groups.add(line, found)
}

// complete gives the line of one run or step the figures that only some reports have.
func (q Query) complete(line *Line, records []api.Usage) (carbon, cost tariff.Amount) {
	if q.Waste {
		line.Waste = wasteOf(*line, records)
	}
	return q.price(line, records)
}

// check marks a line that has energy, if the archive shows it to fall short.
func (t *tally) check(line *Line, found finding) {
	switch {
	case t.Archive == nil || line.Joules == 0:
	case !found.checked:
		t.result.Unchecked++
	case found.shortfall != "":
		line.markPartial(found.shortfall)
	}
}

// followResizes gives a row of a resized run only the time that its earlier rows lack. It must see the rows that a
// filter leaves out too.
func (t *tally) followResizes(run *slurm.Row) (resized bool) {
	earlier, resized := t.resized[jobKey(*run)]
	delete(t.resized, jobKey(*run))
	if resized && run.Start.Before(earlier.last) {
		run.Elapsed = max(0, run.End.Sub(earlier.last))
	}
	if run.State == resizing {
		t.resized[jobKey(*run)] = resize{cmp.Or(earlier.began, run.Start), run.End}
	}
	return resized
}

// lineOfRun makes the rows of a resized run add up to one run, with none of its time counted twice.
func (t *tally) lineOfRun(run slurm.Row, found finding) Line {
	resized := t.followResizes(&run)
	if run.State == resizing {
		line := lineOf(run, finding{basis: found.basis}) // the records are counted with the run's last row
		line.Runs = 0
		return line
	}
	line := lineOf(run, found)
	switch {
	case resized:
		line.markPartial(wasResized)
	case line.Note != "":
		line.markPartial(line.Note)
	default:
		t.check(&line, found)
	}
	return line
}

func (t *tally) takeRun(run slurm.Row) {
	if !t.named.hasRun(run) {
		t.result.Older++
		return
	}
	if !t.hasState(run) {
		t.followResizes(&run)
		return
	}
	found, reason, detail := t.judge(run, run)
	if t.GPUOnly && !hadGPUs(run, found) {
		t.followResizes(&run)
		return
	}
	if reason != "" {
		t.setApart(reason, run, run, detail)
		t.reconciler.addUncounted(run, reason)
		return
	}
	if t.By == "step" {
		return
	}
	line := t.lineOfRun(run, found)
	if line.Partial > 0 {
		t.setApart(Partial, run, run, line.Note)
	}
	t.count(line, found)
}
