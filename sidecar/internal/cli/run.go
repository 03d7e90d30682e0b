package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/render"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/snapshot"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
	"github.com/stepwatt/stepwatt/sidecar/internal/cli/solo"
	"github.com/stepwatt/stepwatt/sidecar/internal/daemon/config"
)

func runCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "run [flags] -- COMMAND [ARG...]", DisableFlagsInUseLine: true,
		Short: "Run a command, and say what the GPUs and the host used meanwhile",
		Long: "Run a command, and say on stderr what the GPUs used meanwhile, whoever used it. " +
			"It needs no Slurm, sidecar or root.\n" +
			"Where their sensors' files can be read, it also says what the CPUs, the memory and the rest of the " +
			"machine used. That takes up to a second after the command ends.\n" +
			"Signals are passed on, and the exit status is the command's.",
		Example: "  stepwatt run --html train.html -- python train.py",
	}
	flags := command.Flags()
	loadConfig := configFlag(command)
	flags.SetInterspersed(false)
	flags.String("gpus", "", "measure this `LIST` of numbers or UUIDs "+
		"(default: CUDA_VISIBLE_DEVICES, HIP_VISIBLE_DEVICES, ROCR_VISIBLE_DEVICES or ZE_AFFINITY_MASK, or else all)")
	jsonPath := flags.String("json", "", "also write the record to `FILE`")
	pagePath := flags.String("html", "", "also write a page with charts to `FILE`")
	command.RunE = func(command *cobra.Command, argv []string) error {
		if len(argv) == 0 {
			return takes(1)(command, argv)
		}
		cfg, err := loadConfig()
		if err != nil {
			if flags.Changed("config") {
				return err
			}
			warn(command, "going by the defaults: %v", err)
			cfg = config.Default()
		}
		// A file that cannot be written is better found now than after the work.
		if err := errors.Join(checkWritable(*jsonPath), checkWritable(*pagePath)); err != nil {
			return err
		}
		// A closed stderr must not replace the command's exit status with SIGPIPE.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		record, exit, err := measure(command, cfg, argv)
		if err != nil {
			return err
		}
		if record != nil {
			rates := tariffOrWarn(command, cfg.Tariff().Between(record.Start, record.End))
			for _, line := range render.Summary(*record, rates) {
				warn(command, "%s", line)
			}
			err = saveRecord(command, rates, record, *jsonPath, *pagePath)
		}
		status := solo.EndLike(*exit)
		return exitWith{status, err}
	}
	return command
}

// saveRecord writes the record as JSON and as a page, to each path that is not "".
func saveRecord(command *cobra.Command, rates tariff.Tariff, record *api.Usage, jsonPath, pagePath string) error {
	var jsonErr, pageErr error
	if jsonPath != "" {
		priced := render.WithFootprint(*record, rates)
		jsonErr = writeTo(command, jsonPath, func(w io.Writer) error { return term.JSON(w, priced) })
	}
	if pagePath != "" {
		runs := render.Join([]api.Usage{*record})
		pageErr = writeTo(command, pagePath, func(w io.Writer) error { return render.Page(w, runs, rates) })
	}
	return errors.Join(jsonErr, pageErr)
}

// These are a shell's exit statuses for a command that it could not start.
const (
	cannotExecuteStatus = 126
	notFoundStatus      = 127
)

// measure runs the command even if there is nothing to measure. The record is then nil.
func measure(command *cobra.Command, cfg config.Config, argv []string) (*api.Usage, *snapshot.Exit, error) {
	env := map[string]string{}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	ran := snapshot.Describe(argv, env, cfg.Variables)
	ran.Directory, _ = os.Getwd()

	gpus := solo.Selection{List: flagText(command.Flags(), "gpus"), Environment: env}
	meter, err := solo.Start(cfg, gpus, ran)
	switch {
	case gpus.Refuses(err):
		return nil, nil, err
	case err != nil:
		warn(command, "running it unmeasured: %v", err)
	case meter.GPUProblem != nil:
		warn(command, "measuring the host alone: %v", meter.GPUProblem)
	}

	if meter != nil {
		offerMarks(command, meter)
	}

	ended, err := solo.Spawn(argv)
	switch {
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return nil, nil, exitWith{notFoundStatus, err}
	case err != nil:
		return nil, nil, exitWith{cannotExecuteStatus, err}
	case meter == nil:
		return nil, <-ended, nil
	}
	record := meter.Until(ended)
	return &record, record.Ran().Exit, nil
}

// offerMarks tells the command, through its environment, where to mark its phases.
func offerMarks(command *cobra.Command, meter *solo.Meter) {
	socket, err := meter.TakeMarks()
	if err == nil {
		err = os.Setenv(api.SocketVariable, socket)
	}
	if err != nil {
		warn(command, "its phases cannot be measured: %v", err)
	}
}

func checkWritable(path string) error {
	if path == "" || path == "-" {
		return nil
	}
	err := unix.Access(path, unix.W_OK)
	if errors.Is(err, fs.ErrNotExist) {
		err = unix.Access(filepath.Dir(path), unix.W_OK)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
