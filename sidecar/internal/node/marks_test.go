package node

import (
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
	"github.com/stepwatt/stepwatt/sidecar/wire"
)

// task starts a process in the step. It is gone once its own field says so.
func (s *fakeStepd) task() *fakeStepd {
	process := s.rig.spawn(0, 0, "", "")
	if s.rig.running == nil {
		s.rig.running = map[int]*fakeStepd{}
	}
	s.rig.running[process.pid] = s
	return process
}

func (s *fakeStepd) mark(marks ...api.PhaseMark) {
	taken, err := s.rig.MarkPhases(1000, s.pid, marks)
	if err != nil || taken.Refused != "" {
		s.rig.t.Fatalf("marking: %v, %+v", err, taken)
	}
}

func (r *rig) firstStep() api.Usage {
	for _, record := range r.records(1, true) {
		if record.Step == "0" {
			return record
		}
	}
	r.t.Fatalf("job 1 has no step 0")
	return api.Usage{}
}

// phasesOf puts a record's phases into words, and checks that they add up to it.
func phasesOf(t *testing.T, record api.Usage) (text string) {
	t.Helper()
	total := *record.OutsidePhases.Joules
	for _, p := range record.Phases {
		text += fmt.Sprintf("[%s x%d %.1fs", p.Name, p.Times, p.Seconds)
		if p.Joules != nil {
			text += fmt.Sprintf(" %.0fJ", *p.Joules)
		}
		if p.Joules != nil && p.Within == "" {
			total += *p.Joules
		}
		if p.Doubtful {
			text += " doubtful"
		}
		text += "]"
	}
	if math.Abs(total-*record.GPUJoules) > 1e-3 {
		t.Errorf("the phases and the rest have %f J, and the step has %f J", total, *record.GPUJoules)
	}
	return text
}

func TestPhasesOfSecondsAreMeasuredRightOnEachProfile(t *testing.T) {
	onEachProfile(t, func(t *testing.T, p profile) {
		// No read is made at a mark itself, so a quick counter resolves no more than the readings around it.
		coarse := p
		coarse.counterTick = max(p.counterTick, tick/2)
		// The load follows a mark at once, or stops before it and starts after it, as a shell's commands do.
		for _, slack := range []time.Duration{time.Microsecond, 20 * ms} {
			var bills []bill
			for seed := range uint64(3) {
				bills = append(bills, markedBurns(t, p, seed, slack)...)
			}
			for _, o := range bills {
				if !coarse.withinTicks(o) {
					t.Errorf("a phase of %s has %.0f J, and used %.0f J", o.length, o.billed, o.truth)
				}
			}
			mean, median, worst := errorsOf(bills)
			t.Logf("%s, slack %s: mean %+.3f%%, median %.3f%%, worst %.2f%%", p.name, slack, mean, median, worst)
			limit := 0.5
			if p.samples > 1 {
				limit = 2 // a one-second mean says little about an edge: docs/reference/accuracy.md
			}
			if median > limit {
				t.Errorf("the median must be within %g%%", limit)
			}
		}
	})
}

func markedBurns(t *testing.T, p profile, seed uint64, slack time.Duration) (bills []bill) {
	b := newBench(t, p, seed)
	defer b.kill()
	b.wait(5 * time.Second)
	b.step(func() {
		task := b.stepds[0].task()
		for i, seconds := range []time.Duration{2, 3, 2, 5, 2, 2, 8, 3, 2, 90, 2, 4, 2, 3, 2, 2} {
			task.mark(api.PhaseMark{Name: fmt.Sprint(i)})
			before := b.gpu.joules()
			b.wait(b.between(0, slack))
			b.gpu.draw(load{high: p.idle + (p.busy-p.idle)*float64(b.random.IntN(4))/3})
			b.wait(seconds * time.Second)
			b.gpu.draw(load{high: p.idle})
			b.wait(b.between(0, slack))
			bills = append(bills, bill{length: seconds * time.Second, truth: b.gpu.joules() - before})
		}
	})
	record := b.firstStep()
	phasesOf(t, record)
	for i, phase := range record.Phases {
		bills[i].billed = *phase.Joules
		if phase.Doubtful {
			t.Errorf("got %+v", phase)
		}
	}
	return bills
}

func TestAFloodOfMarksLeavesTheBillAndTheCountersBudgetAlone(t *testing.T) {
	b := newBench(t, profiles[1], 1)
	defer b.kill()
	b.wait(5 * time.Second)
	countsBefore := b.gpu.counts
	o := b.step(func() {
		task := b.stepds[0].task()
		b.gpu.draw(load{high: 600})
		for range 20_000 {
			reads := b.gpu.counts + b.gpu.powerReads
			task.mark(api.PhaseMark{Name: "batch"})
			if b.gpu.counts+b.gpu.powerReads != reads {
				t.Fatal("a mark has read the sensor")
			}
			b.wait(2 * ms)
		}
	})
	counts := float64(b.gpu.counts - countsBefore)
	if math.Abs(o.percentOff()) > 0.1 || counts > 4+1.5*o.length.Seconds() {
		t.Errorf("the bill is off by %.3f%%, after %g counts in %s", o.percentOff(), counts, o.length)
	}
	phase := b.firstStep().Phases[0]
	if phase.Times != 20_000 || math.Abs(*phase.Joules/phase.Seconds-600) > 1 {
		t.Errorf("got %+v", phase)
	}
}

func TestPhasesOutliveTheSidecar(t *testing.T) {
	for name, stop := range map[string]func(*rig){"killed": func(*rig) {}, "stopped": func(r *rig) { r.stop() }} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, t.TempDir())
			s := r.launch(1, 0, "0", "0")
			task := s.task()
			task.mark(api.PhaseMark{Name: "load"})
			r.run(3 * time.Second)
			task.mark(api.PhaseMark{Name: "train"})
			r.run(2 * time.Second)
			stop(r)
			r.kill()
			r.pass(20 * time.Second)
			r.start()
			defer func() { r.kill() }()
			s.call(wire.OpRead)
			r.run(2 * time.Second)
			task.mark(api.PhaseMark{End: true})
			r.run(time.Second)
			s.end()
			got := phasesOf(t, r.firstStep())
			if got != "[load x1 3.0s 300J][train x1 24.0s 2400J]" {
				t.Error(got)
			}
		})
	}
}

func TestAPhaseGetsOnlyItsJobsShareOfAGPU(t *testing.T) {
	r := newRig(t, t.TempDir())
	defer r.kill()
	r.gpus[2].power = 400 * units.Watt
	r.run(2 * time.Second)
	s := r.launch(1, 0, "2", "2")
	task := s.task()
	task.mark(api.PhaseMark{Name: "alone"})
	r.run(3 * time.Second)
	task.mark(api.PhaseMark{Name: "shared"})
	r.launch(2, 0, "3", "3")
	r.run(3 * time.Second)
	s.end()
	got := phasesOf(t, r.firstStep())
	if got != "[alone x1 3.0s 1200J][shared x1 3.0s 600J]" {
		t.Error(got)
	}
}

func TestAProcessGetsItsOwnPhasesAndEndsThemByExiting(t *testing.T) {
	r := newRig(t, t.TempDir())
	defer r.kill()
	s := r.launch(1, 0, "0", "0")
	python, other := s.task(), s.task()
	python.mark(api.PhaseMark{Name: "train", ID: "0"}, api.PhaseMark{Name: "epoch", ID: "1"})
	r.run(2 * time.Second)
	python.mark(api.PhaseMark{End: true, ID: "1"})
	result, found, _ := r.Marked(1000, python.pid, "1")
	if !found || result.Settled {
		t.Errorf("before the next count, got %+v", result)
	}
	r.run(time.Second)
	result, _, _ = r.Marked(1000, python.pid, "1")
	_, foundByOther, _ := r.Marked(1000, other.pid, "1")
	if !result.Settled || math.Round(*result.Joules) != 200 || foundByOther {
		t.Errorf("got %+v, and the other process found it: %t", result, foundByOther)
	}

	python.gone = true
	r.run(10 * time.Second)
	train := r.firstStep().Phases[0]
	if !train.Doubtful || train.Seconds > 4.2 {
		t.Errorf("got %+v", train)
	}
}

func TestOnlyAStepsOwnUserAndProcessesMarkIt(t *testing.T) {
	r := newRig(t, t.TempDir())
	defer r.kill()
	s := r.launch(1, 0, "0", "0")
	inside, outside := s.task(), r.spawn(0, slurm.Batch, "", "")
	r.run(2 * time.Second)
	for uid, pid := range map[uint32]int{1001: inside.pid, 1000: outside.pid} {
		_, markErr := r.MarkPhases(uid, pid, []api.PhaseMark{{Name: "x"}})
		_, _, readErr := r.Marked(uid, pid, "0")
		if !errors.Is(markErr, errInNoStep) || !errors.Is(readErr, errInNoStep) {
			t.Errorf("user %d got %v and %v", uid, markErr, readErr)
		}
	}
	if r.firstStep().OutsidePhases != nil {
		t.Error("the step has been marked")
	}
}
