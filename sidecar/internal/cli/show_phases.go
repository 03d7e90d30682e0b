package cli

import (
	"github.com/spf13/cobra"

	"github.com/stepwatt/stepwatt/sidecar/internal/api/render"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

func showPhases(command *cobra.Command, form *output, runs []render.Run) error {
	switch {
	case form.json:
		return term.JSON(command.OutOrStdout(), render.PhasesByStep(runs))
	case form.wantsRows():
		table := form.table(command, render.PhaseHeader)
		for _, phase := range render.PhasesByStep(runs) {
			table.Add(phase.Row()...)
		}
		return table.Close()
	}
	render.ShowPhases(command.OutOrStdout(), runs)
	return nil
}
