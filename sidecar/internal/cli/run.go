package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/config"
	"github.com/stepwatt/stepwatt/sidecar/internal/render"
	"github.com/stepwatt/stepwatt/sidecar/internal/snapshot"
	"github.com/stepwatt/stepwatt/sidecar/internal/solo"
	"github.com/stepwatt/stepwatt/sidecar/internal/term"
)

func runCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "run [flags] -- COMMAND [ARG...]", Short: "Run a command, and say what the GPUs used meanwhile", DisableFlagsInUseLine: true,
		Long: "Run a command, and say on stderr what the GPUs used meanwhile, whoever used it. It needs no Slurm, sidecar or root.\n" +
			"Signals are passed on, and the exit status is the command's.",
		Example: "  stepwatt run --html train.html -- python train.py",
	}
	flags, load := command.Flags(), configFlag(command)
	flags.SetInterspersed(false)
	flags.String("gpus", "", "measure this `LIST` of numbers or UUIDs (default CUDA_VISIBLE_DEVICES or its kin, or else all)")
	jsonPath := flags.String("json", "", "also write the record to `FILE`")
	pagePath := flags.String("html", "", "also write a page with charts to `FILE`")
	command.RunE = func(command *cobra.Command, argv []string) error {
		if len(argv) == 0 {
			return takes(1)(command, argv)
		}
		cfg, err := load()
		if err != nil {
			return err
		}
		// A file that cannot be written is better found now than after the work.
		for _, path := range []string{*jsonPath, *pagePath} {
			if path != "" {
				if err := writeTo(command, path, func(io.Writer) error { return nil }); err != nil {
					return err
				}
			}
		}
		record, exit, err := measure(command, cfg, argv)
		if err != nil {
			return err
		}
		if record != nil {
			for _, line := range render.Summary(*record, cfg.Factors) {
				warn(command, "%s", line)
			}
			for _, file := range []struct {
				path  string
				write func(io.Writer) error
			}{
				{*jsonPath, func(w io.Writer) error { return term.JSON(w, record) }},
				{*pagePath, func(w io.Writer) error { return render.Page(w, render.Join([]api.Usage{*record}), cfg.Factors) }},
			} {
				if file.path != "" {
					err = errors.Join(err, writeTo(command, file.path, file.write))
				}
			}
		}
		return exitWith{solo.EndLike(*exit), err}
	}
	return command
}

// measure runs the command even if there is nothing to measure. The record is then nil.
func measure(command *cobra.Command, cfg config.Config, argv []string) (*api.Usage, *snapshot.Exit, error) {
	env := map[string]string{}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	ran := snapshot.Describe(argv, env, cfg.Variables)
	ran.Directory, _ = os.Getwd()

	var gpus *string
	for _, name := range []string{"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"} {
		if list, set := env[name]; set {
			gpus = &list
		}
	}
	named := command.Flags().Lookup("gpus")
	if named.Changed {
		gpus = new(named.Value.String())
	}
	if named.Value.String() == "all" {
		gpus = nil
	}
	meter, trouble := solo.Start(cfg, gpus, ran)
	if named.Changed && errors.Is(trouble, solo.ErrUnknownGPU) {
		return nil, nil, trouble
	} else if errors.Is(trouble, solo.ErrUnknownGPU) {
		trouble = fmt.Errorf("%w; name them with --gpus", trouble)
	}
	if trouble != nil {
		warn(command, "running it unmeasured: %v", trouble)
	}

	ended, err := solo.Spawn(argv)
	switch {
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return nil, nil, exitWith{127, err}
	case err != nil:
		return nil, nil, exitWith{126, err}
	case meter == nil:
		return nil, <-ended, nil
	}
	record := meter.Until(ended)
	return &record, record.Ran().Exit, nil
}
