package render

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

// risingPrice is 1 EUR for 1,000 J in the first half of the job that sharing gives, and then 3 EUR.
func risingPrice() tariff.Tariff {
	halfway := sharing(api.GPUBasis).Start.Add(5 * time.Second)
	return tariff.Unread(tariff.Settings{
		Factors: units.Factors{PricePerKWh: 3600, Currency: "EUR"},
		Periods: []tariff.Period{{From: halfway, PricePerKWh: new(10800.0), Currency: "EUR"}},
	})
}

func workingFirst(u *api.Usage) {
	u.Sensors[0].Curve = &api.Curve{PeriodSeconds: 5, Watts: []*float64{new(1000.0), new(300.0)}}
}

func hasAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(squeezed(text), part) {
			t.Errorf("there is no %q in:\n%s", part, text)
		}
	}
}

// The GPUs cost 5 + 3 × 1.5 by their curve, and the host 0.8 + 3 × 0.8.
func TestTheSumIsOfWhatSlurmWasTold(t *testing.T) {
	for _, c := range []struct {
		record api.Usage
		want   []string
	}{
		{sharing(api.GPUBasis, workingFirst), []string{"those 6,500 J", "= 9.5000000 EUR", "by the power curve,"}},
		{sharing(api.GPUBasis), []string{"= 13.0000000 EUR", "weighed evenly"}},
		{sharing(api.NodeBasis, workingFirst), []string{"those 8,100 J", "= 12.7000000 EUR", "and otherwise evenly"}},
		{sharing(api.GPUBasis, withoutGPUs), []string{"the host's 1,600 J, which Slurm is not told",
			"= 3.2000000 EUR"}},
		{sharing(api.GPUBasis, onNode("n1")), []string{"those 6,500 J on 1 of its 2 nodes"}},
	} {
		var out strings.Builder
		ExplainFootprint(&out, Run{Records: []api.Usage{c.record}}, int64(*c.record.Joules), risingPrice())
		hasAll(t, out.String(), c.want...)
	}
}

func TestAFootprintKeepsTheGPUsAndTheHostApart(t *testing.T) {
	for basis, billed := range map[api.Basis]float32{api.GPUBasis: 9.5, api.NodeBasis: 12.7} {
		got := sharing(basis, workingFirst).Footprint(risingPrice())
		costs := [...]float32{float32(*got.Cost), float32(*got.GPU.Cost), float32(*got.Host.Cost)}
		if costs != [...]float32{billed, 9.5, 3.2} || got.Carbon != nil || got.Factors.Carbon != nil {
			t.Errorf("on basis %s, got %v in %+v", basis, costs, got)
		}
	}
}

func TestCostsInTwoCurrenciesHaveNoChange(t *testing.T) {
	first := sharing(api.GPUBasis)
	later := sharing(api.GPUBasis)
	later.Start, later.End = first.Start.Add(time.Hour), first.End.Add(time.Hour)
	for currency, want := range map[string]string{"EUR": "100%", "SEK": "unknown"} {
		rates := tariff.Unread(tariff.Settings{
			Factors: units.Factors{PricePerKWh: 1, Currency: "EUR"},
			Periods: []tariff.Period{{From: later.Start, PricePerKWh: new(2.0), Currency: currency}},
		})
		differences := Diff(Run{Records: []api.Usage{first}}, Run{Records: []api.Usage{later}}, rates)
		cost := differences[slices.IndexFunc(differences, func(d Difference) bool { return d.What == costLabel })]
		if got := term.Or(cost.Change, term.Percent); got != want {
			t.Errorf("from EUR to %s, the change is %s", currency, got)
		}
	}
}

func unmeasured() api.Usage {
	dark := sharing(api.GPUBasis)
	dark.Joules, dark.GPUJoules, dark.Sensors[0].Joules = nil, nil, nil
	return dark
}

func TestWhatWasNotMeasuredCostsNoZero(t *testing.T) {
	var out strings.Builder
	ExplainFootprint(&out, Run{Records: []api.Usage{unmeasured()}}, 0, risingPrice())
	got := unmeasured().Footprint(risingPrice())
	if out.Len() > 0 || got.KWh != nil || got.Cost != nil || got.GPU.Cost != nil {
		t.Errorf("got %+v, and %s", got, &out)
	}
}

func TestMethodsSayWhatWasCountedAndWhatWasNot(t *testing.T) {
	troubled := func(u *api.Usage) {
		u.UnmeteredGPUs = 1
		u.Interrupted = true
		u.Sensors[0].GapSeconds = 2
		u.Sensors[0].Doubtful = true
		u.Sensors[0].Evidence = &api.Evidence{Size: 1, SensorSize: 7}
		u.Snapshot.Machine.CPU = "x\x1b[2J"
	}
	site := units.Factors{PUE: 1.5, GramsPerKWh: 360, CarbonSource: "a guess"}
	for _, c := range []struct {
		record  api.Usage
		factors units.Factors
		want    []string
	}{
		{sharing(api.GPUBasis), site, []string{
			"used 0.00278 GPU hours", "0.00225 kWh: 0.00181 kWh for the GPUs, and 0.000444 kWh for the host",
			"by reading their energy counters", "from dcmi and rapl, as an estimated share",
			"at 360 g/kWh (a guess), with a PUE of 1.5", "leave out the network", "only in the carbon",
		}},
		{sharing(api.GPUBasis, withoutHost), units.Factors{PUE: 1.5}, []string{
			"The GPUs' energy was 0.00181 kWh", "No carbon is given", "leave out the CPUs", "the site's PUE is 1.5",
		}},
		{sharing(api.NodeBasis, withoutGPUs, withoutMeter), site, []string{
			"used no GPU", "The energy of the CPUs and memory was 0.000250 kWh", "leave out the rest of each node",
		}},
		{sharing(api.GPUBasis, onNode("n1"), troubled), site, []string{
			"1 node with no record", "1 GPU with no sensor", "2.0 s in which a GPU was not measured",
			"its end was not seen", "only parts of some GPUs", "doubtful", `x\x1b[2J`,
		}},
		{unmeasured(), site, []string{"GPU hours. The energy was not measured."}},
	} {
		hasAll(t, MethodsOf(Join([]api.Usage{c.record}), tariff.Fixed(c.factors)).Paragraph(), c.want...)
	}

	requeued := Join([]api.Usage{record("a", "", 0, 0, 1.8e6), record("a", "", 1, 30, 3.6e6)})
	hasAll(t, MethodsOf(requeued, tariff.Fixed(site)).Paragraph(), "Job 7, in its 2 runs,", "1.50 kWh", "810 g CO2e")
}

func TestTheTimeOfAJobEnclosesItsStepsAndCopiesNone(t *testing.T) {
	early, late := record("n1", "0", 0, 1, 10), record("n1", "1", 0, 30, 10)
	job := Run{Records: []api.Usage{record("n1", "", 0, 5, 10)}}
	for range 1000 {
		job.Steps = append(job.Steps, Run{Records: []api.Usage{late}}, Run{Records: []api.Usage{early}})
	}
	var start, end time.Time
	allocations := testing.AllocsPerRun(1, func() { start, end = TimeOf(job, Run{}) })
	if !start.Equal(early.Start) || !end.Equal(endOf(late)) || allocations > 10 {
		t.Errorf("got %v to %v, with %v allocations", start, end, allocations)
	}
}
