// Package cli is the stepwatt command.
package cli

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/config"
	"github.com/stepwatt/stepwatt/sidecar/internal/daemon"
	"github.com/stepwatt/stepwatt/sidecar/internal/store"
)

// Run runs a command line, and returns its exit status.
func Run(args []string, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use: "stepwatt", Short: "GPU energy accounting and step admission for Slurm", Version: api.Version,
		SilenceUsage: true, SilenceErrors: true,
	}
	root.AddCommand(daemonCommand(), statusCommand(), governorCommand(), checkCommand(), pauseCommand(), resumeCommand(), checkStateCommand())
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	if err := root.Execute(); err != nil {
		lines := strings.Split(strings.TrimSpace(err.Error()), "\n")
		for i, line := range lines {
			lines[i] = printable(strings.ReplaceAll(line, "\t", "  "))
		}
		fmt.Fprintln(stderr, "stepwatt:", strings.Join(lines, "\n"))
		if _, ok := errors.AsType[cannotTell](err); ok {
			return 2
		}
		return 1
	}
	return 0
}

func daemonCommand() *cobra.Command {
	var path string
	var check bool
	command := &cobra.Command{
		Use: "daemon", Short: "Run this node's sidecar", Args: cobra.NoArgs,
		Long: "Run this node's sidecar, as root, until SIGTERM or SIGINT. SIGHUP reloads the configuration.",
		RunE: func(*cobra.Command, []string) error {
			if check {
				_, err := config.Load(path)
				return err
			}
			return daemon.Run(path)
		},
	}
	command.Flags().StringVar(&path, "config", "", "read `FILE` instead of "+config.DefaultPath)
	command.Flags().BoolVar(&check, "check", false, "only check the configuration")
	return command
}

// checkStateCommand is for the daemon's own use.
func checkStateCommand() *cobra.Command {
	return &cobra.Command{
		Use: daemon.CheckStateCommand + " DIR", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error { return store.Check(args[0]) },
	}
}

func pauseCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "pause", Short: "Let go of the GPU drivers, to reload one or change MIG", Args: cobra.NoArgs,
	}
	sidecar := newClient(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		status, _, err := sidecar.status(http.MethodPost, "/v1/pause")
		if err == nil {
			fmt.Fprintf(command.OutOrStdout(), "Paused, with %d steps running. Nothing is read until `stepwatt resume`.\n", len(status.Steps))
		}
		return err
	}
	return command
}

func resumeCommand() *cobra.Command {
	command := &cobra.Command{Use: "resume", Short: "Find the GPUs anew after a pause", Args: cobra.NoArgs}
	sidecar := newClient(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		status, _, err := sidecar.status(http.MethodPost, "/v1/resume")
		if err == nil {
			printStatus(command.OutOrStdout(), status)
		}
		return err
	}
	return command
}

// printable spells out whatever a terminal would act on.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
