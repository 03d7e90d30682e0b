package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/stepwatt/stepwatt/sidecar/internal/api/render"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

const (
	maxCompared = 10000
	namedSince  = "now-7days"
	// clockSlack is how far a node's clock may be from slurmctld's.
	clockSlack = 5 * time.Minute
)

var errTooManyRuns = fmt.Errorf("that is more than %d runs: name fewer", maxCompared)

// wanted is a run to look for. Its row is nil if sacct does not know it.
type wanted struct {
	label, argument string
	row             *slurm.Row
}

// entriesOf finds the runs that compare's arguments and --name stand for.
func entriesOf(records *finder, args []string) ([]render.Entry, error) {
	all, err := wantedRuns(records, args)
	if err != nil {
		return nil, err
	}
	var entries []render.Entry
	var firstErr error
	anyFound := false
	for _, w := range all {
		entry, err := w.find(records)
		if err != nil && w.row == nil {
			return nil, err
		}
		firstErr = cmp.Or(firstErr, err)
		anyFound = anyFound || entry.Run != nil
		entries = append(entries, entry)
	}
	if !anyFound {
		return nil, cmp.Or(firstErr, errors.New("none of those jobs has a record yet"))
	}
	if firstErr != nil {
		warn(records.command, "%v", firstErr)
	}
	return entries, nil
}

func wantedRuns(records *finder, args []string) (all []wanted, err error) {
	flags := records.command.Flags()
	switch {
	case flags.Changed("name"):
		all, err = namedJobs(flags)
	case len(args) == 0:
		err = fmt.Errorf("usage: %s, or --name NAME", records.command.UseLine())
	case flags.Changed("starttime") || flags.Changed("endtime"):
		err = errors.New("-S and -E go only with --name")
	}
	if err != nil {
		return nil, err
	}
	var jobs []string
	for _, argument := range args {
		if namesFile(argument) {
			all = append(all, wanted{label: argument, argument: argument})
			continue
		}
		for _, name := range strings.FieldsFunc(argument, func(r rune) bool { return r == ',' || r == ' ' }) {
			if !jobOrStep.MatchString(name) {
				return nil, fmt.Errorf("%.40q is no file, array, job or step", name)
			}
			jobs = append(jobs, name)
		}
	}
	all = append(all, listedJobs(records, jobs)...)
	if len(all) > maxCompared {
		return nil, errTooManyRuns
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(all, func(w wanted) bool {
		again := seen[w.label]
		seen[w.label] = true
		return again
	}), nil
}

func namedJobs(flags *pflag.FlagSet) ([]wanted, error) {
	names, _ := flags.GetStringSlice("name")
	if len(names) == 0 {
		return nil, errors.New("--name is empty")
	}
	since := cmp.Or(flagText(flags, "starttime"), namedSince)
	_ = flags.Set("starttime", since) // any text will do
	now := time.Now()
	start, end, err := periodOf(flags, now)
	if err != nil {
		return nil, err
	}
	rows, err := lastRuns("--name="+strings.Join(names, ","), fmt.Sprint("--user=", os.Getuid()),
		"--starttime="+slurm.SacctTime(start), "--endtime="+slurm.SacctTime(cmp.Or(end, now)))
	if err == nil && len(rows) == 0 {
		err = fmt.Errorf("you have no job named %.40q since %s: -S looks further back", strings.Join(names, ","), since)
	}
	var all []wanted
	for i, row := range rows {
		all = append(all, wanted{row.Label, fmt.Sprint(row.Job), &rows[i]})
	}
	return all, err
}

// listedJobs has sacct turn each array into its tasks, and a step of an array into that step of each task. Without
// sacct, each name is taken as it is.
func listedJobs(records *finder, names []string) (all []wanted) {
	if len(names) == 0 {
		return nil
	}
	var jobs []string
	for _, name := range names {
		job, _, _ := strings.Cut(name, ".")
		leader, _, _ := strings.Cut(job, "+")
		jobs = append(jobs, leader)
	}
	rows, err := lastRuns("--jobs=" + strings.Join(jobs, ","))
	if err != nil {
		warn(records.command, "an array's tasks must be named one by one, as %v", err)
	}
	byName := map[string][]*slurm.Row{}
	for i, row := range rows {
		whole := strings.FieldsFunc(row.Label, func(r rune) bool { return r == '_' || r == '+' })[0]
		for _, name := range slices.Compact([]string{row.Label, whole, fmt.Sprint(row.Job)}) {
			byName[name] = append(byName[name], &rows[i])
		}
	}
	for _, name := range names {
		job, _, _ := strings.Cut(name, ".")
		step := strings.TrimPrefix(name, job)
		if byName[job] == nil {
			all = append(all, wanted{label: name, argument: name})
		}
		for _, row := range byName[job] {
			all = append(all, wanted{row.Label + step, fmt.Sprint(row.Job, step), row})
		}
	}
	return all
}

// lastRuns gives sacct's row for the last run of each job.
func lastRuns(options ...string) (rows []slurm.Row, err error) {
	places := map[string]int{}
	err = slurm.Sacct(append(options, "--allocations"), func(row slurm.Row) error {
		i, seen := places[row.Label]
		switch {
		case seen && !row.Submit.Before(rows[i].Submit):
			rows[i] = row
		case !seen && row.Label != "":
			places[row.Label] = len(rows)
			rows = append(rows, row)
		}
		if len(rows) > maxCompared {
			return errTooManyRuns
		}
		return nil
	})
	return rows, err
}

// find gives an entry even with an error. Of a job that sacct knows, it takes only a record from that job's time,
// because ids are used again.
func (w wanted) find(records *finder) (render.Entry, error) {
	entry := render.Entry{Label: w.label}
	if w.row != nil && (w.row.Start.IsZero() || !strings.Contains(w.label, ".")) {
		entry.State = w.row.State
	}
	if w.row != nil && w.row.Start.IsZero() {
		return entry, nil
	}
	runs, err := records.find(w.argument, everyStep)
	if err != nil {
		return entry, err
	}
	last := runs[len(runs)-1]
	if w.row == nil || last.Records[0].Start.After(w.row.Start.Add(-clockSlack)) {
		entry.Run = &last
	}
	return entry, nil
}
