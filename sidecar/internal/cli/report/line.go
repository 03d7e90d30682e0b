package report

import (
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

// Line is a group's total, or a job's or a step's.
type Line struct {
	Key string // the value of its last key
	Place
	Job  *slurm.Row // for a job, its last run
	Runs int
	// Joules and GPUSeconds leave out the runs that lack them.
	Joules     uint64
	GPUSeconds uint64
	Unmeasured int // runs with something to measure, but no joules
	Uncounted  int // runs with GPU energy, but no GPUs in sacct
	Partial    int
	Note       string // for a job

	OnGPU, OnNode, OnUnknown OnBasis // these add up to Joules
	GPU, Host                Sum     // these stand beside Joules, on either basis
	NoMeter                  int     // runs in Host that had a node with no meter of the whole node
	Unbilled                 int     // runs with no GPUs on basis gpu

	Waste        Waste  // empty unless the query asks for it
	Carbon, Cost Priced // empty unless the tariff has dates
}

// Place is where a line stands among the groups.
type Place struct {
	Above    []string // the values of the keys before its last
	Subtotal bool     // its runs are in the lines that follow it too
	Group    int      // until the line is handed over, the group that holds it

	// These are set only in a tree of accounts.
	Parent string // its account's
	Depth  int    // how many accounts are above its account
	Own    *Line  // on an account's line, the part that is not its children's
}

// OnBasis is the part of a line that is on one basis.
type OnBasis struct {
	Rows, Unmeasured int
	Joules           uint64
}

// Sum is the energy of a line's GPUs, or of its hosts.
type Sum struct {
	Joules  float64
	Known   int // rows that it has a figure for
	Partial int // runs that it lacks, wholly or in part
}

func (l *Line) add(other Line) {
	l.Runs += other.Runs
	l.Joules += other.Joules
	l.GPUSeconds += other.GPUSeconds
	l.Unmeasured += other.Unmeasured
	l.Uncounted += other.Uncounted
	l.Partial += other.Partial
	l.OnGPU.add(other.OnGPU)
	l.OnNode.add(other.OnNode)
	l.OnUnknown.add(other.OnUnknown)
	l.GPU.add(other.GPU)
	l.Host.add(other.Host)
	l.NoMeter += other.NoMeter
	l.Unbilled += other.Unbilled
	l.Waste.add(other.Waste)
	l.Carbon.add(other.Carbon)
	l.Cost.add(other.Cost)
}

func (b *OnBasis) add(other OnBasis) {
	b.Rows += other.Rows
	b.Unmeasured += other.Unmeasured
	b.Joules += other.Joules
}

func (s *Sum) add(other Sum) {
	s.Joules += other.Joules
	s.Known += other.Known
	s.Partial += other.Partial
}

// joules is nil if nothing was measured.
func (b OnBasis) joules() *float64 {
	if b.Joules == 0 && b.Unmeasured > 0 {
		return nil
	}
	return new(float64(b.Joules))
}

// joules is nil if nothing was measured. A run with no GPUs does not turn its neighbours' unknown into 0.
func (s Sum) joules() *float64 {
	if s.Known == 0 || (s.Joules == 0 && s.Partial > 0) {
		return nil
	}
	return new(s.Joules)
}

// joules is nil if there was something to measure, and nothing was measured.
func (l *Line) joules() *float64 { return OnBasis{Unmeasured: l.Unmeasured, Joules: l.Joules}.joules() }

// basis is that of all the line's runs. It is "" if there are none.
func (l *Line) basis() api.Basis {
	switch l.OnGPU.Rows + l.OnNode.Rows + l.OnUnknown.Rows {
	case 0:
		return ""
	case l.OnGPU.Rows:
		return api.GPUBasis
	case l.OnNode.Rows:
		return api.NodeBasis
	case l.OnUnknown.Rows:
		return unknownBasis
	default:
		return mixedBases
	}
}

// gpusAlone reports whether the line has nothing to say of hosts or of bases.
func (l *Line) gpusAlone() bool {
	return l.OnNode.Rows == 0 && l.OnUnknown.Rows == 0 && l.Host.Known == 0
}

// lineOf makes the line of one run or step. Its Note is empty unless nothing at all was measured.
func lineOf(row slurm.Row, found finding) Line {
	gpuSeconds := uint64(row.GPUs) * uint64(row.Elapsed.Seconds())
	line := Line{Key: row.Label, Job: &row, Runs: 1, Joules: row.Joules, GPUSeconds: gpuSeconds}
	line.GPU, line.Host = found.gpu, found.host
	if found.noMeter {
		line.NoMeter = 1
	}
	onGPUBasis := found.basis == api.GPUBasis
	endsInResize := row.Step == "" && row.State == resizing // the run's energy may be in another of its rows
	missing := row.Joules == 0 && row.Elapsed > time.Second && !endsInResize
	switch {
	case missing && row.GPUs > 0:
		line.Unmeasured = 1
		line.Note = "it had GPUs, but nothing was measured"
	case missing && !onGPUBasis:
		line.Unmeasured = 1
		line.Note = "nothing was measured"
	case row.GPUs > 0:
	case onGPUBasis && row.Joules > 0, !onGPUBasis && found.gpu.Joules > 0:
		line.Uncounted = 1
	case onGPUBasis && !found.heldGPUs && !endsInResize:
		line.Unbilled = 1
	}

	part := OnBasis{Rows: 1, Unmeasured: line.Unmeasured, Joules: row.Joules}
	switch found.basis {
	case api.GPUBasis:
		line.OnGPU = part
		line.GPU = Sum{Joules: float64(row.Joules), Known: 1, Partial: line.Unmeasured}
		if found.heldGPUs && found.shortfall != "" {
			line.GPU.Partial = 1
		}
	case api.NodeBasis:
		line.OnNode = part
	default:
		line.OnUnknown = part
	}
	return line
}

// markPartial says why a line of one run or step falls short.
func (l *Line) markPartial(note string) {
	l.Partial = 1
	l.Note = note
	if l.OnGPU.Rows > 0 {
		l.GPU.Partial = 1
	}
}
