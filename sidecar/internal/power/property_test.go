package power

import (
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/seeded"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

func inTurn(count int, do func(i int)) {
	for i := range count {
		do(i)
	}
}

// model works out what the rules promise from the fake GPUs' own state, with none of the package's code.
type model struct {
	*fakeDevices
	wanted  Settings
	command Budget // that of `stepwatt power limit`, unless it has ended
	steps   map[string]step
	broken  *[]string // the promises that were not kept
}

func (m model) failf(format string, args ...any) {
	state := fmt.Sprintf(", with %+v", m.gpus)
	*m.broken = append(*m.broken, fmt.Sprintf(format, args...)+state)
}

func floorOf(g fakeGPU) units.Power { return min(g.limits.Least, g.admins) }

// budget is the greatest power if there is none.
func (m model) budget() units.Power {
	budgets := []units.Power{m.wanted.NodeCap, m.command.Amount.Power, 0}
	for _, g := range m.gpus {
		budgets[2] += units.Power(float64(g.admins) * m.command.Amount.Percent / 100)
	}
	budgets = slices.DeleteFunc(budgets, func(budget units.Power) bool { return budget == 0 || !m.wanted.Enabled })
	return slices.Min(append(budgets, math.MaxInt32))
}

// capOn is the limit that a GPU's jobs are due: the highest among the jobs of the lowest within each.
func (m model) capOn(i int) units.Power {
	g := m.gpus[i]
	byJob := map[uint32]units.Power{}
	for _, holder := range holdersOf(m.steps)[gpuID(i)] {
		asked := g.admins
		if holder.Cap.Power > 0 && m.wanted.Enabled {
			asked = min(max(holder.Cap.Power, floorOf(g)), g.admins)
		}
		others, found := byJob[holder.Job]
		if !found || asked < others {
			byJob[holder.Job] = asked
		}
	}
	if len(byJob) == 0 {
		return g.admins
	}
	return slices.Max(slices.Collect(maps.Values(byJob)))
}

// checkWrite is given a write that is about to be made, and the journal at that moment.
func (m model) checkWrite(w write, journal Journal) {
	g, entry := m.gpus[w.gpu], journal.GPUs[gpuID(w.gpu)]
	switch {
	case w.limit == 0 && !entry.ClocksLocked, w.limit != 0 && entry.Next != w.limit:
		m.failf("%v is not in the journal", w)
	case w.limit == 0:
	case w.limit < floorOf(g) || w.limit > g.admins:
		m.failf("%v is not between the floor and the baseline", w)
	case w.limit > g.limit && m.sum()-g.limit+w.limit > m.budget():
		m.failf("%v passes the budget of %d", w, m.budget())
	}
}

// checkRest is for after a pass.
func (m model) checkRest() {
	var least, wanted units.Power // sums of the limits
	allWork := true
	for i, g := range m.gpus {
		if g.fault != works {
			least, allWork = least+g.limit, false
			continue
		}
		least, wanted = least+floorOf(g), wanted+m.capOn(i)
		if g.limit > m.capOn(i) {
			m.failf("GPU %d is above its cap", i)
		}
		asks := func(holder Holder) bool { return holder.SlowdownPercent > 0 }
		holders := holdersOf(m.steps)[gpuID(i)]
		isAsked := m.wanted.Enabled && slices.ContainsFunc(holders, asks)
		if g.ceilingMHz != 0 && !isAsked {
			m.failf("GPU %d has a ceiling that nobody asks for", i)
		}
	}
	if m.sum() > max(m.budget(), least) {
		m.failf("the limits pass the budget of %d", m.budget())
	}
	if allWork && wanted <= m.budget() && m.sum() != wanted {
		m.failf("a GPU is lower than anybody asks")
	}
}

// checkCrash recovers a copy of the node from a crash at this moment, and then takes it to its end.
func (m model) checkCrash(journal Journal, stopPost bool) {
	m.fakeDevices = &fakeDevices{gpus: slices.Clone(m.gpus)}
	m.before = func(w write) { m.checkWrite(w, journal) }
	start := func(unattended bool) {
		r := reconciler{gpus: m.fakeDevices, forEach: inTurn}
		r.save = func(saved Journal) error { journal = saved; return nil }
		r.adopt(journal)
		r.pass(goal{Settings: m.wanted, budget: m.command, holders: holdersOf(m.steps), unattended: unattended})
		m.checkRest()
	}
	steps := m.steps
	if stopPost {
		m.steps = nil
		start(true)
	}
	m.steps = steps
	start(false)

	for i := range m.gpus {
		m.fail(i, works)
	}
	m.steps, m.command, m.wanted.NodeCap = nil, Budget{}, 0
	start(false)
	if len(journal.GPUs) > 0 {
		m.failf("the journal is left with %+v", journal)
	}
}

// history is a node on which random things happen.
type history struct {
	*testNode
	command            Budget
	unattended, paused bool // unattended is set during a pause, a stop and the unit's ExecStopPost
	broken             []string
	crashes            int
}

func (h *history) model() model {
	m := model{h.fakeDevices, h.wanted, h.command, h.steps, &h.broken}
	if !h.command.Until.IsZero() && !h.now.Before(h.command.Until) {
		m.command = Budget{}
	}
	return m
}

func (h *history) journal() Journal {
	journal, err := ReadJournal(h.runDir)
	if err != nil {
		h.broken = append(h.broken, err.Error())
	}
	return journal
}

func (h *history) watchWrites() {
	h.after = func(write) {
		journal := h.journal()
		h.model().checkCrash(journal, true)
		h.model().checkCrash(journal, false)
		h.crashes++
	}
	crash := h.after
	h.before = func(w write) {
		h.model().checkWrite(w, h.journal())
		crash(w)
	}
}

// boot starts a sidecar whose writes come in a repeatable order.
func (h *history) boot() {
	h.kill()
	h.Controller, h.paused = New(h.surroundings()), false
	h.reconciler.forEach = inTurn
}

// news makes a pass that is not routine, so that it also tries the GPUs that have just refused.
func (h *history) news() {
	h.Notify(true)
	h.Refresh()
}

func (h *history) checkRest() {
	m := h.model()
	if h.unattended || h.paused {
		m.steps = nil
	}
	m.checkRest()
}

func drawWatts(t *rapid.T, least, most int) units.Power {
	return units.Power(rapid.IntRange(least, most).Draw(t, "watts")) * watt
}

// happen draws an event, and gives the action by which the sidecar learns of it.
func (h *history) happen(t *rapid.T) (action func()) {
	someGPU := rapid.IntRange(0, len(h.gpus)-1)
	job := rapid.Uint32Range(1, 4).Draw(t, "job")
	name := fmt.Sprint(job, ".", rapid.IntRange(0, 1).Draw(t, "step"))
	events := []string{
		"begin", "begin", "begin", "end", "end", "admin", "fault", "mend", "budget", "budget", "configure", "hour",
		"pause", "resume",
	}
	switch rapid.SampledFrom(events).Draw(t, "event") {
	case "begin":
		request := Request{SlowdownPercent: rapid.SampledFrom([]float64{0, 0, 5, 20}).Draw(t, "slowdown")}
		request.Cap.Power = max(drawWatts(t, -100, 450), 0)
		gpus := rapid.SliceOfNDistinct(someGPU, 1, -1, rapid.ID).Draw(t, "gpus")
		h.steps[name] = step{Holder{job, name, request}, gpus}
	case "end":
		delete(h.steps, name)
	case "admin":
		// Half a watt keeps it from being a limit of ours. A change to a lost GPU could not be seen.
		i, limit := someGPU.Draw(t, "gpu"), drawWatts(t, 100, 600)+watt/2
		if h.gpus[i].fault != lost {
			h.adminSets(i, limit)
		}
	case "fault":
		h.fail(someGPU.Draw(t, "gpu"), rapid.SampledFrom([]fault{refuses, ignores, late, lost}).Draw(t, "fault"))
	case "mend":
		h.fail(someGPU.Draw(t, "gpu"), works)
	case "budget":
		budget := rapid.SampledFrom([]Budget{
			{}, budgetOf(300), budgetOf(700), budgetOf(1000), {Amount: Amount{Percent: 80}},
			{Amount{Percent: 60}, h.now.Add(time.Hour)},
		}).Draw(t, "budget")
		if h.wanted.Enabled {
			h.command = budget
			return func() { h.limitTo(budget) }
		}
	case "configure":
		h.wanted.Enabled = rapid.IntRange(0, 3).Draw(t, "enabled") < 3
		h.wanted.NodeCap = rapid.SampledFrom([]units.Power{0, 600, 1100}).Draw(t, "node cap") * watt
		h.Configure(h.wanted)
		if !h.wanted.Enabled {
			h.command = Budget{}
		}
	case "hour":
		h.now = h.now.Add(time.Hour)
	case "pause":
		if !h.paused {
			h.paused = true
			return func() { _ = h.Pause() }
		}
	case "resume":
		h.paused = false
		return h.Resume
	}
	return h.news
}

// Before and after every write, a copy of the node crashes, recovers and is taken to its end. The node itself crashes
// at some of those moments, and goes on from there.
func TestLimitsKeepTheirPromisesThroughAnyCrash(t *testing.T) {
	crashes := 0
	seeded.Check(t, func(rt *rapid.T) {
		baselines := rapid.SliceOfN(rapid.SampledFrom([]units.Power{300, 400, 560}), 1, 4).Draw(rt, "baselines")
		h := &history{testNode: newNode(t, baselines...)}
		defer h.kill()
		h.wanted.AllowSlowdown = true
		h.boot()
		h.watchWrites()
		for range 30 {
			action := h.happen(rt)
			if h.crashIn(rapid.IntRange(0, 30).Draw(rt, "moment"), action) {
				h.recover(rapid.Bool().Draw(rt, "stop post"))
			}
			h.checkRest()
			if len(h.broken) > 0 {
				rt.Fatal(h.broken[0])
			}
		}

		for i := range h.gpus {
			h.fail(i, works)
		}
		h.wanted.Enabled = false
		h.recover(true)
		_, err := os.Stat(JournalPath(h.runDir))
		if len(h.broken) > 0 || err == nil {
			rt.Fatalf("at the end: %q, and the journal has %+v", h.broken, h.journal())
		}
		crashes += h.crashes
	})
	t.Logf("recovered from %d crashes", crashes)
}

func (h *history) recover(stopPost bool) {
	if stopPost {
		h.unattended = true
		_ = h.stopPost() // it fails if a GPU does
		h.checkRest()
		h.unattended = false
	}
	h.boot()
	h.news()
	h.checkRest()
}
