package cli

import (
	"github.com/spf13/cobra"

	"github.com/stepwatt/stepwatt/sidecar/internal/api/render"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
)

// tariff reads the factors for runs that were found. If a file is bad, what depends on it is unknown: the caller
// shows the rest, and then fails with the error.
func (f *finder) tariff(runs ...render.Run) (tariff.Tariff, error) {
	return tariff.Load(f.config.Tariff().Between(render.TimeOf(runs...)))
}

// tariffOrWarn is for a command that must not fail because of a file of factors.
func tariffOrWarn(command *cobra.Command, settings tariff.Settings) tariff.Tariff {
	rates, err := tariff.Load(settings)
	if err != nil {
		warn(command, "%v", err)
	}
	return rates
}
