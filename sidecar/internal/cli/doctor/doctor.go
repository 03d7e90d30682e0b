// Package doctor checks a host's sensors, sidecar, plugin and Slurm configuration, and says how to mend what is
// wrong. It also measures how the GPUs' sensors behave, for bug reports. It changes nothing.
package doctor

import (
	"fmt"
	"os"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/daemon/config"
	"github.com/stepwatt/stepwatt/sidecar/internal/daemon/profiler"
)

// The verdicts. Only Fail makes the command fail.
const (
	OK   = "ok"
	Note = "note"
	Warn = "warn"
	Fail = "FAIL"
)

// Finding is the result of one check.
type Finding struct {
	Verdict string `json:"verdict"`
	Check   string `json:"check"`
	Detail  string `json:"detail"`
	Fix     string `json:"fix,omitempty"`
}

// Options say what to examine.
type Options struct {
	ConfigPath string
	SlurmDir   string // a proposed configuration, or "" for the running one
	Node       string // "" for those on this host
	Status     func() (api.Status, error)
}

// exam collects the findings of one run of the checks.
type exam struct {
	Options
	findings []Finding
	config   config.Config
	root     string // which holds proc, sys and dev
	isRoot   bool   // the user may read every sensor
}

func (e *exam) add(verdict, check, detail, fix string) {
	e.findings = append(e.findings, Finding{verdict, check, detail, fix})
}

func (e *exam) ok(check, format string, args ...any) {
	e.add(OK, check, fmt.Sprintf(format, args...), "")
}

// Examine runs every check that applies to this host.
func Examine(options Options) []Finding {
	e := &exam{Options: options, root: "/", isRoot: os.Geteuid() == 0}
	e.checkConfig()
	e.checkFactors(time.Now())
	s := e.readSlurm()
	if s != nil {
		e.checkSlurm(s)
	}
	nodes, compute := e.nodes(s)
	if !compute {
		e.add(Note, "node",
			"this host is no compute node, so it needs no sidecar; for one of another name, give --node", "")
		return e.findings
	}
	status := e.checkSidecar()
	found := status
	if found == nil {
		found = e.discoverGPUs()
	}
	parts := e.checkGPUs(found)
	e.checkPower(status)
	for _, node := range nodes {
		e.checkGres(s, node, parts)
	}
	if e.checkHost(status, found.GPUs) && s != nil {
		e.checkCPUTime(s, status)
		for _, node := range nodes {
			e.checkHoldings(s, node)
		}
	}
	return e.findings
}

// checkSlurm runs the checks that apply to every host of a cluster.
func (e *exam) checkSlurm(s *installation) {
	e.checkEnergyType(s)
	e.checkSwitch(s)
	e.checkStorage(s)
	e.checkEnforcement(s)
	e.checkTRES(s)
	e.checkGatherType(s)
	e.checkPrologFlags(s)
	e.checkTaskPlugin(s)
	e.checkLaunchParameters(s)
	e.checkGatherKeys(s)
	e.checkPluginFiles(s)
	e.checkPlugstack(s)
}

func (e *exam) checkConfig() {
	var err error
	path := e.configPath()
	if e.config, err = config.Load(e.ConfigPath); err != nil {
		e.config = config.Default()
		e.add(Fail, "stepwatt.toml", err.Error(), "correct it; `stepwatt daemon --check` tries it")
		return
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		e.ok("stepwatt.toml", "there is none, so the defaults hold")
	case info.Mode()&0o004 == 0:
		e.add(Fail, "stepwatt.toml", "users cannot read it, so their commands fail", "chmod 644 "+path)
	default:
		e.ok("stepwatt.toml", "%s", path)
	}
	_, err = profiler.ReadBase(e.config.Trace.BaseConfig)
	if err != nil && e.config.Trace.Enabled {
		e.add(Fail, "trace.base_config", err.Error(), "correct it, or no trace can be taken")
	}
}
