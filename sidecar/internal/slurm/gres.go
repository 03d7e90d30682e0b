package slurm

import (
	"cmp"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/gpu"
)

// Device is one of Slurm's GPUs: the device files that one GRES index stands for.
type Device []string

// Is reports whether the device is this part.
func (d Device) Is(part gpu.Part) bool {
	return slices.ContainsFunc(d, func(file string) bool {
		return slices.Contains(part.Files, file) || (file == part.File && !part.Instance)
	})
}

// detectedFiles says whose GPUs each AutoDetect finds.
var detectedFiles = map[string]string{"nvml": "/dev/nvidia", "nvidia": "/dev/nvidia", "rsmi": "/dev/dri/"}

// Devices lists the node's GPUs by GRES index, as slurmd does. The parts are those on the node, which
// is what AutoDetect finds.
func (c *NodeConf) Devices(parts []gpu.Part) []Device {
	offered := c.offered(len(parts))
	if c.autoDetect != "" {
		prefix, oneVendor := detectedFiles[c.autoDetect]
		parts = slices.DeleteFunc(slices.Clone(parts), func(p gpu.Part) bool {
			return c.autoDetect != "full" && (!oneVendor || !strings.HasPrefix(p.File, prefix))
		})
		return detect(offered, parts, c.autoDetect != "nvidia")
	}
	var devices []Device
	for _, r := range offered {
		if len(r.files) > 0 {
			devices = append(devices, r.files)
		}
	}
	return devices
}

// offered fills each of slurm.conf's quotas from gres.conf, in order. What is left of a quota becomes
// records without files, of which more than found could never be filled.
func (c *NodeConf) offered(found int) []record {
	var offered []record
	taken := make([]bool, len(c.records))
	for _, q := range c.quotas {
		for i, r := range c.records {
			if q.count > 0 && !taken[i] && (q.model == "" || q.model == r.model) {
				offered, taken[i] = append(offered, record{r.model, followLinks(r.files)}), true
				q.count--
			}
		}
		offered = append(offered, slices.Repeat([]record{{model: q.model}}, max(0, min(q.count, found)))...)
	}
	return offered
}

func followLinks(files []string) []string {
	var targets []string
	for _, file := range files {
		if target, err := filepath.EvalSymlinks(file); err == nil {
			file = target
		}
		targets = append(targets, file)
	}
	return targets
}

// detect matches records with parts. The result is in the vendor library's order where Slurm knows
// it, and otherwise in order of file name.
func detect(offered []record, parts []gpu.Part, libraryOrder bool) []Device {
	type placed struct {
		Device
		order int
	}
	free := slices.SortedFunc(slices.Values(parts), func(a, b gpu.Part) int { return compareFiles(filesOf(a), filesOf(b)) })
	// Records with files choose first, and then the longer type names, which match fewer models.
	slices.SortStableFunc(offered, func(a, b record) int {
		return cmp.Or(min(len(b.files), 1)-min(len(a.files), 1), len(b.model)-len(a.model))
	})

	var list []placed
	for _, r := range offered {
		i := slices.IndexFunc(free, func(p gpu.Part) bool {
			if len(r.files) > 0 {
				return Device(r.files).Is(p)
			}
			// A library that gives no model name leaves us nothing to rule the part out by.
			return p.Model == "" || strings.Contains(strings.ReplaceAll(strings.ToLower(p.Model), " ", "_"), r.model)
		})
		switch {
		case i >= 0 && libraryOrder:
			list = append(list, placed{filesOf(free[i]), free[i].Order})
		case i >= 0:
			list = append(list, placed{filesOf(free[i]), math.MaxInt})
		case len(r.files) > 0:
			list = append(list, placed{r.files, math.MaxInt})
		}
		if i >= 0 {
			free = slices.Delete(free, i, i+1)
		}
	}
	slices.SortStableFunc(list, func(a, b placed) int {
		return cmp.Or(cmp.Compare(a.order, b.order), compareFiles(a.Device, b.Device))
	})

	devices := make([]Device, len(list))
	for i, p := range list {
		devices[i] = p.Device
	}
	return devices
}

func filesOf(part gpu.Part) Device {
	if part.Instance {
		return append(Device{part.File}, part.Files...)
	}
	return Device{part.File}
}

// compareFiles puts /dev/nvidia2 before /dev/nvidia10.
func compareFiles(a, b Device) int {
	return slices.CompareFunc(a, b, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
}
