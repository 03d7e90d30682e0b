// Package cli is the stepwatt command: its subcommands, their flags and help, and the client of the sidecar's
// status socket. The larger subcommands do their work in the packages below it.
package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

// Root is the command, with all of its subcommands.
func Root() *cobra.Command {
	root := &cobra.Command{
		Use: "stepwatt", Short: "Energy accounting and step admission for Slurm", Version: api.Version,
		SilenceUsage: true, SilenceErrors: true,
	}
	root.AddCommand(
		showCommand(), diffCommand(), compareCommand(), reportCommand(), topCommand(), runCommand(),
		markCommand(), traceCommand(), psCommand(),
		doctorCommand(), daemonCommand(), statusCommand(), governorCommand(), powerCommand(), checkCommand(),
		pauseCommand(), resumeCommand(), archiveCommand(), checkStateCommand(),
		archiveWorkerCommand(), checkRemovalCommand(),
	)
	return root
}

// exitWith is an error that asks for an exit status of its own. If its cause is nil, nothing is printed.
type exitWith struct {
	status int
	cause  error
}

func (e exitWith) Error() string { return fmt.Sprint(e.cause) }

// Run runs a command line, and returns its exit status.
func Run(args []string, stdout, stderr io.Writer) int {
	root := Root()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.Execute()
	if err == nil {
		return 0
	}
	exit, own := errors.AsType[exitWith](err)
	if !own {
		exit = exitWith{1, err}
	}
	if exit.cause != nil {
		lines := strings.Split(strings.TrimSpace(err.Error()), "\n")
		for i, line := range lines {
			lines[i] = term.Printable(strings.ReplaceAll(line, "\t", "  "))
		}
		fmt.Fprintln(stderr, "stepwatt:", strings.Join(lines, "\n"))
	}
	return exit.status
}
