package slurm

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Build is the Slurm that is installed. The zero value is a recent one that has every plugin.
type Build struct {
	Release    string // such as 24.11
	PluginDirs []string
}

// ReadBuild reads what the plugin has noted as slurmd loaded it: the release, a space, and its directory.
func ReadBuild(stamp string) Build {
	text, _ := os.ReadFile(stamp)
	release, dir, _ := strings.Cut(string(text), " ")
	return Build{release, filepath.SplitList(dir)}
}

// lacks reports whether Slurm was built without an AutoDetect.
func (b Build) lacks(autoDetect string) bool {
	has := func(name string) bool {
		return slices.ContainsFunc(b.PluginDirs, func(dir string) bool {
			_, err := os.Stat(filepath.Join(dir, "gpu_"+name+".so"))
			return err == nil
		})
	}
	return has("generic") && !has(autoDetect)
}

// interleavesMIG reports whether it numbers every GPU's first MIG instance before any second one.
// Later releases, from 23.02.7, put the instances after the whole GPUs.
func (b Build) interleavesMIG() bool { return b.Release != "" && b.Release < "23.02" }
