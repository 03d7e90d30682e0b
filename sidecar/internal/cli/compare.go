package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stepwatt/stepwatt/sidecar/internal/api/render"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

func compareCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "compare [ARRAY|JOB[.STEP]|FILE]...", Short: "Rank the runs of a sweep by energy or time",
		Long: "Rank runs, the best first, with the arguments, variables and caps in which they differ. " +
			"They can be an array's tasks,\n" +
			"jobs, steps, jobs of one name, or files from `stepwatt run --json`. " +
			"Runs that failed or were measured only in part stand apart.",
		Example: "  stepwatt compare 12\n  stepwatt compare 15,16,20.0 --per samples\n" +
			"  stepwatt compare --name sweep -S now-2days --html sweep.html\n  stepwatt compare runs/*.json",
	}
	records := newFinder(command)
	form := newOutput(command)
	flags := command.Flags()
	flags.StringSlice("name", nil, "also your jobs with these names")
	flags.StringP("starttime", "S", "", "with --name, jobs since this `TIME` (default "+namedSince+")")
	flags.StringP("endtime", "E", "", "with --name, jobs before this `TIME` (default now)")
	per := flags.String("per", "", "divide by the phases' `COUNT` of this name, such as samples")
	order := flags.String("sort", "energy", "rank by energy or time")
	page := flags.String("html", "", "write a page that plots them to `FILE`, or with -, to stdout")
	command.MarkFlagsMutuallyExclusive("html", "json", "parsable2", "csv")
	command.RunE = func(command *cobra.Command, args []string) error {
		if *order != "energy" && *order != "time" {
			return fmt.Errorf("--sort takes energy or time, not %.40q", *order)
		}
		entries, err := entriesOf(records, args)
		if err != nil {
			return err
		}
		if err := checkCount(entries, *per); err != nil {
			return err
		}
		comparison := render.Compare(entries, *per, *order == "time")
		switch {
		case flags.Changed("html"):
			return writeTo(command, *page, comparison.Page)
		case form.json:
			return term.JSON(command.OutOrStdout(), comparison)
		case form.wantsRows():
			table := form.table(command, render.ComparedHeader)
			for _, row := range comparison.Runs {
				table.Add(comparison.ComparedRow(row)...)
			}
			return table.Close()
		default:
			comparison.Print(command.OutOrStdout())
			return nil
		}
	}
	return command
}

// checkCount makes sure that some run has the count that --per names.
func checkCount(entries []render.Entry, per string) error {
	names := render.CountNames(entries)
	switch {
	case per == "" || slices.Contains(names, per):
		return nil
	case len(names) == 0:
		return errors.New("no run has a count for --per: give one with `stepwatt mark NAME --count samples=N`")
	default:
		return fmt.Errorf("no run has a count of %.40q: they have %s", per, term.Clip(strings.Join(names, ", "), 200))
	}
}
