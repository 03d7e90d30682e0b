package render

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/snapshot"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
)

// trial is a finished command. Each change may alter its record.
func trial(label string, seconds, joules float64, command string, changes ...func(*api.Usage)) Entry {
	one := record("a", "", 0, 0, joules)
	one.End = one.Start.Add(time.Duration(seconds) * time.Second)
	one.Snapshot.Step = snapshot.Step{Command: strings.Fields(command), Exit: &snapshot.Exit{}}
	for _, change := range changes {
		change(&one)
	}
	return Entry{Label: label, Run: &Run{Records: []api.Usage{one}}}
}

func ranking(c Comparison) string {
	var rows []string
	for _, row := range c.Runs {
		mark := map[bool]string{true: "*"}[row.Unbeaten]
		rows = append(rows, row.Run+mark+unlessZero(" (%s)", row.NotRanked))
	}
	return strings.Join(rows, ", ")
}

func TestTheBestComesFirstAndTheUnbeatenAreMarked(t *testing.T) {
	entries := []Entry{
		trial("fast", 100, 4000, "x"), trial("deep", 280, 4170, "x"), trial("frugal", 150, 3030, "x"),
		trial("between", 111, 3320, "x"), trial("twin", 111, 3320, "x"), trial("as fast", 111, 3400, "x"),
	}
	for byTime, want := range map[bool]string{
		false: "frugal*, between*, twin*, as fast, fast*, deep",
		true:  "fast*, between*, twin*, as fast, frugal*, deep",
	} {
		got := ranking(Compare(entries, "", byTime))
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestARunThatDidLessNeverWins(t *testing.T) {
	timedOut := trial("timed out", 1, 1, "x")
	timedOut.State = "TIMEOUT"
	script := trial("script", 1, 1, "x")
	crashed := trial("crashed", 1, 1, "x", func(u *api.Usage) { u.Snapshot.Step.Exit.Code = 1 })
	srun := trial("", 1, 1, "x", func(u *api.Usage) { u.Step, u.Snapshot.Step.Exit.Signal = "0", 9 })
	batch := trial("", 1, 1, "x", func(u *api.Usage) { u.Step = "batch" })
	script.Run.Steps = []Run{*batch.Run, *srun.Run}
	got := ranking(Compare([]Entry{
		crashed, timedOut, script,
		trial("running", 1, 1, "x", func(u *api.Usage) { u.End = time.Time{} }),
		trial("gap", 1, 1, "x", func(u *api.Usage) { u.Sensors[0].GapSeconds = 1 }),
		trial("half", 1, 1, "x", func(u *api.Usage) { u.Snapshot.Step.NodeCount = 2 }),
		trial("dark", 1, 1, "x", func(u *api.Usage) { u.Joules = nil }),
		trial("again", 1, 1, "x", func(u *api.Usage) { u.Restarts = 1 }),
		{Label: "queued", State: "PENDING"},
		trial("whole", 100, 4000, "x"),
	}, "", false))
	const want = "whole*, crashed (failed), timed out (failed), script (step 0 failed), running (still running), " +
		"gap (measured only in part), half (measured on 1 of its 2 nodes), dark (not measured), " +
		"again (requeued, and this is only its last run), queued (no record)"
	if got != want {
		t.Errorf("got %s", got)
	}
}

func TestRunsAreRankedByTheirJoulesForEach(t *testing.T) {
	did := func(samples ...float64) func(*api.Usage) {
		return func(u *api.Usage) {
			for _, count := range samples {
				counts := map[string]float64{"samples": count}
				u.Phases = append(u.Phases, api.Phase{Name: fmt.Sprint(count), Counts: counts})
			}
		}
	}
	c := Compare([]Entry{
		trial("short", 10, 1000, "x", did(100)), trial("long", 20, 3000, "x", did(400, 200)), trial("mute", 1, 1, "x"),
	}, "samples", false)
	if ranking(c) != "long*, short, mute (no count of samples)" || *c.Runs[0].JoulesEach != 5 {
		t.Errorf("got %s, and %v J each", ranking(c), *c.Runs[0].JoulesEach)
	}
}

func TestOnlyWhatDiffersIsListed(t *testing.T) {
	for _, c := range [][3]string{
		{"train --lr 0.1 --bs 8", "train --bs 8 --lr 0.2", "[[--lr 0.1] [--lr 0.2]]"},
		{"train 1 2", "train 2 1", "[[1 2] [2 1]]"},
		{"train --amp --bs=8", "train --bs=8", "[[--amp] []]"},
		{"train opt.lr=1 seed=3", "train seed=3 opt.lr=2", "[[opt.lr=1] [opt.lr=2]]"},
		{"train --bias -1 data", "train --bias -2 data", "[[--bias -1] [--bias -2]]"},
	} {
		got := fmt.Sprint(differing([]Run{*trial("", 1, 1, c[0]).Run, *trial("", 1, 1, c[1]).Run}, Run.arguments))
		if got != c[2] {
			t.Errorf("%q and %q gave %s", c[0], c[1], got)
		}
	}
	with := func(threads, gpu string) func(*api.Usage) {
		return func(u *api.Usage) {
			u.Snapshot.Step.Environment = map[string]string{"OMP": threads, "CUDA_VISIBLE_DEVICES": gpu, "TF": "1"}
		}
	}
	c := Compare([]Entry{trial("a", 1, 1, "x", with("2", "0")), trial("b", 1, 2, "x", with("4", "1"))}, "", false)
	if fmt.Sprint(c.Runs[0].Variables, c.Runs[1].Variables) != "[OMP=2] [OMP=4]" {
		t.Errorf("got %+v", c.Runs)
	}
}

func TestADiffHasEveryArgumentThatDiffers(t *testing.T) {
	same := strings.Repeat(" --same thing", 20)
	a := trial("", 1, 1, "train --lr 1"+same+" --seed 3")
	b := trial("", 1, 1, "train --lr 2"+same+" --seed 4")
	got := DiffForPeople(*a.Run, *b.Run, tariff.Tariff{})[1]
	if got != (Difference{What: ArgumentsLabel, A: "--lr 1 --seed 3", B: "--lr 2 --seed 4"}) {
		t.Errorf("got %+v", got)
	}
}

func TestAComparisonKeepsUsersTextAsText(t *testing.T) {
	c := Compare([]Entry{trial("<b>.json", 1, 1, "x <script>\x1b[2J"), trial("b", 1, 1, "x y")}, "", false)
	var text, page strings.Builder
	c.Print(&text)
	if err := c.Page(&page); err != nil {
		t.Fatal(err)
	}
	if strings.Contains(text.String()+page.String(), "\x1b") || strings.Contains(page.String(), "<script") {
		t.Error(text.String(), page.String())
	}
	if strings.Count(page.String(), "<circle") != 2 || strings.Contains(page.String(), "NaN") {
		t.Error(page.String())
	}
}

func TestWorkThatIsCountedAtTwoLevelsCountsOnce(t *testing.T) {
	samples := func(n float64) map[string]float64 { return map[string]float64{"samples": n} }
	script := record("a", "batch", 0, 0, 100)
	script.Phases = []api.Phase{{Name: "all", Counts: samples(1100)}}
	step := record("a", "0", 0, 0, 90)
	step.Phases = []api.Phase{
		{Name: "epoch", Counts: samples(1000)},
		{Name: "pass", Within: "epoch"},
		{Name: "batch", Within: "pass", Counts: samples(1000)},
		{Name: "test", Counts: samples(100)},
	}
	for _, steps := range [][]api.Usage{{script, step}, {step}, {script}} {
		got, _ := Join(append(steps, record("a", "", 0, 0, 100)))[0].counted("samples")
		if got != 1100 {
			t.Errorf("%d steps counted %v", len(steps), got)
		}
	}
}

func TestAPhaseInsideSeveralOthersIsNeverCountedTwice(t *testing.T) {
	samples := func(n float64) map[string]float64 { return map[string]float64{"samples": n} }
	for _, c := range []struct {
		first, row, notRanked string
		count                 float64
	}{
		{"test", "batch (in epoch and test)", "", 1100},
		{"warm-up", "batch (in epoch and warm-up)", "some samples may be counted twice", 0},
		{"", "batch (partly in epoch)", "some samples may be counted twice", 0},
	} {
		entry := trial("a", 1, 1, "x")
		entry.Run.Records[0].Phases = []api.Phase{
			{Name: "warm-up"}, {Name: "epoch", Counts: samples(1000)}, {Name: "test", Counts: samples(100)},
			{Name: "batch", Within: c.first, AlsoWithin: []string{"epoch"}, Counts: samples(1100)},
		}
		got := Compare([]Entry{entry}, "samples", false).Runs[0]
		row := entry.Run.phaseRows()[4][0]
		if got.NotRanked != c.notRanked || valueOr(got.Count, 0) != c.count || row != c.row {
			t.Errorf("first in %q: got %+v and %q", c.first, got, row)
		}
	}
}

func TestACountOfOperationsHasItsJoules(t *testing.T) {
	counts := map[string]float64{"flops": 2e15}
	got := phaseWork(api.Phase{Seconds: 2, Joules: new(1400.0), Counts: counts})
	if !strings.HasSuffix(got, " at 0.700 pJ each") {
		t.Error(got)
	}
	entry := trial("a", 2, 1400, "x")
	entry.Run.Records[0].Phases = []api.Phase{{Name: "train", Counts: counts}}
	var page strings.Builder
	err := Compare([]Entry{entry}, "flops", false).Page(&page)
	if err != nil || !strings.Contains(page.String(), "1.00 fs") || strings.Count(page.String(), " fs") < 3 {
		t.Error(err, page.String())
	}
}
