package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/render"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
	"github.com/stepwatt/stepwatt/sidecar/internal/daemon/config"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/archive"
)

// jobFrames draws the current run of a job.
func jobFrames(records *finder, job string, palette term.Palette) frames {
	return func(int, int) ([]string, error) {
		runs, err := records.find(job, latestSteps)
		if err != nil {
			return nil, err
		}
		return render.JobFrame(render.CurrentRun(runs), palette), nil
	}
}

// fleetFrames draws every node. A file that cannot be read is a warning under the heading.
func fleetFrames(cfg config.Config, palette term.Palette) frames {
	return func(_, height int) ([]string, error) {
		fleet, err := readFleet(cfg)
		if len(fleet.Nodes) == 0 {
			return nil, err
		}
		const shareOfScreen = 6 // for each of the three tables above the nodes'
		mostRows := 0
		if height > 0 {
			mostRows = max(1, height/shareOfScreen-1)
		}
		lines := render.FleetFrame(fleet, palette, mostRows)
		if err != nil {
			warning := term.Printable("Some nodes or jobs are missing: " + err.Error())
			lines = slices.Insert(lines, 1, palette.Warning(warning))
		}
		return lines, nil
	}
}

// readFleet gives at least one node, or an error, or both.
func readFleet(cfg config.Config) (api.Fleet, error) {
	if cfg.ArchiveDir == "" {
		return api.Fleet{}, errors.New("--cluster reads the archive: set archive.dir in " + config.DefaultPath)
	}
	reader, err := archive.Open(cfg.ArchiveDir)
	if err != nil {
		return api.Fleet{}, err
	}
	defer reader.Close()
	fleet, err := reader.Fleet()
	if len(fleet.Nodes) == 0 && err == nil {
		const format = "no node has published to %s: check `stepwatt status` on one, and that its slurmd has started"
		err = fmt.Errorf(format, cfg.ArchiveDir)
	}
	return fleet, err
}

func printFleetJSON(command *cobra.Command, cfg config.Config) error {
	fleet, err := readFleet(cfg)
	if len(fleet.Nodes) == 0 {
		return err
	}
	if err != nil {
		warn(command, "some nodes or jobs are missing: %v", err)
	}
	return term.JSON(command.OutOrStdout(), fleet)
}
