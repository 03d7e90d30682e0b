package doctor

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/render"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
	"github.com/stepwatt/stepwatt/sidecar/internal/power"
	"github.com/stepwatt/stepwatt/sidecar/wire"
)

const powerCheck = "power limits"

// checkPower says nothing on a node that has never had caps on. The status is nil if the sidecar does not answer.
func (e *exam) checkPower(status *api.Status) {
	runDir := filepath.Join(e.root, wire.RunDir)
	damaged := power.DamagedPath(runDir)
	if _, err := os.Stat(damaged); err == nil {
		e.add(Fail, powerCheck, "their journal was damaged, so a cap may have been taken for the admin's limit",
			"compare `stepwatt power` with the limits that you set, correct them, and delete "+damaged)
	}
	if status == nil {
		e.checkLimitsLeft(runDir)
	} else if !status.Paused {
		e.checkLimits(*status)
	}
}

// checkLimitsLeft finds the limits that a sidecar has left behind. Only root can read the journal.
func (e *exam) checkLimitsLeft(runDir string) {
	journal, _ := power.ReadJournal(runDir)
	changed := 0
	for _, entry := range journal.GPUs {
		if entry.Changed() {
			changed++
		}
	}
	gpus := term.Count(changed, "GPU")
	switch {
	case changed == 0:
	case journal.Settled:
		e.add(Warn, powerCheck, "a budget holds "+gpus+" down, and cannot end while no sidecar runs",
			"systemctl start stepwatt, or stepwatt daemon --reset-limits")
	default:
		e.add(Fail, powerCheck, "the sidecar has left "+gpus+" limited",
			"systemctl start stepwatt, or stepwatt daemon --restore-limits")
	}
}

func (e *exam) checkLimits(status api.Status) {
	state := cmp.Or(status.Power, &api.Power{})
	before := len(e.findings)
	for _, limit := range state.GPUs {
		isLimited := limit.By != "" || limit.CeilingMHz != 0
		if limit.Problem == "" || (!state.Enabled && !isLimited) {
			continue
		}
		label := limit.ID
		i := slices.IndexFunc(status.GPUs, func(g api.GPU) bool { return g.ID == limit.ID })
		if i >= 0 {
			label = render.GPULabel(status.GPUs[i])
		}
		e.add(Warn, powerCheck, label+": "+limit.Problem,
			"check that root can set its limit by hand, and that the unit has CAP_SYS_ADMIN and a writable /sys")
	}
	if state.OverWatts > 0 {
		e.add(Fail, powerCheck, fmt.Sprintf("they are %s over the budget", term.Watts(state.OverWatts)),
			"raise node_cap_watts, or stepwatt power limit off")
	}
	switch {
	case state.Enabled != e.config.Power.Enabled:
		e.add(Warn, powerCheck, "the sidecar has not taken up the change to power.enabled", "systemctl reload stepwatt")
	case state.Enabled && len(e.findings) == before:
		e.ok(powerCheck, "caps are on, for %s", term.Count(len(state.GPUs), "sensor"))
	}
}
