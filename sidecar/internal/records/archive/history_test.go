package archive

import (
	"bytes"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

var (
	newYear = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	nodeOne = api.NodeName{Cluster: "lab", Node: "n1"}
)

func minute(n int) time.Time { return newYear.Add(time.Duration(n) * time.Minute) }

// markAt is of two GPUs that have drawn 100 W together, a quarter of it for jobs, for so many minutes.
func markAt(at, measured int) api.Mark {
	length := time.Duration(measured) * time.Minute
	total := (100 * units.Watt).For(length)
	return api.Mark{Time: minute(at), GPUs: api.Booked{Sensors: 2, Measured: 2 * length, Total: total, Jobs: total / 4}}
}

// marksAt takes the arguments of markAt for each mark.
func marksAt(pairs ...int) (marks []api.Mark) {
	for pair := range slices.Chunk(pairs, 2) {
		marks = append(marks, markAt(pair[0], pair[1]))
	}
	return marks
}

// publish does so with a new worker, as a sidecar that has just started would.
func (s *site) publish(p publication) {
	w := must(startWorker(s.settings, 0))
	defer w.stop()
	must(w.do(task{Now: &nowTask{Publish: &p}}))
}

func (s *site) publishMarks(name api.NodeName, latest api.Mark, marks ...api.Mark) {
	node := api.NodeNow{NodeName: name, Freshness: api.Freshness{AsOf: latest.Time, PeriodSeconds: 300}}
	s.publish(publication{Node: node, Latest: latest, Marks: marks, First: true})
}

func (s *site) historyOfOne(start, end time.Time) api.NodeHistory {
	s.t.Helper()
	history := must(s.open().History(start, end))
	if len(history.Nodes) != 1 {
		s.t.Fatalf("got %+v", history)
	}
	return history.Nodes[0]
}

func ofGPUs(m api.Mark) api.Booked { return m.GPUs }

func TestABalanceCountsOnlyWhatWasMeasuredAndEachJouleOnce(t *testing.T) {
	const perMinute = 6000 // joules
	steady := marksAt(0, 0, 15, 15, 30, 30, 45, 45)
	for name, c := range map[string]struct {
		marks                           []api.Mark
		from, to, measured, spread, gap int // in minutes
	}{
		"edges on marks":       {steady, 15, 30, 15, 0, 0},
		"edges between":        {steady, 10, 33, 23, 8, 0},
		"beyond the history":   {steady[1:3], 0, 60, 15, 0, 45},
		"switched off":         {marksAt(0, 0, 10, 10, 50, 10, 60, 20), 0, 60, 20, 0, 40},
		"a lost state file":    {marksAt(0, 90, 10, 100, 12, 0, 15, 3), 0, 15, 13, 0, 2},
		"a pause, made up":     {marksAt(0, 0, 15, 5, 30, 30), 0, 30, 30, 0, 0},
		"time recovered again": {marksAt(0, 500, 10, 510, 11, 100, 15, 515, 30, 530), 0, 30, 25, 0, 5},
	} {
		got := balance(c.marks, api.Span{Start: minute(c.from), End: minute(c.to)}, ofGPUs)
		joules := float64(c.measured * perMinute)
		want := &api.Balance{
			Joules: &joules, JobJoules: new(joules / 4), UnallocatedJoules: new(joules * 3 / 4),
			SpreadJoules: float64(c.spread * perMinute), GapSeconds: float64(c.gap * 60), Gaps: got.Gaps,
		}
		if diff := cmp.Diff(want, got); diff != "" || (c.gap > 0) != (len(got.Gaps) > 0) {
			t.Errorf("%s: the gaps are %v\n%s", name, got.Gaps, diff)
		}
	}
}

func TestAPeriodWithNoMeasurementIsUnknownAndNoSensorIsNoBalance(t *testing.T) {
	marks := []api.Mark{markAt(0, 10), markAt(60, 10)}
	period := api.Span{Start: minute(15), End: minute(30)}
	diff := cmp.Diff(&api.Balance{GapSeconds: 900, Gaps: []api.Span{period}}, balance(marks, period, ofGPUs))
	if diff != "" {
		t.Error(diff)
	}
	host := balance(marks, period, func(m api.Mark) api.Booked { return m.Host })
	if host != nil {
		t.Errorf("a host with no source has %+v", host)
	}
}

func TestAnyPeriodOfSeveralMonthsHasItsEnergy(t *testing.T) {
	const first, last = -40 * 24 * 60, 70 * 24 * 60
	var marks []api.Mark
	for at := first; at <= last; at += 15 {
		marks = append(marks, markAt(at, at-first))
	}
	s := newSite(t)
	s.publishMarks(nodeOne, marks[len(marks)-1], marks...)
	client := s.open()
	random := rand.New(rand.NewPCG(1, 2))
	periods := [][2]int{{0, 31 * 24 * 60}, {-1, 1}, {first, last}}
	for range 40 {
		from := first + random.IntN(last-first)
		periods = append(periods, [2]int{from, from + 1 + random.IntN(last-from)})
	}
	for _, period := range periods {
		got := must(client.History(minute(period[0]), minute(period[1]))).Nodes[0].GPUs
		want := float64(period[1]-period[0]) * 6000
		if math.Abs(*got.Joules-want) > 0.001 || got.GapSeconds != 0 {
			t.Errorf("minutes %v have %v J and a gap of %v s, and not %v J", period, *got.Joules, got.GapSeconds, want)
		}
	}
}

func TestAHistoryKeepsTheLastWordOfASidecarWhoseStateWasLost(t *testing.T) {
	s := newSite(t)
	s.publishMarks(nodeOne, markAt(25, 25), markAt(0, 0), markAt(15, 15))
	s.publishMarks(nodeOne, markAt(40, 10), markAt(15, 15), markAt(30, 0))
	got := s.historyOfOne(time.Time{}, minute(1000))
	if *got.GPUs.Joules != 35*6000 || got.GPUs.GapSeconds != 300 || !got.Through.Equal(minute(40)) {
		t.Errorf("got %v J through %v, with %+v", *got.GPUs.Joules, got.Through, got.GPUs)
	}
}

func TestASilentNodeHasAGapAndOneThatHadLeftIsNotListed(t *testing.T) {
	s := newSite(t)
	s.publishMarks(nodeOne, markAt(15, 15), markAt(0, 0), markAt(15, 15))
	file := s.glob("nodes/*")[0]
	must(0, os.Chtimes(file, minute(15), minute(15)))
	got := s.historyOfOne(minute(0), minute(60))
	if got.GPUs.GapSeconds != 45*60 || !got.Through.Equal(minute(60)) {
		t.Errorf("got %+v through %v", got.GPUs, got.Through)
	}
	must(0, os.Remove(file)) // as pruning does
	later := api.NodeName{Cluster: "a/b", Node: "n@2"}
	s.publishMarks(later, markAt(90, 0), markAt(90, 0))
	must(0, (&writer{dir: s.settings.Dir}).addTotals(Totals{Cluster: "lab", Node: "old"}))
	want := api.History{Nodes: []api.NodeHistory{}, Without: []api.NodeName{later, {Cluster: "lab", Node: "old"}}}
	if diff := cmp.Diff(want, must(s.open().History(minute(30), minute(60)))); diff != "" {
		t.Error(diff)
	}
}

func TestALineThatWasCutShortIsNotReadAndIsWrittenOver(t *testing.T) {
	s := newSite(t)
	s.publishMarks(nodeOne, markAt(0, 0), markAt(0, 0), markAt(15, 15), markAt(30, 30))
	path := s.glob("history/2020-01/*")[0]
	whole := must(os.ReadFile(path))
	must(0, os.WriteFile(path, whole[:len(whole)-1], 0o644))
	got := s.historyOfOne(minute(0), minute(30))
	if !got.Through.Equal(minute(15)) {
		t.Errorf("it was read through %v", got.Through)
	}
	s.publishMarks(nodeOne, markAt(30, 30), markAt(15, 15), markAt(30, 30))
	if diff := cmp.Diff(string(whole), string(must(os.ReadFile(path)))); diff != "" {
		t.Error(diff)
	}
}

func TestADamagedLineIsNamedAndLosesNoEnergy(t *testing.T) {
	s := newSite(t)
	s.publishMarks(nodeOne, markAt(30, 30), markAt(0, 0), markAt(15, 15), markAt(30, 30))
	path := s.glob("history/2020-01/*")[0]
	damaged := bytes.Replace(must(os.ReadFile(path)), formatMark(markAt(15, 15)), make([]byte, 2*markBlock), 1)
	must(0, os.WriteFile(path, damaged, 0o644))
	history, err := s.open().History(minute(0), minute(30))
	if err == nil || !strings.Contains(err.Error(), "2020-01/n1@lab.csv") || *history.Nodes[0].GPUs.Joules != 180000 {
		t.Errorf("got %+v, and the error %v", history.Nodes[0].GPUs, err)
	}
}

func FuzzMarks(f *testing.F) {
	f.Add([]byte("\n" + string(formatMark(markAt(0, 0))) + "\n" + string(formatMark(markAt(20, 15))) + "\n1,2"))
	f.Add([]byte("\n0,1,0,0,0,0,0,0,0\n9007199254740992,-1,9007199254740992,1,1,1,1,1,1\n"))
	f.Fuzz(func(t *testing.T, content []byte) {
		var marks []api.Mark
		_ = scanMarks(bytes.NewReader(content), 0, func(mark api.Mark) bool {
			again, err := parseMark(formatMark(mark))
			if err != nil || again != mark {
				t.Errorf("%+v comes back as %+v, with %v", mark, again, err)
			}
			marks = appendLater(marks, mark)
			return true
		})
		if len(marks) == 0 {
			return
		}
		b := balance(marks, api.Span{Start: minute(5), End: minute(500)}, ofGPUs)
		if b != nil && b.Joules != nil && *b.Joules < 0 {
			t.Errorf("got %v J", *b.Joules)
		}
	})
}
