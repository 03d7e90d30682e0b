package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/stepwatt/stepwatt/sidecar/internal/daemon"
	"github.com/stepwatt/stepwatt/sidecar/internal/daemon/config"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/archive"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/store"
)

// badConfigStatus is EX_CONFIG, after which systemd does not try again.
const badConfigStatus = 78

func daemonCommand() *cobra.Command {
	var path string
	var check, restore, reset bool
	command := &cobra.Command{
		Use: "daemon", Short: "Run this node's sidecar", Args: cobra.NoArgs,
		Long: "Run this node's sidecar, as root, until SIGTERM or SIGINT. SIGHUP reloads the configuration.",
		RunE: func(command *cobra.Command, _ []string) error {
			if check {
				return checkConfig(command, path)
			}
			if restore || reset {
				return daemon.RestoreLimits(path, reset)
			}
			err := daemon.Run(path)
			if errors.As(err, new(daemon.ConfigError)) {
				return exitWith{badConfigStatus, err}
			}
			return err
		},
	}
	command.Flags().StringVar(&path, "config", "", "read `FILE` instead of "+config.DefaultPath)
	command.Flags().BoolVar(&check, "check", false, "only check the configuration")
	command.Flags().BoolVar(&restore, "restore-limits", false, "only lift the jobs' caps that a sidecar left behind")
	command.Flags().BoolVar(&reset, "reset-limits", false, "only lift those and the budget, while no sidecar runs")
	command.MarkFlagsMutuallyExclusive("check", "restore-limits", "reset-limits")
	return command
}

// checkConfig also reads the files that only the sidecar needs.
func checkConfig(command *cobra.Command, path string) error {
	cfg, err := config.Load(path)
	if err != nil {
		return err
	}
	// Each reload starts with this check, and a bad download must not hold up the other settings.
	tariffOrWarn(command, cfg.Tariff())
	return cfg.Sources.CheckFiles()
}

// checkStateCommand lets the daemon check its state file in a process of its own.
func checkStateCommand() *cobra.Command {
	return &cobra.Command{
		Use: daemon.CheckStateCommand + " DIR", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error { return store.Check(args[0]) },
	}
}

// archiveWorkerCommand is the process that the daemon starts to write the archive.
func archiveWorkerCommand() *cobra.Command {
	return &cobra.Command{
		Use: archive.WorkerCommand, Hidden: true, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return archive.Work(command.InOrStdin(), command.OutOrStdout())
		},
	}
}
