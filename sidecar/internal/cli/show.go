package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/stepwatt/stepwatt/sidecar/internal/api/render"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

func showCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "show JOB[.STEP]", Short: "Show what a job or a step used, and on what", Args: takes(1),
		Long: "Show what a job or a step used, and on what. " +
			"The records come from this node's sidecar, and from the archive\n" +
			"if there is one. An array's task is written 12_3.",
		Example: "  stepwatt show 12\n  stepwatt show 12.0 --explain\n  stepwatt show 12_3 --html job.html",
	}
	records := newFinder(command)
	form := newOutput(command)
	explain := command.Flags().Bool("explain", false, "derive sacct's figure, the carbon and the cost")
	methods := command.Flags().Bool("methods", false, "write a paragraph for the methods section of a paper")
	onlyPhases := command.Flags().Bool("phases", false, "list only the phases, joined over nodes")
	page := command.Flags().String("html", "", "write a page with charts to `FILE`, or with -, to stdout")
	command.MarkFlagsMutuallyExclusive("explain", "methods", "html", "json", "parsable2", "csv")
	command.MarkFlagsMutuallyExclusive("explain", "methods", "html", "phases")
	command.RunE = func(command *cobra.Command, args []string) error {
		needs := firstStepsAndCount
		if command.Flags().Changed("html") || form.json || form.wantsRows() || *onlyPhases {
			needs = everyStep
		} else if *explain || *methods {
			needs = firstSteps
		}
		runs, err := records.find(args[0], needs)
		if err != nil {
			return err
		}
		out := command.OutOrStdout()
		if *onlyPhases {
			return showPhases(command, form, runs)
		}
		if form.wantsRows() {
			table := form.table(command, render.RecordHeader)
			for _, record := range render.Records(runs) {
				table.Add(render.RecordRow(record)...)
			}
			return table.Close()
		}
		rates, ratesErr := records.tariff(runs...)
		switch {
		case command.Flags().Changed("html"):
			err = writeTo(command, *page, func(w io.Writer) error { return render.Page(w, runs, rates) })
		case *explain:
			for _, run := range runs {
				derived := render.Explain(out, run)
				fmt.Fprintf(out, "%s\n\n", compareWithSacct(run, derived))
				render.ExplainFootprint(out, run, derived, rates)
			}
		case *methods:
			fmt.Fprintln(out, render.MethodsOf(runs, rates).Paragraph())
			if array := runs[len(runs)-1].Array(); array != "" {
				warn(command, "this is one task of an array. For all of them: stepwatt report -j %s --methods", array)
			}
		case form.json:
			err = term.JSON(out, render.RecordsWithFootprints(runs, rates))
		default:
			render.Show(out, runs, rates)
		}
		return errors.Join(err, ratesErr)
	}
	return command
}
