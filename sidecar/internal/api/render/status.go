package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

// GPULabel is the sensor's first device file, and how many more it has.
func GPULabel(g api.GPU) string {
	switch len(g.Files) {
	case 0:
		return g.ID
	case 1:
		return g.Files[0]
	default:
		return fmt.Sprintf("%s+%d", g.Files[0], len(g.Files)-1)
	}
}

// RunningStep sums up a step's sensors in a few words each.
func RunningStep(step api.Usage) (gpus, methods, notes string) {
	var indexes []int
	var allMethods, allNotes []string
	var gap float64
	for _, sensor := range step.Sensors {
		indexes = append(indexes, sensor.Indexes...)
		allMethods = append(allMethods, sensor.Method)
		gap = max(gap, sensor.GapSeconds)
	}
	allNotes = append(allNotes, doubtLabel(step))
	if !hasGPUs(step) {
		allNotes = append(allNotes, "no GPU")
	}
	if gap > 0 {
		allNotes = append(allNotes, "gap of "+term.Seconds(gap))
	}
	if step.UnmeteredGPUs != 0 {
		allNotes = append(allNotes, counted(step.UnmeteredGPUs, "GPU has", "GPUs have")+" no sensor")
	}
	allNotes = append(allNotes, unlessZero("host %s", Run{Records: []api.Usage{step}}.hostMarks()))
	if step.Partial {
		allNotes = append(allNotes, "partial")
	}
	gate := step.Gate
	if gate != nil && gate.Verdict == "WAIT" && gate.Mode == "enforce" {
		allNotes = append(allNotes, "waiting")
	}
	slices.Sort(allMethods)
	return Indexes(indexes), cmp.Or(join(slices.Compact(allMethods)...), "-"), join(allNotes...)
}

// Warnings say what is wrong on the node.
func Warnings(status api.Status) []string {
	var all []string
	if status.Paused {
		all = append(all, "paused: nothing is read until `stepwatt resume`")
	}
	for _, library := range status.Libraries {
		for line := range strings.Lines(library.Problem) {
			all = append(all, library.Vendor+": "+strings.TrimSpace(line))
		}
	}
	for _, g := range status.GPUs {
		if g.Warning != "" {
			all = append(all, GPULabel(g)+": "+g.Warning)
		}
	}
	all = append(all, powerWarnings(status)...)
	all = append(all, hostWarnings(status)...)
	if status.SlurmConfProblem != "" {
		all = append(all, status.SlurmConfProblem)
	}
	all = append(all, storeWarnings(status.Store)...)
	archive := status.Archive
	if archive != nil && archive.Problem != "" {
		backlog := counted(archive.Backlog, "record waits", "records wait")
		all = append(all, fmt.Sprintf("cannot archive to %s (%s): %s", archive.Dir, backlog, archive.Problem))
	}
	return all
}

func storeWarnings(store api.Store) (warnings []string) {
	if store.Problem != "" {
		backlog := counted(store.Waiting, "record waits", "records wait") + " in memory"
		warnings = append(warnings, fmt.Sprintf("cannot store to %s (%s): %s", store.Path, backlog, store.Problem))
	}
	if store.Dropped > 0 {
		dropped := counted(store.Dropped, "record was dropped before it", "records were dropped before they")
		warnings = append(warnings, dropped+" could be stored")
	}
	if store.SetAside != "" {
		warnings = append(warnings, "the state file was corrupt, and is kept as "+store.SetAside)
	}
	if store.Problem != "" && store.Waiting > store.Spooled {
		onlyInMemory := term.Count(store.Waiting-store.Spooled, "record")
		warnings = append(warnings, "a restart of the sidecar would lose "+onlyInMemory)
	}
	if store.Problem != "" && store.Spooled > 0 {
		warnings = append(warnings, "a reboot would lose "+term.Count(store.Waiting, "record"))
	}
	if store.Unreadable > 0 {
		warnings = append(warnings, "skipped "+term.Count(store.Unreadable, "damaged record")+" in the state file")
	}
	if store.Restored != "" {
		warnings = append(warnings, store.Restored)
	}
	return warnings
}
