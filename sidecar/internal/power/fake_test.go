package power

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu"
)

const watt = units.Watt

// fault is how a fake GPU fails.
type fault int

const (
	works   fault = iota
	refuses       // a write gives an error
	ignores       // a write succeeds, and does nothing
	late          // a write works, but its answer comes after the deadline
	lost          // no call reaches it
)

var errFault = errors.New("simulated fault")

// fakeGPU is the state of one GPU.
type fakeGPU struct {
	limit, admins units.Power // admins is what the admin last set
	limits        gpu.LimitRange
	stopsAt       units.Power // a lower limit is silently raised to this
	ceilingMHz    int
	suspended     bool
	fault         fault
}

// write is one call that changes a GPU.
type write struct {
	gpu        int
	limit      units.Power // 0 in a call on the clocks
	ceilingMHz int
}

func (w write) String() string {
	if w.limit == 0 {
		return fmt.Sprintf("%d:%dMHz", w.gpu, w.ceilingMHz)
	}
	return fmt.Sprintf("%d:%gW", w.gpu, w.limit.Watts())
}

// fakeDevices implements Devices. The id of the GPU at index i is gpuID(i).
type fakeDevices struct {
	mu       sync.Mutex // held through each Control
	gpus     []fakeGPU
	writes   []write
	released bool // as in a pause
	// before and after are called around each write, and may be nil.
	before, after func(write)
}

func gpuID(i int) string { return fmt.Sprint("gpu", i) }

// newDevices has GPUs with floors of 100 W, and these baselines in watts.
func newDevices(baselines ...units.Power) *fakeDevices {
	f := &fakeDevices{}
	for _, baseline := range baselines {
		limits := gpu.LimitRange{Least: 100 * watt, Default: baseline * watt}
		f.gpus = append(f.gpus, fakeGPU{limit: baseline * watt, admins: baseline * watt, limits: limits})
	}
	return f
}

func (f *fakeDevices) GPUs() (gpus []gpu.Info, replaced []string) {
	for i := range f.gpus {
		info := gpu.Info{MaxPowerLimit: 700 * watt}
		info.ID, info.Vendor = gpuID(i), "fake"
		gpus = append(gpus, info)
	}
	return gpus, nil
}

func (f *fakeDevices) Control(id string, _ time.Duration, calls func(gpu.Limiter) bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.released {
		return gpu.ErrPaused
	}
	for i, g := range f.gpus {
		if gpuID(i) != id || g.fault == lost {
			continue
		}
		wrote := calls(fakeLimiter{f, i})
		if wrote && g.fault == late {
			return errFault
		}
		return nil
	}
	return errFault
}

// set changes a GPU from outside.
func (f *fakeDevices) set(i int, change func(*fakeGPU)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(&f.gpus[i])
}

func (f *fakeDevices) fail(i int, fault fault) { f.set(i, func(g *fakeGPU) { g.fault = fault }) }

func (f *fakeDevices) adminSets(i int, limit units.Power) {
	f.set(i, func(g *fakeGPU) { g.limit, g.admins = limit, limit })
}

// sum needs the lock, or that no pass runs.
func (f *fakeDevices) sum() (total units.Power) {
	for _, g := range f.gpus {
		total += g.limit
	}
	return total
}

// show joins one figure of each GPU with slashes.
func (f *fakeDevices) show(figure func(fakeGPU) any) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	var figures []string
	for _, g := range f.gpus {
		figures = append(figures, fmt.Sprint(figure(g)))
	}
	return strings.Join(figures, "/")
}

// takeWrites lists the writes since it was last asked. They are sorted, as those of one round are made at once.
func (f *fakeDevices) takeWrites() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	var words []string
	for _, w := range f.writes {
		words = append(words, w.String())
	}
	f.writes = nil
	slices.Sort(words)
	return strings.Join(words, " ")
}

// fakeLimiter is a gpu.Limiter and a gpu.ClockLocker.
type fakeLimiter struct {
	*fakeDevices
	i int
}

func (l fakeLimiter) PowerLimit(wake bool) (units.Power, error) {
	g := &l.gpus[l.i]
	if g.suspended && !wake {
		return 0, gpu.ErrSuspended
	}
	g.suspended = false
	return g.limit, nil
}

func (l fakeLimiter) LimitRange() gpu.LimitRange { return l.gpus[l.i].limits }

func (l fakeLimiter) SetPowerLimit(limit units.Power) error {
	return l.apply(write{gpu: l.i, limit: limit})
}

// Clocks are an A100's.
func (l fakeLimiter) Clocks() (clocks []int, _ error) {
	for clock := 210; clock <= 1410; clock += 15 {
		clocks = append(clocks, clock)
	}
	return clocks, nil
}

func (l fakeLimiter) LockClocks(_, highestMHz int) error {
	return l.apply(write{gpu: l.i, ceilingMHz: highestMHz})
}

func (l fakeLimiter) UnlockClocks() error { return l.apply(write{gpu: l.i}) }

// apply never ignores a call on the clocks, as nothing could tell that it had.
func (l fakeLimiter) apply(w write) (err error) {
	l.writes = append(l.writes, w)
	if l.before != nil {
		l.before(w)
	}
	g := &l.gpus[l.i]
	switch {
	case g.fault == refuses:
		err = errFault
	case w.limit == 0:
		g.ceilingMHz = w.ceilingMHz
	case g.fault != ignores:
		g.limit = max(w.limit, g.stopsAt)
	}
	if l.after != nil {
		l.after(w)
	}
	return err
}

// step is a running step, and the indexes of its GPUs.
type step struct {
	Holder
	gpus []int
}

func holdersOf(steps map[string]step) Holders {
	holders := Holders{}
	for _, name := range slices.Sorted(maps.Keys(steps)) {
		for _, i := range steps[name].gpus {
			holders[gpuID(i)] = append(holders[gpuID(i)], steps[name].Holder)
		}
	}
	return holders
}

func capOf(watts units.Power) Request { return Request{Cap: Amount{Power: watts * watt}} }
