package cli

import (
	"cmp"
	"fmt"
	"io"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

func statusCommand() *cobra.Command {
	command := &cobra.Command{Use: "status", Short: "Show this node's GPUs and running steps", Args: cobra.NoArgs}
	sidecar := newClient(command)
	asJSON := command.Flags().Bool("json", false, "print the answer of /v1/status")
	command.RunE = func(command *cobra.Command, _ []string) error {
		return show(sidecar, "/v1/status", *asJSON, command.OutOrStdout(), printStatus)
	}
	return command
}

func printStatus(out io.Writer, status api.Status) {
	fmt.Fprintf(out, "stepwatt %s, up %s\n\n", printable(status.Version), seconds(status.UptimeSeconds))

	gpus := [][]string{{"GPU", "NAME", "WATTS", "JOULES", "SCOPE", "METHOD", "HEALTH"}}
	for _, g := range status.GPUs {
		gpus = append(gpus, []string{gpuLabel(g), g.Name, figure(g.Watts), figure(&g.Joules), g.Scope, g.Method, g.Health})
	}
	printTable(out, gpus, "No GPUs found.")
	fmt.Fprintln(out)

	steps := [][]string{{"STEP", "USER", "GPUS", "ELAPSED", "WATTS", "JOULES", "METHOD", "NOTES"}}
	for _, step := range status.Steps {
		steps = append(steps, stepRow(step))
	}
	if status.OtherSteps == 0 {
		printTable(out, steps, "No steps are running.")
	} else {
		printTable(out, steps, "None of your steps is running.")
		fmt.Fprintf(out, "Steps of other users: %d\n", status.OtherSteps)
	}

	for i, warning := range warnings(status) {
		if i == 0 {
			fmt.Fprintln(out)
		}
		fmt.Fprintln(out, "warning:", printable(warning))
	}
}

// gpuLabel is the sensor's first device file, and how many more it has.
func gpuLabel(g api.GPU) string {
	switch len(g.Files) {
	case 0:
		return g.ID
	case 1:
		return g.Files[0]
	default:
		return fmt.Sprintf("%s+%d", g.Files[0], len(g.Files)-1)
	}
}

func stepRow(step api.Usage) []string {
	var indexes []int
	var methods, notes []string
	var gap float64
	for _, sensor := range step.Sensors {
		indexes, methods, gap = append(indexes, sensor.Indexes...), append(methods, sensor.Method), max(gap, sensor.GapSeconds)
		if sensor.Doubtful {
			notes = []string{"doubtful"}
		}
	}
	if gap > 0 {
		notes = append(notes, "gap of "+seconds(gap).String())
	}
	if step.UnmeteredGPUs > 0 {
		notes = append(notes, fmt.Sprintf("%d GPUs have no sensor", step.UnmeteredGPUs))
	}
	if step.Partial {
		notes = append(notes, "partial")
	}
	if gate := step.Gate; gate != nil && gate.Verdict == "WAIT" && gate.Mode == "enforce" {
		notes = append(notes, "waiting")
	}
	slices.Sort(indexes)
	slices.Sort(methods)
	return []string{
		fmt.Sprintf("%d.%s", step.Job, step.Step), userName(step.UID),
		cmp.Or(strings.ReplaceAll(strings.Trim(fmt.Sprint(indexes), "[]"), " ", ","), "-"),
		time.Since(step.Start).Round(time.Second).String(), figure(step.Watts), figure(step.Joules),
		cmp.Or(strings.Join(slices.Compact(methods), ", "), "-"), strings.Join(notes, ", "),
	}
}

func warnings(status api.Status) []string {
	var all []string
	if status.Paused {
		all = append(all, "paused: nothing is read until `stepwatt resume`")
	}
	for _, library := range status.Libraries {
		for line := range strings.Lines(library.Problem) {
			all = append(all, library.Vendor+": "+strings.TrimSpace(line))
		}
	}
	for _, g := range status.GPUs {
		if g.Warning != "" {
			all = append(all, gpuLabel(g)+": "+g.Warning)
		}
	}
	store := status.Store
	if store.Problem != "" {
		all = append(all, fmt.Sprintf("cannot store to %s (%d records wait in memory): %s", store.Path, store.Waiting, store.Problem))
	}
	if store.Dropped > 0 {
		all = append(all, fmt.Sprintf("%d records were dropped before they could be stored", store.Dropped))
	}
	if store.SetAside != "" {
		all = append(all, "the state file was corrupt, and is kept as "+store.SetAside)
	}
	return all
}

// printTable prints the rows under the first, or if there are none, the other text.
func printTable(out io.Writer, rows [][]string, otherwise string) {
	if len(rows) == 1 {
		fmt.Fprintln(out, otherwise)
		return
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprint(table, printable(cell), "\t")
		}
		fmt.Fprintln(table)
	}
	_ = table.Flush() // into memory
	for line := range strings.Lines(text.String()) {
		fmt.Fprintln(out, strings.TrimRight(line, " \n"))
	}
}

func figure(value *float64) string {
	if value == nil {
		return "unknown"
	}
	return strconv.FormatFloat(*value, 'f', 0, 64)
}

func seconds(s float64) time.Duration {
	return time.Duration(s * float64(time.Second)).Round(time.Second)
}

func userName(uid *uint32) string {
	if uid == nil {
		return "unknown"
	}
	id := strconv.FormatUint(uint64(*uid), 10)
	if u, err := user.LookupId(id); err == nil {
		return u.Username
	}
	return id
}
