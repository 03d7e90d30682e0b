package cli

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stepwatt/stepwatt/cgo/claim"
	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/render"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

func powerCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "power", Short: "Show each GPU's power limit and the reason for it, and the node's budget",
		Args: cobra.NoArgs,
	}
	sidecar := newClient(command)
	asJSON := command.Flags().Bool("json", false, "print the sidecar's answer as it is")
	command.RunE = func(command *cobra.Command, _ []string) error {
		return printAnswer(sidecar, "/v1/power", *asJSON, command.OutOrStdout(), sidecar.printLimits)
	}
	command.AddCommand(powerLimitCommand())
	return command
}

func powerLimitCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "limit WATTS|N%|off", Short: "Set or end a budget for the sum of this node's GPU limits, as root",
		Long: "Set or end a budget for the sum of this node's GPU limits. Only root may.\n\n" +
			"A percentage is of the sum of the GPUs' baselines. The budget replaces the last one that was set this " +
			"way, and survives restarts. It counts only while it is below node_cap_watts, which off leaves in " +
			"force. If it cannot be met, the GPUs go as low as they can, and the command fails.",
		Example: "  stepwatt power limit 1600 --dry-run\n  stepwatt power limit 80% --for 4h\n" +
			"  stepwatt power limit 1600 --until 18:00\n  stepwatt power limit off",
		Args: takes(1),
	}
	sidecar := newClient(command)
	flags := command.Flags()
	asJSON := flags.Bool("json", false, "print the sidecar's answer as it is")
	dryRun := flags.Bool("dry-run", false, "show the limits that would result, and change nothing")
	flags.String("for", "", "end the budget after `DURATION`, such as 4h or 1h30m")
	flags.String("until", "", "end the budget at `TIME`, such as 18:00 or 2026-01-31T18:00")
	command.MarkFlagsMutuallyExclusive("for", "until")
	command.RunE = func(command *cobra.Command, args []string) error {
		request, err := budgetRequest(args[0])
		if err != nil {
			return err
		}
		request.DryRun = *dryRun
		if request.Until, err = budgetEnd(command, time.Now()); err != nil {
			return err
		}
		if err := request.Check(); err != nil {
			return err
		}
		limits, body, err := post[api.Power](sidecar, "/v1/power/limit", request)
		if err != nil {
			return err
		}
		out := command.OutOrStdout()
		if *asJSON {
			_, err = out.Write(body)
			return errors.Join(err, budgetFailure(limits, request))
		}
		if request.DryRun {
			fmt.Fprint(out, "This is a dry run, which has changed nothing. The limits would be these.\n\n")
		}
		sidecar.printLimits(out, limits)
		if isOverruled(limits, request) {
			warn(command, "node_cap_watts is no higher than that, so it holds instead")
		}
		return budgetFailure(limits, request)
	}
	return command
}

func budgetRequest(text string) (api.BudgetRequest, error) {
	if strings.EqualFold(text, "off") {
		return api.BudgetRequest{Off: true}, nil
	}
	limit, ok := claim.ParseLimit(text)
	if !ok {
		const format = "the limit must be watts such as 1600, a percentage from 1%% to 100%%, or off, not %.80q"
		return api.BudgetRequest{}, fmt.Errorf(format, text)
	}
	return api.BudgetRequest{Watts: limit.Watts, Percent: limit.Percent}, nil
}

// budgetEnd is zero if neither flag is given. An empty one is a mistake, or an unset variable in a script would make
// the budget last for ever.
func budgetEnd(command *cobra.Command, now time.Time) (time.Time, error) {
	lasts, until := command.Flags().Lookup("for"), command.Flags().Lookup("until")
	switch {
	case lasts.Changed:
		duration, err := time.ParseDuration(lasts.Value.String())
		if err != nil || duration <= 0 {
			return time.Time{}, fmt.Errorf("--for must be a time such as 4h or 1h30m, not %.80q", lasts.Value)
		}
		return now.Add(duration), nil
	case until.Changed:
		return parseUntil(until.Value.String(), now)
	default:
		return time.Time{}, nil
	}
}

// parseUntil reads a date with its time, or a time of day, which means the next one after now.
func parseUntil(text string, now time.Time) (time.Time, error) {
	for _, layout := range []string{"15:04", time.TimeOnly} {
		clock, err := time.Parse(layout, text)
		if err != nil {
			continue
		}
		year, month, day := now.Date()
		end := time.Date(year, month, day, clock.Hour(), clock.Minute(), clock.Second(), 0, now.Location())
		if !end.After(now) {
			end = end.AddDate(0, 0, 1)
		}
		return end, nil
	}
	for _, layout := range []string{"2006-01-02T15:04", "2006-01-02T15:04:05", time.RFC3339} {
		end, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location())
		if err != nil {
			continue
		}
		if !end.After(now) {
			return time.Time{}, fmt.Errorf("--until %s has passed", text)
		}
		return end, nil
	}
	return time.Time{}, fmt.Errorf("--until must be a time such as 18:00 or 2026-01-31T18:00, not %.80q", text)
}

// isOverruled reports whether the budget in force is the configuration's, and not the one that was asked for.
func isOverruled(limits api.Power, request api.BudgetRequest) bool {
	if request.Off || limits.BudgetWatts == nil {
		return false
	}
	asked := request.Watts
	for _, limit := range limits.GPUs {
		if limit.BaselineWatts != nil {
			asked += *limit.BaselineWatts * request.Percent / 100
		}
	}
	return *limits.BudgetWatts <= asked-1 || limits.BudgetUntil.IsZero() != request.Until.IsZero()
}

func budgetFailure(limits api.Power, request api.BudgetRequest) error {
	over := term.Watts(limits.OverWatts)
	switch {
	case request.Off && !request.DryRun && keepsEndedBudget(limits):
		return errors.New("the budget has ended, but some GPUs keep its limits until they can be written")
	case limits.OverWatts == 0:
		return nil
	case request.DryRun:
		return fmt.Errorf("the budget cannot be met: the limits would be %s over it", over)
	default:
		return fmt.Errorf("the budget is set, but cannot be met: the limits are %s over it", over)
	}
}

// keepsEndedBudget reports whether a GPU is held down by a budget, though there is none.
func keepsEndedBudget(limits api.Power) bool {
	isHeldDown := func(limit api.PowerLimit) bool { return limit.By == api.CapByBudget }
	return limits.BudgetWatts == nil && slices.ContainsFunc(limits.GPUs, isHeldDown)
}

// printLimits names each GPU by its device file, or by its id if the sidecar does not give its status.
func (c *client) printLimits(out io.Writer, limits api.Power) {
	status, _, _ := c.status(http.MethodGet, "/v1/status")
	printTable(out, render.LimitRows(limits, status), "No GPUs are watched.")
	fmt.Fprintf(out, "\n%s\n", render.BudgetNote(limits))
}
