package render

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/snapshot"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

var someFactors = tariff.Fixed(units.Factors{GramsPerKWh: 360, PricePerKWh: 3.6, Currency: "EUR"})

func share(part, source string, idle, active, allIdle, all float64) api.HostPartUsage {
	return api.HostPartUsage{
		Part: part, Source: source, Method: api.EstimatedShare, Joules: new(idle + active),
		IdleJoules: &idle, ActiveJoules: &active, PartIdleJoules: &allIdle, PartJoules: &all,
	}
}

// sharing is a job of 10 s that used 6,500 J on its GPUs and 1,600 J of a shared host. Each change is applied before
// the sums are made.
func sharing(basis api.Basis, changes ...func(*api.Usage)) api.Usage {
	u := record("n1", "", 0, 0, 6500)
	u.End = u.Start.Add(10 * time.Second)
	u.Snapshot.Step.NodeCount = 1
	u.Basis = basis
	u.GPUJoules = new(6500.0)
	u.Host = &api.HostUsage{
		Parts: []api.HostPartUsage{
			share(api.CPUPart, "rapl", 250, 500, 1000, 3000),
			share(api.DRAMPart, "rapl", 100, 50, 200, 400),
			share(api.RestPart, "dcmi", 600, 100, 1200, 1600),
		},
		Held:        api.Resources{Cores: 16, MemoryBytes: 128 << 30, GPUs: 3},
		Allocatable: api.Resources{Cores: 64, MemoryBytes: 256 << 30, GPUs: 4},
		CPUSeconds:  new(100.0), NodeCPUSeconds: new(400.0), CPUTimeFrom: "cgroup",
	}
	for _, change := range changes {
		change(&u)
	}
	for _, part := range hostOf(u).Parts {
		if part.Joules != nil {
			u.HostJoules = new(valueOr(u.HostJoules, 0) + *part.Joules)
		}
	}
	u.Joules = u.GPUJoules
	if basis == api.NodeBasis && u.HostJoules != nil {
		u.Joules = new(valueOr(u.GPUJoules, 0) + *u.HostJoules)
	}
	if !hasGPUs(u) && valueOr(u.Joules, 0) == 0 {
		u.ZeroReason = noGPU
	}
	return u
}

func withoutGPUs(u *api.Usage) {
	u.Sensors = nil
	u.GPUJoules = new(0.0)
}

func withoutHost(u *api.Usage) { u.Host = nil }

func lacking(part int) func(*api.Usage) {
	return func(u *api.Usage) { u.Host.Parts[part] = api.HostPartUsage{Part: hostParts[part], Method: "none"} }
}

var withoutMeter = lacking(2)

func onNode(name string) func(*api.Usage) {
	return func(u *api.Usage) {
		u.Node = name
		u.Snapshot.Step.NodeCount = 2
	}
}

func asStep(u *api.Usage) {
	u.Step = "0"
	u.Host.Held = api.Resources{Cores: 8}
	u.Host.JobCores = 16
}

// squeezed makes one space of each run of them, so that a test need not know the widths of columns.
func squeezed(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' }), " ")
}

func showOf(records ...api.Usage) string {
	var out strings.Builder
	Show(&out, Join(records), someFactors)
	return out.String()
}

func explanationOf(records ...api.Usage) (string, int64) {
	var out strings.Builder
	derived := Explain(&out, Join(records)[0])
	return out.String(), derived
}

func pageOf(t *testing.T, records ...api.Usage) string {
	t.Helper()
	var out strings.Builder
	if err := Page(&out, Join(records), someFactors); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func summaryOf(record api.Usage) string { return strings.Join(Summary(record, someFactors), "\n") }

func expectPhrases(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(squeezed(text), phrase) {
			t.Errorf("there is no %q in:\n%s", phrase, text)
		}
	}
}

func expectNone(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if strings.Contains(squeezed(text), phrase) {
			t.Errorf("there is %q in:\n%s", phrase, text)
		}
	}
}

func TestTheGPUsFiguresAreTheSameOnEitherBasis(t *testing.T) {
	for basis, inSacct := range map[api.Basis]string{
		api.GPUBasis: "the GPUs' energy alone (basis gpu)", api.NodeBasis: "the total (basis node)",
	} {
		job := sharing(basis)
		expectPhrases(t, summaryOf(job),
			"job 7 used 1.81 Wh (6,500 J) on 1 × GPU in 10.0 s, a mean of 650 W, by counter\n",
			"host energy: 0.444 Wh (1,600 J), an estimated share of the CPUs, memory and the rest of the node\n",
			"total energy: 2.25 Wh (8,100 J)\n", "in sacct: "+inSacct,
			"carbon: 0.650 g CO2e for the GPUs, or 0.810 g CO2e with the host, at 360 g/kWh",
			"cost: 0.00650 EUR for the GPUs, or 0.00810 EUR with the host, at 3.6 EUR per kWh")
		expectPhrases(t, showOf(job, sharing(basis, asStep)),
			"GPU energy: 1.81 Wh (6,500 J)\n", "Mean GPU power: 650 W\n", "Mean host power: 160 W\n",
			"In sacct: "+inSacct, "cpu 0.208 Wh 0.0694 Wh 0.139 Wh rapl estimated share\n",
			"10.0 s 1.81 Wh 650 W 0.444 Wh", "Held: 16 of 64 cores, 128G of 256G of memory, 3 of 4 GPUs\n")
		expectPhrases(t, pageOf(t, job), "<small>GPU energy</small>1.81 Wh", "<h2>Host</h2>", "by part of the node")
		expectNone(t, pageOf(t, job), "is not counted")
	}
}

func TestColumnsKeepTheGPUsFiguresAndAddTheHosts(t *testing.T) {
	row := RecordRow(sharing(api.NodeBasis, lacking(1)))
	want := "6500.000|650.000|counter|0.000||false|||false|false|" +
		"node|7950.000|1450.000|750.000||700.000|rapl,dcmi|estimated share|0.000|false||"
	got := strings.Join(row[slices.Index(RecordHeader, "Joules"):], "|")
	if got != want || len(row) != len(RecordHeader) {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAnOlderRecordHasGPUJoulesAndNoHost(t *testing.T) {
	old := record("a", "", 0, 0, 100)
	printed, err := json.Marshal(Records(Join([]api.Usage{old})))
	if err != nil {
		t.Fatal(err)
	}
	expectPhrases(t, string(printed), `"joules":100,"gpu_joules":100,"host_joules":null`)
	expectPhrases(t, strings.Join(RecordRow(old), "|"), "|gpu|100.000||||||||false|")
	explanation, _ := explanationOf(old)
	expectNone(t, strings.ToLower(showOf(old)+summaryOf(old)+explanation+pageOf(t, old)), "host", "basis")
}

func TestAJobWithNoGPUNeverReadsAsFree(t *testing.T) {
	for basis, inSacct := range map[api.Basis]string{
		api.GPUBasis: "none of this, as it counts only GPUs", api.NodeBasis: "the host's energy (basis node)",
	} {
		job := sharing(basis, withoutGPUs)
		step := sharing(basis, withoutGPUs, asStep)
		for _, text := range []string{summaryOf(job), showOf(job, step)} {
			expectPhrases(t, text, "0.444 Wh (1,600 J)", inSacct, "0.160 g CO2e for the host,")
			expectNone(t, text, " 0 J", "(0 J", " 0 W", " 0 g", " 0 EUR", "otal")
		}
	}
	unmeasured := sharing(api.NodeBasis, withoutGPUs, withoutHost)
	expectPhrases(t, showOf(unmeasured), "Host energy: not measured", "0, which stands for unknown")
	expectNone(t, showOf(unmeasured)+summaryOf(unmeasured), "0 J", "Wh", "CO2e")
}

func TestANodeWithNoSourceSaysSo(t *testing.T) {
	const reason = "its node has no source of host energy"
	cpuJob := sharing(api.NodeBasis, withoutGPUs, withoutHost)
	cpuJob.Joules = nil
	cpuJob.ZeroReason = reason
	gpuJob := sharing(api.NodeBasis, withoutHost)
	for _, job := range []api.Usage{cpuJob, gpuJob} {
		expectPhrases(t, showOf(job), "Host energy: not measured: "+reason)
		expectPhrases(t, summaryOf(job), "host energy: not measured: "+reason)
	}
	text, _ := explanationOf(cpuJob)
	expectPhrases(t, text, "Slurm is told 0, which stands for unknown: "+reason)
	text, _ = explanationOf(gpuJob)
	expectPhrases(t, text, "Slurm is told the one that is known, 6,500.000 J, as 6500.")

	cpuJob.Watts = new(0.0)
	status := api.Status{Basis: api.NodeBasis, Jobs: []api.Usage{cpuJob}}
	text = strings.Join(new(Top).Frame(status, 120), "\n")
	expectPhrases(t, text, "no source of host energy has been", "HOST POWER HOST ENERGY", "unknown unknown no GPU")
	expectNone(t, text, " 0 W")
	status.Basis = api.GPUBasis
	expectNone(t, strings.ToLower(strings.Join(new(Top).Frame(status, 120), "\n")), "host")
}

func TestThereIsNoMeanOfTheHostIfANodeWasNotMeasured(t *testing.T) {
	measured := sharing(api.NodeBasis, onNode("a"))
	expectPhrases(t, showOf(measured, sharing(api.NodeBasis, onNode("b"))), "Mean host power: 320 W")
	expectNone(t, showOf(measured, sharing(api.NodeBasis, onNode("b"), withoutHost)), "Mean host power")
}

func TestARestOfNoWattsIsExplained(t *testing.T) {
	rest := api.HostPart{Part: api.RestPart, Source: "acpi", Watts: new(0.0)}
	status := api.Status{Host: &api.Host{Parts: []api.HostPart{rest}, DebtJoules: 179}}
	expectPhrases(t, strings.Join(new(Top).Frame(status, 120), "\n"), "catches up. It is 179 J behind")
	*rest.Watts = 100
	expectNone(t, strings.Join(new(Top).Frame(status, 120), "\n"), "catches up")
}

func TestAGPUThatIsNamedByItsAddressHasItOnce(t *testing.T) {
	for id, want := range map[string]string{"0000:10:00.0": "0000:10:00.0", "GPU-1": "GPU-1 at 0000:10:00.0"} {
		job := record("n1", "", 0, 0, 100)
		job.Sensors[0].ID = id
		job.Sensors[0].GPU = &snapshot.GPU{PCI: "0000:10:00.0"}
		expectPhrases(t, showOf(job), "GPU ids: "+want+"\n")
	}
}

func TestAHostFigureSaysWhatItCovers(t *testing.T) {
	job := sharing(api.NodeBasis, withoutMeter)
	explanation, _ := explanationOf(job)
	expectPhrases(t, showOf(job)+explanation, "(900 J), an estimated share of the CPUs and memory only",
		"(7,400 J), for the GPUs with the CPUs and memory", "CO2e with the CPUs and memory,", "rest unknown",
		"rest: unknown, as no meter of the whole node was read")
	expectPhrases(t, showOf(sharing(api.NodeBasis, lacking(1))), "dram in rest")
	expectPhrases(t, showOf(sharing(api.NodeBasis, withoutHost)), "energy alone, as the host was not measured")
}

func TestThereIsNoTotalWithoutTheGPUs(t *testing.T) {
	job := sharing(api.NodeBasis, func(u *api.Usage) {
		u.GPUJoules = nil
		u.Sensors[0].Joules = nil
	})
	text := showOf(job) + summaryOf(job)
	expectPhrases(t, text, "GPU energy: not measured", "was not measured on its GPUs", "the host's energy (basis node)")
	expectNone(t, text, "otal", "for the GPUs")
}

func TestNodesThatDifferAreNamed(t *testing.T) {
	records := []api.Usage{sharing(api.GPUBasis, onNode("a")), sharing(api.NodeBasis, onNode("b"), withoutMeter)}
	expectPhrases(t, showOf(records...), "GPU energy: 3.61 Wh (13,000 J)", "In sacct: 13,900 J, with the host's",
		"gpu on a; node on b.", "the host on a; the CPUs and memory on b.", "rest 0.194 Wh on 1 of 2 nodes")
	_, derived := explanationOf(records...)
	if derived != 13900 {
		t.Errorf("derived %d", derived)
	}
	alone := showOf(records[0])
	expectPhrases(t, alone, "(1,600 J) on 1 of its 2 nodes", "(8,100 J) on 1 of its 2 nodes")
	expectNone(t, alone+summaryOf(records[0]), "CO2e")
}

func TestExplainHasTheArithmeticOfTheSplit(t *testing.T) {
	text, derived := explanationOf(sharing(api.NodeBasis))
	expectPhrases(t, text, "It used 100.00 s of CPU time, going by its cgroup, of the node's 400.00 s.",
		"the CPUs used 3,000.000 J: 1,000.000 J idle and 2,000.000 J active",
		"250.000 J 25.0% of the idle energy, by its share of the cores\n",
		"+ 500.000 J 25.0% of the active energy, by its share of the CPU time",
		"100.000 J 50.0% of the idle energy, by its share of the memory\n",
		"by the mean of its shares (cores 25.0%, memory 50.0%, GPUs 75.0%)",
		"= 700.000 J charged, by estimated share", "both together, 8,100.000 J, as 8100.")
	text, onGPUBasis := explanationOf(sharing(api.GPUBasis, func(u *api.Usage) { u.Host.Allocatable.MemoryBytes = 0 }))
	expectPhrases(t, text, "only the GPUs' energy, as 6500.", "(cores 25.0%, GPUs 75.0%)")
	expectNone(t, text, "of the memory\n")
	if derived != 8100 || onGPUBasis != 6500 {
		t.Errorf("derived %d and %d", derived, onGPUBasis)
	}
}

func TestGapsAndDoubtsInTheHostAreMarkedApartFromTheGPUs(t *testing.T) {
	troubled := func(u *api.Usage) {
		u.Host.CPUTimeFrom = "none"
		u.Host.Parts[0].GapSeconds = 4
		u.Host.Parts[1].GapSeconds = 4
		u.Host.Parts[2].Doubtful = true
		u.Host.Parts[2].Doubts = []api.Doubt{{Cause: "power_stuck", Explanation: "it stood \x1b[2Jstill"}}
	}
	job := sharing(api.NodeBasis, troubled)
	text := showOf(job, sharing(api.NodeBasis, troubled, asStep))
	expectPhrases(t, text, "Host energy (cpu, dram) was not measured for 4.0 s.", "Host energy (rest) is doubtful for",
		"Its CPU time is unknown", "0.444 Wh (doubtful: power stuck, gap of 4.0 s)", "Mean GPU power: 650 W")
	expectNone(t, text, "Mean host power", "\x1b")
	explanation, _ := explanationOf(job)
	expectPhrases(t, explanation, "Apart from a gap of 4.0 s, the CPUs used", "In that time the rest")
	expectPhrases(t, strings.Join(RecordRow(job), "|"), "|counter|0.000||false||", "|4.000|true|power_stuck")
}

func TestABriefGapDoesNotReadAsNone(t *testing.T) {
	job := sharing(api.NodeBasis, func(u *api.Usage) { u.Host.Parts[2].GapSeconds = 0.02 })
	expectPhrases(t, showOf(job), "Host energy (rest) was not measured for less than 0.1 s.")
}

func TestNoMeanOfTheHostIsOverLessThanASecond(t *testing.T) {
	quick := sharing(api.NodeBasis, func(u *api.Usage) { u.End = u.Start.Add(900 * time.Millisecond) })
	expectNone(t, showOf(quick), "Mean host power")
}

func TestDiffComparesOnlyFiguresThatCoverTheSame(t *testing.T) {
	changes := func(a, b api.Usage) map[string]*float64 {
		all := map[string]*float64{}
		for _, d := range Diff(Run{Records: []api.Usage{a}}, Run{Records: []api.Usage{b}}, someFactors) {
			all[d.What] = d.Change
		}
		return all
	}
	busier := func(u *api.Usage) { u.Host.Parts[0] = share(api.CPUPart, "rapl", 250, 1300, 1000, 3000) }
	got := changes(sharing(api.GPUBasis), sharing(api.NodeBasis, busier))
	for what, want := range map[string]float64{"Energy": 0, "Carbon": 0, hostEnergyLabel: 50} {
		if got[what] == nil || *got[what] != want {
			t.Errorf("%s changed by %v, not by %v%%", what, got[what], want)
		}
	}
	got = changes(sharing(api.GPUBasis, withoutGPUs), sharing(api.GPUBasis))
	if valueOr(got[totalEnergyLabel], 0) != 406.25 {
		t.Errorf("from a job with no GPU, the total changed by %v", got[totalEnergyLabel])
	}
	got = changes(sharing(api.NodeBasis), sharing(api.NodeBasis, withoutMeter))
	for _, what := range []string{hostEnergyLabel, totalEnergyLabel} {
		change, listed := got[what]
		if !listed || change != nil {
			t.Errorf("%s is listed: %v, with the change %v", what, listed, change)
		}
	}
}

func TestARequeuedJobsTotalKeepsTheHostApart(t *testing.T) {
	again := sharing(api.NodeBasis, func(u *api.Usage) {
		u.Restarts = 1
		u.Start = u.Start.Add(time.Hour)
		u.End = u.End.Add(time.Hour)
	})
	expectPhrases(t, showOf(sharing(api.GPUBasis), again),
		"together used 3.61 Wh (13,000 J) on GPUs and 0.889 Wh (3,200 J) on the host.")
}

func TestACommandHasTheWholeHostAndNoSacct(t *testing.T) {
	command := sharing(api.GPUBasis, withoutGPUs, withoutMeter, func(u *api.Usage) { u.Job = 0 })
	expectPhrases(t, summaryOf(command), "no GPU was measured",
		"(900 J), for the CPUs and memory only, whoever used them")
	expectNone(t, summaryOf(command)+pageOf(t, command), "sacct")
}

func TestTopShowsTheHostBesideTheGPUs(t *testing.T) {
	gpuJob := sharing(api.NodeBasis)
	gpuJob.Watts = new(50.0)
	gpuJob.Host.Watts = new(160.0)
	cpuJob := sharing(api.NodeBasis, withoutGPUs)
	cpuJob.Job = 8
	cpuJob.Host.Watts = new(267.0)
	status := api.Status{
		Basis: api.NodeBasis, Jobs: []api.Usage{gpuJob, cpuJob}, GPUs: []api.GPU{{ID: "g"}},
		Host: &api.Host{
			Parts: []api.HostPart{
				{
					Part: api.CPUPart, Source: "rapl", Watts: new(300.0), IdleWatts: new(100.0), IdleFrom: "learned",
					Joules: new(7200.0), UnallocatedJoules: new(3600.0),
				},
				{Part: api.RestPart},
			},
			Sources: []api.HostSource{{ID: "redfish", Warning: "401 \x1b[2J"}},
		},
	}
	text := strings.Join(new(Top).Frame(status, 120), "\n")
	expectPhrases(t, text, "cpu rapl 300 W 100 W (learned) 2.00 Wh 1.00 Wh", "rest none unknown", "redfish: 401",
		"- - 267 W 0.444 Wh no GPU\n7 ", "50 W 1.81 Wh 160 W 0.444 Wh", "cover only the CPUs.", "(basis node)")
	expectNone(t, text, "whole node", "\x1b")

	status.GPUs = nil
	status.Jobs = []api.Usage{cpuJob}
	text = strings.Join(new(Top).Frame(status, 120), "\n")
	expectPhrases(t, text, "no GPUs\n\nHOST", "ELAPSED HOST POWER HOST ENERGY NOTES", " 267 W 0.444 Wh")
	expectNone(t, text, " 0 W")
}
