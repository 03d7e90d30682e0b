package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

const ourType = "acct_gather_energy/stepwatt"

// energyPlugins lists the names in an AcctGatherEnergyType.
func energyPlugins(list string) (names []string) {
	for item := range strings.SplitSeq(list, ",") {
		if name := strings.TrimPrefix(strings.TrimSpace(item), "acct_gather_energy/"); name != "" {
			names = append(names, name)
		}
	}
	return names
}

func onlyOurs(list string) bool { return slices.Equal(energyPlugins(list), []string{"stepwatt"}) }

func (e *exam) checkEnergyType(s *installation) {
	const key = "AcctGatherEnergyType"
	value := s.value(key)
	names, fix := energyPlugins(value), s.howToSet(key, ourType, onlyOurs)
	switch {
	case onlyOurs(value):
		e.ok(key, "%s", value)
	case slices.Contains(names, "stepwatt"):
		e.add(Fail, key, fmt.Sprintf("%s has a second energy plugin, and Slurm then sums a step's running totals", value), fix)
	default:
		e.add(Fail, key, fmt.Sprintf("it is %s, so sacct does not get stepwatt's figures", cmp.Or(value, "not set")), fix)
	}

	if s.running == nil { // the one that is to be replaced
		shown, _ := output("scontrol", "show", "config")
		names = append(names, energyPlugins(slurm.ParseShownConfig(shown)[strings.ToLower(key)])...)
	}
	for _, name := range names {
		if slices.Contains([]string{"ipmi", "rapl", "xcc", "pm_counters", "ibmaem"}, name) {
			e.add(Warn, "scope", fmt.Sprintf("%s measures the whole node or its CPUs, but stepwatt's totals are the GPUs' alone, so sacct's figures will change their meaning", name),
				"tell those who bill from them, and set report.cutover to the date and time of the switch")
			return
		}
	}
	e.add(Note, "scope", "stepwatt's totals are the GPUs' alone; any older ones from IPMI or RAPL were the node's or its CPUs'", "")
}

func has(list string, wanted ...string) bool {
	return slices.ContainsFunc(strings.Split(strings.ToLower(list), ","), func(item string) bool { return slices.Contains(wanted, item) })
}

func (e *exam) checkSettings(s *installation) {
	adding := func(key, item string) string { return strings.TrimPrefix(s.Get(key).Value+","+item, ",") }
	for _, rule := range []struct {
		verdict, key, value, otherwise string
		good                           func(string) bool
	}{
		{Fail, "JobAcctGatherType", "jobacct_gather/linux", "Slurm reads no step's energy", func(v string) bool { return has(strings.TrimPrefix(v, "jobacct_gather/"), "linux", "cgroup") }},
		// X11 and RunInJob imply it.
		{Fail, "PrologFlags", adding("PrologFlags", "Contain"), "without Contain, a job's row leaves out its batch script", func(v string) bool { return has(v, "contain", "x11", "runinjob") }},
		{Warn, "AccountingStorageTRES", adding("AccountingStorageTRES", "gres/gpu"), "`stepwatt report` has no GPU hours, and cannot notice a GPU job that was not measured", func(v string) bool { return strings.Contains(v, "gres/gpu") }},
	} {
		if value := s.value(rule.key); rule.good(value) {
			e.ok(rule.key, "%s", value)
		} else {
			e.add(rule.verdict, rule.key, fmt.Sprintf("it is %s: %s", cmp.Or(value, "not set"), rule.otherwise), s.howToSet(rule.key, rule.value, rule.good))
		}
	}
	if has(s.value("LaunchParameters"), "slurmstepd_memlock_all") {
		e.add(Warn, "LaunchParameters", "slurmstepd_memlock_all locks about 85 MB of Go's mappings for each step", "use slurmstepd_memlock instead")
	}
}

// checkGatherKeys goes by the files, which is what Slurm will start with next. Only the IPMI and XCC
// plugins have keys that begin with Energy.
func (e *exam) checkGatherKeys(s *installation) {
	names := energyPlugins(s.Get("AcctGatherEnergyType").Value)
	owned, left := slices.Contains(names, "ipmi") || slices.Contains(names, "xcc"), 0
	for _, key := range s.GatherKeys {
		if !strings.HasPrefix(key.Key, "energy") {
			continue
		}
		if left++; owned {
			e.add(Warn, "acct_gather.conf", fmt.Sprintf("%s will stop Slurm from starting once its plugin is replaced", key.Key), "delete it from "+key.Where+" as you switch")
		} else {
			e.add(Fail, "acct_gather.conf", fmt.Sprintf("no plugin in use knows %s, so Slurm will not start", key.Key), "delete it from "+key.Where)
		}
	}
	if left == 0 {
		e.ok("acct_gather.conf", "no keys of another energy plugin")
	}
}
