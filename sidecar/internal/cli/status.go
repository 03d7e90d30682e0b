package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/render"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

func statusCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "status", Short: "Show this node's GPUs, host and running steps", Args: cobra.NoArgs,
	}
	sidecar := newClient(command)
	asJSON := command.Flags().Bool("json", false, "print the answer of /v1/status")
	command.RunE = func(command *cobra.Command, _ []string) error {
		return printAnswer(sidecar, "/v1/status", *asJSON, command.OutOrStdout(), printStatus)
	}
	return command
}

func printStatus(out io.Writer, status api.Status) {
	fmt.Fprintf(out, "stepwatt %s, up %s\n\n", term.Printable(status.Version), seconds(status.UptimeSeconds))

	gpus := [][]string{{"GPU", "NAME", "WATTS", "JOULES", "SCOPE", "METHOD", "HEALTH"}}
	for _, g := range status.GPUs {
		row := []string{render.GPULabel(g), g.Name, figure(g.Watts), figure(&g.Joules), g.Scope, g.Method, g.Health}
		gpus = append(gpus, row)
	}
	printTable(out, gpus, "No GPUs found.")
	limits := render.PowerNote(status)
	if limits != "" {
		fmt.Fprintln(out, limits)
	}
	fmt.Fprintln(out)

	if status.Host != nil {
		printHost(out, status)
	}

	steps := [][]string{stepHeader(status)}
	jobNames := map[uint32]string{}
	for _, job := range status.Jobs {
		jobNames[job.Job] = job.Name
	}
	for _, step := range status.Steps {
		steps = append(steps, stepRow(status, step, jobNames[step.Job]))
	}
	if status.OtherSteps == 0 {
		printTable(out, steps, "No steps are running.")
	} else {
		printTable(out, steps, "None of your steps is running.")
		fmt.Fprintf(out, "Steps of other users: %d\n", status.OtherSteps)
	}
	if status.Host != nil && len(status.Steps) > 0 {
		fmt.Fprintln(out, render.HostShareNote(*status.Host))
	}

	for i, warning := range render.Warnings(status) {
		if i == 0 {
			fmt.Fprintln(out)
		}
		fmt.Fprintln(out, "warning:", term.Printable(warning))
	}
}

func printHost(out io.Writer, status api.Status) {
	printTable(out, render.HostRows(*status.Host, term.Joules), "The host is not measured.")
	lag := render.LagNote(*status.Host)
	if lag != "" {
		fmt.Fprintln(out, lag)
	}
	if status.Host.NodeWatts != nil {
		fmt.Fprintf(out, "The whole node draws %s. ", term.Watts(*status.Host.NodeWatts))
	}
	fmt.Fprintf(out, "%s\n\n", render.DescribeBasis(status.Basis))
}

// stepHeader names the columns of stepRow.
func stepHeader(status api.Status) []string {
	figures := render.FigureColumns(status, "WATTS", "JOULES")
	method := "METHOD"
	if render.ShowsHost(status) {
		method = "GPU METHOD"
	}
	before := []string{"STEP", "USER", "GPUS", "ELAPSED"}
	return slices.Concat(before, figures, []string{method, "JOB NAME", "STEP NAME", "NOTES"})
}

func stepRow(status api.Status, step api.Usage, jobName string) []string {
	gpus, methods, notes := render.RunningStep(step)
	elapsed := time.Since(step.Start).Round(time.Second)
	return slices.Concat(
		[]string{step.Label(), term.UserName(step.UID), gpus, elapsed.String()},
		render.RunningFigures(status, step, figure, figure),
		[]string{methods, nameCell(jobName), nameCell(step.ShownName()), notes},
	)
}

func nameCell(name string) string { return term.Clip(cmp.Or(name, "-"), 20) }

func figure(value *float64) string {
	if value == nil {
		return "unknown"
	}
	return strconv.FormatFloat(*value, 'f', 0, 64)
}

func seconds(s float64) time.Duration {
	return time.Duration(s * float64(time.Second)).Round(time.Second)
}
