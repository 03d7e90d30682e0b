package solo

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/stepwatt/stepwatt/sidecar/internal/ledger"
	"github.com/stepwatt/stepwatt/sidecar/internal/sampler"
)

// ErrUnknownGPU means that a GPU was named wrongly.
var ErrUnknownGPU = errors.New("no such GPU")

// Selection says which GPUs to measure.
type Selection struct {
	List        string // of numbers or UUIDs, or "all"; with "", the environment decides
	Environment map[string]string
}

func (s Selection) choose(reports []sampler.Report) (held ledger.Holdings, how string, err error) {
	nvidia := openable(reports, "nvidia", 0)
	amd := openable(reports, "amd", len(nvidia))
	all := slices.Concat(nvidia, amd)
	if s.List != "" && s.List != "all" && len(all) > 0 {
		held.Metered, err = pick(all, s.List, reports)
		return held, "the list " + s.List, err
	}

	// Each variable numbers its own vendor's GPUs, HIP's among those that ROCR leaves. HIP also heeds CUDA's.
	variables := map[*[]ledger.Holding][]string{&nvidia: {"CUDA_VISIBLE_DEVICES"}, &amd: {"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"}}
	if len(nvidia) == 0 && s.Environment["ROCR_VISIBLE_DEVICES"]+s.Environment["HIP_VISIBLE_DEVICES"] == "" {
		variables[&amd] = variables[&nvidia]
	}
	var used []string
	for gpus, names := range variables {
		before := len(used)
		for _, name := range names {
			if list, set := s.Environment[name]; set && s.List == "" && len(*gpus) > 0 {
				if *gpus, err = pick(*gpus, list, reports); err != nil {
					return held, "", fmt.Errorf("%s: %w; name them with --gpus", name, err)
				}
				used = append(used, name)
			}
		}
		if len(used) > before {
			held.Metered = append(held.Metered, *gpus...)
		}
	}
	if used == nil {
		return ledger.Holdings{Metered: all}, "the device files that it may open", nil
	}
	return held, strings.Join(slices.Sorted(slices.Values(used)), " and "), nil
}

// openable numbers a vendor's GPUs that we may open, in their library's order.
func openable(reports []sampler.Report, vendor string, first int) (gpus []ledger.Holding) {
	for _, report := range reports {
		for i, part := range report.Parts {
			if report.Vendor == vendor && unix.Access(part.File, unix.R_OK) == nil {
				gpus = append(gpus, ledger.Holding{Index: part.Order, Sensor: report.ID, Scope: report.Scope, Size: part.Size, Part: i})
			}
		}
	}
	slices.SortStableFunc(gpus, func(a, b ledger.Holding) int { return a.Index - b.Index })
	for i := range gpus {
		gpus[i].Index = first + i
	}
	return gpus
}

// uuidsOf are its GPU's, and if it is a MIG instance, its own.
func uuidsOf(h ledger.Holding, reports []sampler.Report) []string {
	i := slices.IndexFunc(reports, func(r sampler.Report) bool { return r.ID == h.Sensor })
	return []string{h.Sensor, reports[i].Parts[h.Part].UUID}
}

func pick(gpus []ledger.Holding, list string, reports []sampler.Report) (picked []ledger.Holding, _ error) {
	for name := range strings.SplitSeq(list, ",") {
		name, before := strings.TrimSpace(name), len(picked)
		abbreviates := func(uuid string) bool { return len(name) > len("GPU-") && strings.HasPrefix(uuid, name) }
		for i, h := range gpus {
			if name == strconv.Itoa(i) || slices.ContainsFunc(uuidsOf(h, reports), abbreviates) {
				picked = append(picked, h)
			}
		}
		if len(picked) == before {
			return nil, fmt.Errorf("%w: %.60q is not a UUID of one here, or a number from 0 to %d", ErrUnknownGPU, name, len(gpus)-1)
		}
	}
	return picked, nil
}
