package slurm

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

// SlurmdsDir is the directory in which the plugin saves the command line of each slurmd that loads it. It is beside
// the stamp file, wire.SlurmdStamp.
const SlurmdsDir = "slurmds"

// Slurmd is what a slurmd's command line says of its node.
type Slurmd struct {
	Node    string `json:"node,omitempty"`    // -N, or "" if slurmd finds its own name
	Dynamic bool   `json:"dynamic,omitempty"` // -Z
	Conf    string `json:"conf,omitempty"`    // --conf
}

// NoteSlurmds adds to the copy how this host's slurmds were started, and whether the stamp file at this path exists.
func (c *ConfFiles) NoteSlurmds(stamp string) {
	c.Stamped = !modTime(stamp).IsZero()
	c.Slurmds = ReadSlurmds(filepath.Join(filepath.Dir(stamp), SlurmdsDir))
}

// ReadSlurmds reads the saved command lines. It gives the latest one for each node name, newest first. They can be
// trusted, because only root can write in the directory.
func ReadSlurmds(dir string) []Slurmd {
	type start struct {
		slurmd Slurmd
		at     time.Time
	}
	var starts []start
	paths, _ := filepath.Glob(filepath.Join(dir, "*.args"))
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			continue
		}
		commandLine := strings.Split(string(text), "\x00")
		starts = append(starts, start{parseSlurmd(commandLine[1:]), modTime(path)})
	}
	slices.SortStableFunc(starts, func(a, b start) int { return b.at.Compare(a.at) })

	var slurmds []Slurmd
	for _, s := range starts {
		replaced := slices.ContainsFunc(slurmds, func(later Slurmd) bool { return later.Node == s.slurmd.Node })
		if !replaced {
			slurmds = append(slurmds, s.slurmd)
		}
	}
	return slurmds
}

// longOptionsWithValue are slurmd's long options that take a value. slurmd uses getopt, so it also accepts the start
// of a name. "conf" must come before "conf-server", of which it is the start.
var longOptionsWithValue = []string{
	"conf", "authinfo", "ca-cert-file", "conf-server", "extra", "instance-id", "instance-type", "parameters",
}

// parseSlurmd reads slurmd's arguments, without the command's name.
func parseSlurmd(args []string) Slurmd {
	var s Slurmd
	for len(args) > 0 && args[0] != "--" {
		option, value, hasValue := s.parseOption(args[0])
		args = args[1:]
		valueIsNext := option != "" && !hasValue
		if valueIsNext && len(args) > 0 {
			value = args[0]
			args = args[1:]
		}
		switch option {
		case "N":
			s.Node = value
		case "conf":
			s.Conf = value
		}
	}
	return s
}

// parseOption reads one argument, which can hold several short options, as in -DZNn1. It sets Dynamic if -Z is among
// them. If the argument ends with an option that takes a value, it returns that option, and also the value if that is
// in the same argument.
func (s *Slurmd) parseOption(arg string) (option, value string, hasValue bool) {
	if strings.HasPrefix(arg, "--") {
		name, value, hasValue := strings.Cut(arg[2:], "=")
		i := slices.IndexFunc(longOptionsWithValue, func(long string) bool { return strings.HasPrefix(long, name) })
		if i < 0 {
			return "", "", false
		}
		return longOptionsWithValue[i], value, hasValue
	}
	if !strings.HasPrefix(arg, "-") {
		return "", "", false
	}
	for i, letter := range arg {
		switch letter {
		case 'Z':
			s.Dynamic = true
		case 'F': // its value is optional, so it is the rest of this argument and never the next one
			return "", "", false
		case 'd', 'f', 'L', 'n', 'N':
			value := arg[i+1:]
			return string(letter), value, value != ""
		}
	}
	return "", "", false
}

// slurmdOf gives the latest slurmd that may run as this node, or the zero value. One without -N may be any node.
func (c *ConfFiles) slurmdOf(node string) Slurmd {
	for _, s := range c.Slurmds {
		if s.Node == node || s.Node == "" {
			return s
		}
	}
	return Slurmd{}
}

// IsSlurmdName reports whether a process with this command name is a slurmd. On Debian, slurmd is a link to
// slurmd-wlm. The process takes that name when it is reconfigured, because it then executes its own binary again.
func IsSlurmdName(name string) bool {
	return name == "slurmd" || strings.HasPrefix(name, "slurmd-")
}

// RunningSlurmds lists the slurmd processes that are running.
func RunningSlurmds(procRoot string) (found []Slurmd) {
	for _, process := range slurmdProcesses(procRoot) {
		args, _ := process.CmdLine()
		if len(args) > 0 {
			found = append(found, parseSlurmd(args[1:]))
		}
	}
	return found
}

// SlurmdProcess finds a running slurmd, and searches again only once that one has gone.
type SlurmdProcess struct{ found []procfs.Proc }

// PID is 0 if no slurmd runs.
func (s *SlurmdProcess) PID(procRoot string) int {
	if len(s.found) == 0 || !isSlurmd(s.found[0]) {
		s.found = slurmdProcesses(procRoot)
	}
	if len(s.found) == 0 {
		return 0
	}
	return s.found[0].PID
}

func slurmdProcesses(procRoot string) []procfs.Proc {
	proc, err := procfs.NewFS(procRoot)
	if err != nil {
		return nil
	}
	processes, _ := proc.AllProcs()
	return slices.DeleteFunc(processes, func(process procfs.Proc) bool { return !isSlurmd(process) })
}

// isSlurmd counts only root's processes, because any user can give a process that name.
func isSlurmd(process procfs.Proc) bool {
	name, _ := process.Comm()
	if !IsSlurmdName(name) {
		return false
	}
	status, err := process.NewStatus()
	return err == nil && status.UIDs[0] == 0
}
