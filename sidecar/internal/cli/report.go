package cli

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
	"github.com/stepwatt/stepwatt/sidecar/internal/cli/report"
	"github.com/stepwatt/stepwatt/sidecar/internal/cli/statement"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/archive"
)

func reportCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "report", Short: "Add up energy, carbon, cost and GPU hours across the cluster", Args: cobra.NoArgs,
		Long: "Add up sacct's energy across the cluster. " +
			"Each run of a job counts once, in the period in which it ended.\n" +
			"As with sacct, the period begins at midnight unless jobs are named, " +
			"and users get their own jobs unless they give -a.",
		Example: "  stepwatt report -a --by account,user --month 2026-01\n" +
			"  stepwatt report -a --waste --by user -S now-7days\n  stepwatt report -j 12",
	}
	form := newOutput(command)
	loadConfig := configFlag(command)
	addQueryFlags(command)
	noArchive := command.Flags().Bool("no-archive", false,
		"do not look in the archive for each run's basis, its host's energy, or what it lacks")
	methods := command.Flags().Bool("methods", false, "print a paragraph for the methods section of a paper")
	pages := command.Flags().String("html", "", "write an index and a printable page for each account into `DIR`")
	for _, other := range []string{"json", "parsable2", "csv", "waste"} {
		command.MarkFlagsMutuallyExclusive("methods", other)
	}
	for _, other := range []string{"json", "parsable2", "csv", "waste", "methods", "sort"} {
		command.MarkFlagsMutuallyExclusive("html", other)
	}

	command.RunE = func(command *cobra.Command, _ []string) error {
		cfg, err := loadConfig()
		if err != nil {
			return err
		}
		q, err := queryOf(command.Flags(), cfg)
		if err != nil {
			return err
		}
		var result report.Result
		if cfg.ArchiveDir != "" && !*noArchive {
			records := openReportArchive(cfg.ArchiveDir)
			defer records.close()
			defer func() { records.warnOfUnchecked(command, result) }()
			q.Archive = records.find
			if hasEveryJob(command.Flags(), q) && (form.json || !form.wantsRows()) && !*methods {
				q.Meters = records.meters(command, q)
			}
		} else if q.Waste {
			return errors.New("--waste needs the archive, for busyness: set archive.dir, and omit --no-archive")
		}
		names := newNameCheck(command)
		w := report.Writer{
			Out: command.OutOrStdout(), Notes: command.ErrOrStderr(), Layout: form.layout(), NoHeader: form.noHeader,
		}
		write := w.Table
		switch {
		case command.Flags().Changed("html"):
			write = func(q report.Query, source report.Source) (report.Result, error) {
				return writeStatements(command, *pages, q, source)
			}
		case *methods:
			write = w.Methods
		case form.json:
			write = w.JSON
		}
		result, err = write(q, names.sacct)
		if err == nil || errors.Is(err, report.ErrNoSuchJob) {
			names.warnOfUnknown()
		}
		if err == nil && q.Tariff.Err() != nil {
			warn(command, "no run of this report needs a file that could not be read: %v", q.Tariff.Err())
		}
		return err
	}
	return command
}

func writeStatements(command *cobra.Command, dir string, q report.Query, source report.Source) (report.Result, error) {
	switch {
	case dir == "" || dir == "-":
		return report.Result{}, errors.New("--html takes a directory, as it writes several pages")
	case q.By == "step", command.Flags().Changed("by") && q.By != "account":
		return report.Result{}, errors.New("--html gives whole jobs by account, so it takes no other --by, and no step")
	}
	all, err := report.Gather(q, source)
	if err == nil {
		err = statement.Write(dir, all)
	}
	if err == nil {
		index := term.Printable(filepath.Join(dir, statement.Index))
		fmt.Fprintf(command.OutOrStdout(), "Wrote %s and %s.\n", index, term.Count(len(all.Accounts), "statement"))
	}
	return all.Result, err
}

// reportArchive looks runs up in the archive. A report goes on without the records that cannot be read.
type reportArchive struct {
	reader   *archive.Client // nil if it could not be opened
	firstErr error
}

func openReportArchive(dir string) *reportArchive {
	reader, err := archive.Open(dir)
	return &reportArchive{reader, err}
}

func (a *reportArchive) find(uid, job uint32, step string, curves bool) []api.Usage {
	if a.reader == nil {
		return nil
	}
	records, err := a.reader.Summaries(uid, job, step, curves)
	if err != nil {
		a.firstErr = cmp.Or(a.firstErr, err)
		return nil
	}
	return records
}

// meters reads what the nodes have published. It is nil if they have no history of the period.
func (a *reportArchive) meters(command *cobra.Command, q report.Query) *report.Meters {
	if a.reader == nil || q.By == "step" {
		return nil
	}
	history, err := a.reader.History(q.Start, q.End)
	if err != nil {
		warn(command, "not all of the nodes' meters could be read: %v", err)
	}
	if len(history.Nodes) == 0 {
		return nil
	}
	running, err := a.reader.AllRunning()
	if err != nil {
		warn(command, "not all of the running jobs could be read: %v", err)
	}
	return &report.Meters{History: history, Running: running}
}

func (a *reportArchive) close() {
	if a.reader != nil {
		a.reader.Close()
	}
}

func (a *reportArchive) warnOfUnchecked(command *cobra.Command, result report.Result) {
	if result.Unchecked == 0 {
		return
	}
	warn(command, "%s could not be checked for missing nodes: %v", term.Count(result.Unchecked, "run"),
		cmp.Or(a.firstErr, errors.New("the archive has no record that you may see")))
	if result.Misdated > 0 {
		warn(command, "the basis of such runs is from report.node_basis_since and report.gpu_basis_since, "+
			"which the archive shows to be wrong for %s", term.Count(result.Misdated, "other run"))
	}
}
