package phases

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/measure/meter"
)

const (
	ms    = time.Millisecond
	watts = 100
)

var booted = time.Unix(1_800_000_000, 0)

// step holds one GPU, which draws a steady power and is read every 100 ms.
type step struct {
	*Log
	meter       *meter.Meter
	now, readAt time.Duration
	refused     string
}

func newStep() *step {
	s := &step{Log: New(0), meter: meter.New(meter.Spec{KiloCount: 1024, Ceiling: 1000 * units.Watt}, 0)}
	s.read()
	return s
}

func pointOf(at time.Duration) Point {
	used := (watts * units.Watt).For(at)
	return Point{At: at, Energy: used, Whole: used}
}

func (s *step) course(string) meter.Course { return s.meter.Course() }

func (s *step) read() {
	p := pointOf(s.readAt)
	s.meter.Observe(meter.Reading{At: p.At, Power: watts * units.Watt, Count: uint64(1e10 + p.Energy), HasCount: true})
	s.Note("gpu", 0, p)
	s.Settle(s.readAt, 0, s.course, math.MaxInt)
}

func (s *step) wait(d time.Duration) {
	for s.now += d; s.readAt+100*ms <= s.now; s.read() {
		s.readAt += 100 * ms
	}
}

func (s *step) mark(m api.PhaseMark) {
	s.refused += s.Add(Process{PID: 1}, []api.PhaseMark{m}, s.now, booted.Add(s.now))
}

func (s *step) figures() ([]api.Phase, *api.Outside) {
	return s.Figures(s.now, map[string]Point{"gpu": pointOf(s.now)}, s.course, booted)
}

func (s *step) String() string {
	phases, outside := s.figures()
	var lines []string
	for _, p := range phases {
		line := fmt.Sprintf("%s x%d %.2fs", p.Name, p.Times, p.Seconds)
		if p.Joules != nil {
			line += fmt.Sprintf(" %.0fJ", *p.Joules)
		}
		if len(p.Counts) > 0 {
			line += fmt.Sprint(" n=", p.Counts["n"])
		}
		if p.Within != "" {
			line += " in " + p.Within
		}
		if p.TooShort {
			line += " short"
		}
		if p.Doubtful {
			line += " doubtful"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "; ") + fmt.Sprintf("; outside %.2fs %.0fJ", outside.Seconds, *outside.Joules)
}

func TestMarksBecomePhases(t *testing.T) {
	type mark = api.PhaseMark
	five := map[string]float64{"n": 5}
	for _, c := range []struct {
		name, want string
		run        func(*step)
	}{
		{"names add up", "a x2 3.00s 300J n=10; b x1 1.00s 100J; outside 1.50s 150J", func(s *step) {
			s.wait(500 * ms)
			for _, m := range []mark{{Name: "a", Counts: five}, {Name: "b"}, {Name: "a", Counts: five}} {
				s.mark(m)
				s.wait(time.Second)
			}
			s.wait(time.Second)
			s.mark(mark{End: true})
			s.wait(time.Second)
		}},
		{"ranks share", "epoch x3 6.00s 600J n=30; outside 0.00s 0J", func(s *step) {
			for _, ranks := range []string{"01", "10", "01"} {
				for _, rank := range ranks {
					s.mark(mark{Name: "epoch", Rank: string(rank), Counts: five})
					s.wait(time.Second)
				}
			}
		}},
		{"ids nest", "train x1 3.00s 300J; epoch x1 2.00s 200J in train; outside 0.00s 0J", func(s *step) {
			s.mark(mark{Name: "train", ID: "0"})
			s.mark(mark{Name: "epoch", ID: "1"})
			s.wait(2 * time.Second)
			s.mark(mark{End: true, ID: "1"})
			s.wait(time.Second)
		}},
		{"brief ones stay short in sum", "a x50 1.50s short; b x50 3.00s short; outside 0.00s 450J", func(s *step) {
			for range 50 {
				s.mark(mark{Name: "a"})
				s.wait(30 * ms)
				s.mark(mark{Name: "b"})
				s.wait(60 * ms)
			}
		}},
		{"unless they follow each other", "a x100 3.00s 300J; outside 0.10s 10J", func(s *step) {
			for range 100 {
				s.mark(mark{Name: "a"})
				s.wait(30 * ms)
				s.mark(mark{End: true})
				s.wait(ms)
			}
		}},
		{"untimed ones keep their counts", "a x1 1.00s n=10; outside 0.00s 100J", func(s *step) {
			s.mark(mark{Name: "a", Counts: five})
			s.mark(mark{Name: "a", Counts: five, Untimed: 7})
			s.wait(time.Second)
		}},
		{"a mark sent twice counts once", "a x1 1.00s 100J n=5; outside 0.00s 0J", func(s *step) {
			s.mark(mark{Name: "a", Counts: five, Serial: 8})
			s.mark(mark{Name: "a", Counts: five, Serial: 8})
			s.wait(time.Second)
		}},
		{"a lost mark is noticed", "a x1 1.00s 100J doubtful; outside 0.00s 0J", func(s *step) {
			s.mark(mark{Name: "a", Serial: 8})
			s.wait(time.Second)
			s.mark(mark{End: true, Serial: 10})
		}},
		{"a mark has its own date", "a x1 2.00s 200J; outside 1.00s 100J", func(s *step) {
			s.wait(3 * time.Second)
			s.mark(mark{Name: "a", At: float64(booted.Unix() + 1)})
		}},
		{"batches are merged", "a x2 2.00s 200J; c x1 1.00s 100J; b x1 1.00s 100J; outside 1.00s 100J", func(s *step) {
			s.wait(5 * time.Second)
			at := func(name string, second int64) mark { return mark{Name: name, At: float64(booted.Unix() + second)} }
			s.Add(Process{}, []mark{at("a", 1), at("c", 3)}, s.now, booted.Add(s.now))
			s.Add(Process{}, []mark{at("a", 4), at("b", 2)}, s.now, booted.Add(s.now))
		}},
		{"but none before the last", "a x1 2.00s 200J; b x1 2.00s 200J doubtful; outside 2.00s 200J", func(s *step) {
			s.wait(2 * time.Second)
			s.mark(mark{Name: "a"})
			s.wait(2 * time.Second)
			s.mark(mark{Name: "b", Rank: "1", At: float64(booted.Unix() + 1)})
		}},
	} {
		s := newStep()
		c.run(s)
		if s.String() != c.want || s.refused != "" {
			t.Errorf("%s: got %q and %q, want %q", c.name, s, s.refused, c.want)
		}
	}
}

func TestAPhaseKnowsEachOneThatItBeganInside(t *testing.T) {
	s := newStep()
	mark := func(m api.PhaseMark) {
		s.mark(m)
		s.wait(time.Second)
	}
	for i := range 2 * maxAlsoWithin {
		mark(api.PhaseMark{ID: "outer", Name: fmt.Sprint(i)})
		mark(api.PhaseMark{Name: "of a rank"})
		mark(api.PhaseMark{ID: "inner", Name: "batch"})
		mark(api.PhaseMark{ID: "inner", Name: "batch"})
	}
	phases, _ := s.figures()
	if got := strings.Join(phases[2].Outers(), " "); got != "0 1 2 3 4 5 6 7 8" {
		t.Error(got)
	}
}

func TestANameBeyondTheLimitStillEndsTheLastPhase(t *testing.T) {
	s := newStep()
	for i := range MaxNames + 1 {
		s.mark(api.PhaseMark{Name: fmt.Sprint(i)})
		s.wait(time.Second)
	}
	phases, outside := s.figures()
	if len(phases) != MaxNames || outside.Seconds != 1 || outside.Refused != s.refused || s.refused == "" {
		t.Errorf("got %d phases, %+v and %q", len(phases), outside, s.refused)
	}
}

func TestAnyMarksAddUpWithinTheLimitsAndSurviveStorage(t *testing.T) {
	for seed := range uint64(6) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := newStep()
		for range 3000 {
			m := api.PhaseMark{Name: fmt.Sprint(random.IntN(1 + 8*int(seed)))}
			if random.IntN(8) == 0 {
				m = api.PhaseMark{End: true}
			}
			s.mark(m)
			s.wait(time.Duration(random.Int64N(int64(500 * ms))))
		}
		phases, outside := s.figures()
		seconds, joules, entries := outside.Seconds, *outside.Joules, 0
		for _, p := range phases {
			seconds += p.Seconds
			if p.Joules != nil {
				joules += *p.Joules
			}
			entries += len(p.Series)
			times := 0
			for _, stretch := range p.Series {
				times += stretch.Times
			}
			if times != p.Times || len(p.Series) > MaxSeries {
				t.Errorf("seed %d: %d entries hold %d of %d stretches", seed, len(p.Series), times, p.Times)
			}
		}
		off := max(math.Abs(seconds-s.now.Seconds()), math.Abs(joules-watts*s.now.Seconds()))
		if off > 1e-3 || entries > MaxAllSeries {
			t.Errorf("seed %d: got %f s, %f J and %d entries in %s", seed, seconds, joules, entries, s.now)
		}

		stored, _ := json.Marshal(s.Log)
		s.Log = &Log{}
		err := json.Unmarshal(stored, s.Log)
		again, _ := s.figures()
		if err != nil || !reflect.DeepEqual(phases, again) {
			t.Errorf("seed %d: the stored log gives other figures: %v", seed, err)
		}
	}
}

func FuzzMarksAreRefusedOrGiveFigures(f *testing.F) {
	f.Add(`{"name":"a","counts":{"n":1e18},"at":1}`)
	f.Add(`[{"name":"a","id":"1","serial":2},{"name":"a","untimed":3},{"end":true,"id":"1","at":8e9}]`)
	f.Add(`[null]`)
	f.Add(`{"name":"a\u001b"} {}`)
	f.Fuzz(func(t *testing.T, body string) {
		marks, err := api.ParseMarks([]byte(body))
		if err != nil {
			return
		}
		s := newStep()
		for range 2 {
			s.wait(time.Second)
			s.Add(Process{PID: 1}, marks, s.now, booted.Add(s.now))
		}
		phases, outside := s.figures()
		if _, err := json.Marshal(phases); err != nil || outside.Seconds < 0 || outside.Seconds > 2 {
			t.Errorf("got %v and %+v", err, outside)
		}
	})
}
