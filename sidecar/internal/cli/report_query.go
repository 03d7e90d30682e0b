package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
	"github.com/stepwatt/stepwatt/sidecar/internal/cli/report"
	"github.com/stepwatt/stepwatt/sidecar/internal/daemon/config"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

// selectors are the flags that select jobs. They are named as sacct's are.
var selectors = []struct{ name, short, usage string }{
	{"jobs", "j", "these jobs, arrays or steps, such as 12,15_3,20.0"},
	{"user", "u", "these users' jobs"},
	{"accounts", "A", "these accounts' jobs"},
	{"partition", "r", "jobs in these partitions"},
	{"name", "", "jobs with these names"},
	{"clusters", "M", "jobs on these clusters, or on all"},
}

// addQueryFlags defines the flags that queryOf reads.
func addQueryFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.String("by", "", "group by these `KEYS`, with commas between them: "+strings.Join(report.Groupings, ", ")+
		" (default user, or with -j or --name, job)")
	flags.Bool("waste", false, "rank by idle GPU hours, with busyness, peak memory and the worst job")
	flags.Bool("tree", false, "an account includes the accounts within it")
	flags.String("sort", "", "sort by this `FIGURE`, after a + for the smallest first: "+
		strings.Join(report.Sorts(), ", "))
	flags.StringSlice("state", nil, "runs that ended in these states, such as failed,timeout")
	flags.Bool("gpu-only", false, "leave out the jobs that had no GPUs")
	flags.String("month", "", "count runs that ended in this `MONTH`, such as 2026-01, or last")
	flags.StringP("starttime", "S", "", "count runs that ended at this `TIME` or later")
	flags.StringP("endtime", "E", "", "count runs that ended before this `TIME` (default now)")
	flags.BoolP("allusers", "a", false, "everyone's jobs, as far as Slurm shows them")
	flags.BoolP("duplicates", "D", false, "with -j, also the older jobs that had those ids")
	flags.String("at", "", "with -j, the jobs that had those ids at this `TIME`, and not the latest")
	for _, s := range selectors {
		flags.StringSliceP(s.name, s.short, nil, s.usage)
	}
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if name == "cluster" { // sacct takes both
			name = "clusters"
		}
		return pflag.NormalizedName(name)
	})
	choices := map[string][]string{"by": report.Groupings, "sort": report.Sorts(), "state": report.States()}
	for name, words := range choices {
		_ = command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
	}
}

func flagText(flags *pflag.FlagSet, name string) string { return flags.Lookup(name).Value.String() }

func flagIsOn(flags *pflag.FlagSet, name string) bool { return flagText(flags, name) == "true" }

// queryOf turns the flags of the report command into a query.
func queryOf(flags *pflag.FlagSet, cfg config.Config) (q report.Query, err error) {
	q.Now = time.Now()
	q.By, err = groupingOf(flags)
	if err != nil {
		return q, err
	}
	q.Start, q.End, err = periodOf(flags, q.Now)
	if err != nil {
		return q, err
	}
	if err := applySettings(&q, cfg); err != nil {
		return q, err
	}
	q.Waste = flagIsOn(flags, "waste")
	if flags.Changed("sort") {
		q.Sort, err = report.ParseOrder(flagText(flags, "sort"), q)
		if err != nil {
			return q, err
		}
	}
	q.Tree, err = treeOf(flags, q.By)
	if err != nil {
		return q, err
	}
	if err := selectRuns(&q, flags); err != nil {
		return q, err
	}
	q.At, err = timeOfIDs(flags, q)
	return q, err
}

func applySettings(q *report.Query, cfg config.Config) (err error) {
	q.Cutover = cfg.Cutover
	q.Dates.NodeNow = cfg.Energy.Basis == api.NodeBasis
	q.Dates.Changes, err = cfg.BasisChanges()
	if err != nil {
		return err
	}
	q.Tariff, _ = tariff.Load(cfg.Tariff()) // only the runs tell whether a bad file is needed
	return nil
}

// treeOf reads Slurm's tree of accounts. It is nil unless --tree was given.
func treeOf(flags *pflag.FlagSet, by string) (*report.Tree, error) {
	if !flagIsOn(flags, "tree") {
		return nil, nil
	}
	if !flags.Changed("accounts") && !slices.Contains(strings.Split(by, ","), "account") {
		return nil, errors.New("--tree needs -A, or account among the keys of --by")
	}
	parents, err := slurm.AccountParents()
	if err != nil {
		return nil, fmt.Errorf("--tree: %w", err)
	}
	named, _ := flags.GetStringSlice("accounts")
	return &report.Tree{Parents: parents, Named: named}, nil
}

// selectRuns reads the flags that say which runs count.
func selectRuns(q *report.Query, flags *pflag.FlagSet) (err error) {
	for _, s := range selectors {
		values, _ := flags.GetStringSlice(s.name)
		switch {
		case !flags.Changed(s.name):
		case len(values) == 0:
			return fmt.Errorf("--%s is empty", s.name)
		case s.name == "jobs":
			q.Jobs = values
		case s.name == "clusters":
			q.Clusters = values
		case s.name == "accounts" && q.Tree != nil:
			q.Options = append(q.Options, "--accounts="+strings.Join(q.Tree.Accounts(), ","))
		default:
			q.Options = append(q.Options, "--"+s.name+"="+strings.Join(values, ","))
		}
	}
	allUsers := flagIsOn(flags, "allusers")
	if allUsers && !flags.Changed("user") {
		q.Options = append(q.Options, "--allusers")
	}
	q.Duplicates = flagIsOn(flags, "duplicates")
	asksForOthers := allUsers || flags.Changed("jobs") || flags.Changed("user")
	q.OwnOnly = os.Getuid() != 0 && !asksForOthers
	q.GPUOnly = flagIsOn(flags, "gpu-only") || q.Waste
	states, _ := flags.GetStringSlice("state")
	if flags.Changed("state") && len(states) == 0 {
		return errors.New("--state is empty")
	}
	q.States, err = report.ParseStates(states)
	return err
}

// hasEveryJob reports whether the query leaves out no job of its clusters.
func hasEveryJob(flags *pflag.FlagSet, q report.Query) bool {
	for _, s := range selectors {
		if s.name != "clusters" && flags.Changed(s.name) {
			return false
		}
	}
	return !q.OwnOnly && !q.GPUOnly && len(q.States) == 0
}

// timeOfIDs reads --at. It is zero if that was not given.
func timeOfIDs(flags *pflag.FlagSet, q report.Query) (time.Time, error) {
	if !flags.Changed("at") {
		return time.Time{}, nil
	}
	if len(q.Jobs) == 0 || q.Duplicates {
		return time.Time{}, errors.New("--at needs -j, and cannot go with -D")
	}
	at, err := report.ParseTime(flagText(flags, "at"), q.Now)
	if err != nil {
		return time.Time{}, fmt.Errorf("--at: %w", err)
	}
	return at, nil
}

// groupingOf gives the value of --by, or the default that suits the other flags.
func groupingOf(flags *pflag.FlagSet) (string, error) {
	by := flagText(flags, "by")
	switch {
	case by != "":
		return report.ParseBy(by)
	case flagIsOn(flags, "tree"):
		return "account", nil
	case strings.Contains(flagText(flags, "jobs"), "."):
		return "step", nil
	case flags.Changed("jobs") || flags.Changed("name"):
		return "job", nil
	default:
		return "user", nil
	}
}

// periodOf reads --month, or -S and -E. By default the period begins at midnight, or if jobs are named, as early as
// can be.
func periodOf(flags *pflag.FlagSet, now time.Time) (start, end time.Time, err error) {
	start, _ = report.ParseTime("today", now)
	if flags.Changed("jobs") {
		start = report.Beginning
	}
	end = now.Truncate(time.Second).Add(time.Second)
	for name, target := range map[string]*time.Time{"starttime": &start, "endtime": &end} {
		if !flags.Changed(name) {
			continue
		}
		if *target, err = report.ParseTime(flagText(flags, name), now); err != nil {
			return start, end, fmt.Errorf("--%s: %w", name, err)
		}
	}
	if flags.Changed("month") {
		if flags.Changed("starttime") || flags.Changed("endtime") {
			return start, end, errors.New("--month cannot go with -S or -E")
		}
		if start, end, err = report.ParseMonth(flagText(flags, "month"), now); err != nil {
			return start, end, fmt.Errorf("--month: %w", err)
		}
	}
	if start.Before(report.Beginning) {
		start = report.Beginning
	}
	if !start.Before(end) {
		const format = "the period from %s to %s is empty: give an earlier -S"
		return start, end, fmt.Errorf(format, start.Format(time.DateTime), end.Format(time.DateTime))
	}
	return start, end, nil
}
