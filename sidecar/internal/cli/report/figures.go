package report

import (
	"cmp"
	"math"
	"strconv"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// Figures are a line as it is published. A null is not known.
type Figures struct {
	Key            string            `json:"key"`
	Keys           map[string]string `json:"keys,omitempty"` // if the report has several
	Name           string            `json:"name,omitempty"`
	User           string            `json:"user,omitempty"`
	Account        string            `json:"account,omitempty"`
	Partition      string            `json:"partition,omitempty"`
	State          string            `json:"state,omitempty"`
	End            time.Time         `json:"end,omitzero"`
	Runs           int               `json:"runs"`
	Joules         *float64          `json:"joules"`
	KWh            *float64          `json:"kwh"`
	Carbon         *float64          `json:"co2e_kg"`
	Cost           *float64          `json:"cost"`
	GPUHours       *float64          `json:"gpu_hours"`
	Partial        int               `json:"partial_runs"`
	Note           string            `json:"note,omitempty"`
	Cluster        string            `json:"cluster,omitempty"`
	*HostFigures                     // nil in a report of GPUs alone
	*TariffFigures                   // nil unless the tariff has dates
	*WasteFigures                    // nil unless they were asked for
	*TreeFigures                     // nil outside a tree of accounts

	Currency string `json:"currency,omitempty"` // of Cost, under a tariff with dates, and in a statement
}

// TariffFigures say how Carbon and Cost were found.
type TariffFigures struct {
	Weighing       string   `json:"weighing,omitempty"`
	NoCarbonJoules *float64 `json:"no_carbon_joules,omitempty"`
	NoPriceJoules  *float64 `json:"no_price_joules,omitempty"`
}

var tariffColumns = []string{"weighing", "no_carbon_joules", "no_price_joules"}

func (f TariffFigures) cells() []string {
	return []string{f.Weighing, exact(f.NoCarbonJoules), exact(f.NoPriceJoules)}
}

// WasteFigures are about idle GPUs. All but UnknownHours leave out the time in which busyness is unknown.
type WasteFigures struct {
	IdleHours       *float64 `json:"idle_gpu_hours"`
	BusyPercent     *float64 `json:"mean_busy_percent"`
	PeakMemoryBytes *float64 `json:"peak_memory_bytes"`
	IdleJoules      *float64 `json:"idle_joules"`
	IdleKWh         *float64 `json:"idle_kwh"`
	UnknownHours    float64  `json:"unknown_busy_gpu_hours"`
	UnknownRuns     int      `json:"unknown_busy_runs"`
	WorstJob        string   `json:"worst_job,omitempty"`
	WorstUser       string   `json:"worst_job_user,omitempty"`
	WorstIdleHours  *float64 `json:"worst_job_idle_gpu_hours,omitempty"`
}

var wasteColumns = []string{
	"idle_gpu_hours", "mean_busy_percent", "peak_memory_bytes", "idle_joules", "idle_kwh",
	"unknown_busy_gpu_hours", "unknown_busy_runs", "worst_job", "worst_job_user", "worst_job_idle_gpu_hours",
}

func (f WasteFigures) cells() []string {
	return []string{
		exact(f.IdleHours), exact(f.BusyPercent), exact(f.PeakMemoryBytes), exact(f.IdleJoules), exact(f.IdleKWh),
		exact(&f.UnknownHours), strconv.Itoa(f.UnknownRuns), f.WorstJob, f.WorstUser, exact(f.WorstIdleHours),
	}
}

// TreeFigures place a line in the tree of accounts. The own figures of all the rows add up to the total.
type TreeFigures struct {
	Parent    string   `json:"parent_account,omitempty"`
	OwnRuns   int      `json:"own_runs"`
	OwnJoules *float64 `json:"own_joules"`
	OwnCost   *float64 `json:"own_cost"`
}

var treeColumns = []string{"parent_account", "own_runs", "own_joules", "own_cost"}

func (f TreeFigures) cells() []string {
	return []string{f.Parent, strconv.Itoa(f.OwnRuns), exact(f.OwnJoules), exact(f.OwnCost)}
}

// HostFigures say what Joules, Carbon and Cost cover, and give the GPUs' energy beside the hosts'.
type HostFigures struct {
	Basis           api.Basis `json:"basis,omitempty"`
	GPUBasisJoules  *float64  `json:"gpu_basis_joules"`
	NodeBasisJoules *float64  `json:"node_basis_joules"`
	GPUJoules       *float64  `json:"gpu_joules"`
	HostJoules      *float64  `json:"host_joules"`
	GPUPartial      int       `json:"gpu_partial_runs"`
	HostPartial     int       `json:"host_partial_runs"`
	NoMeter         int       `json:"no_meter_runs"`
	Unbilled        int       `json:"unbilled_runs"`
}

// hostColumns are those of HostFigures.cells.
var hostColumns = []string{
	"basis", "gpu_basis_joules", "node_basis_joules", "gpu_joules", "host_joules",
	"gpu_partial_runs", "host_partial_runs", "no_meter_runs", "unbilled_runs",
}

func (f HostFigures) cells() []string {
	return []string{
		string(f.Basis), exact(f.GPUBasisJoules), exact(f.NodeBasisJoules), exact(f.GPUJoules), exact(f.HostJoules),
		strconv.Itoa(f.GPUPartial), strconv.Itoa(f.HostPartial), strconv.Itoa(f.NoMeter), strconv.Itoa(f.Unbilled),
	}
}

// exact spells a figure for a script. One that is not known is empty.
func exact(x *float64) string {
	if x == nil {
		return ""
	}
	return strconv.FormatFloat(math.Round(*x*1e9)/1e9, 'f', -1, 64)
}

// toMillijoule drops the noise of a long sum.
func toMillijoule(joules *float64) *float64 {
	if joules == nil {
		return nil
	}
	return new(math.Round(*joules*1e3) / 1e3)
}

// view is a query, with what its rows have shown about the columns that it needs.
type view struct {
	Query
	withHosts    bool // the report has the columns for bases and hosts
	forStatement bool
}

// gpuHoursOf is nil if sacct has none of the line's GPUs. A report on waste counts those from the records instead.
func (q Query) gpuHoursOf(l *Line) *float64 {
	seconds := max(float64(l.GPUSeconds), l.Waste.WatchedSeconds+l.Waste.UnknownSeconds)
	if seconds == 0 && l.Uncounted > 0 {
		return nil
	}
	return new(seconds / 3600)
}

func (v view) figures(l *Line) Figures {
	f := Figures{
		Key: l.Key, Runs: l.Runs, Partial: l.Partial, Note: l.Note, Joules: l.joules(), KWh: inKWh(l.joules()),
		Carbon: v.carbonOf(l), Cost: v.costOf(l), GPUHours: v.gpuHoursOf(l),
	}
	if v.forStatement { // it must agree with a plain report
		f.GPUHours = v.gpuHoursOf(&Line{GPUSeconds: l.GPUSeconds, Uncounted: l.Uncounted})
		f.Currency = v.Tariff.Currency()
	}
	if l.Job != nil {
		f.Name = l.Job.Name
		f.User = l.Job.User
		f.Account = l.Job.Account
		f.Partition = l.Job.Partition
		f.State = l.Job.State
		f.End = l.Job.End
		f.Cluster = l.Job.Cluster
	}
	if v.withHosts {
		f.HostFigures = &HostFigures{
			Basis: l.basis(), GPUBasisJoules: l.OnGPU.joules(), NodeBasisJoules: l.OnNode.joules(),
			GPUJoules: toMillijoule(l.GPU.joules()), HostJoules: toMillijoule(l.Host.joules()),
			GPUPartial: l.GPU.Partial, HostPartial: l.Host.Partial, NoMeter: l.NoMeter, Unbilled: l.Unbilled,
		}
	}
	if v.Tariff.Dated() {
		f.TariffFigures = v.tariffFigures(l)
		f.Currency = ""
		if !l.Cost.Currencies {
			f.Currency = cmp.Or(l.Cost.Currency, v.Tariff.Currency())
		}
	}
	if v.Waste {
		f.WasteFigures = l.Waste.figures()
	}
	if v.inTree() && !v.forStatement {
		own := cmp.Or(l.Own, l)
		f.TreeFigures = &TreeFigures{l.Parent, own.Runs, own.joules(), v.costOf(own)}
	}
	return f
}

func (v view) tariffFigures(l *Line) *TariffFigures {
	f := &TariffFigures{Weighing: l.weighing()}
	if v.hasCarbon() {
		f.NoCarbonJoules = toMillijoule(&l.Carbon.MissingJoules)
	}
	if v.hasCost() {
		f.NoPriceJoules = toMillijoule(&l.Cost.MissingJoules)
	}
	return f
}

func (w *Waste) figures() *WasteFigures {
	f := &WasteFigures{
		IdleHours: w.idleHours(), BusyPercent: w.busyPercent(), PeakMemoryBytes: w.peakMemory(),
		IdleJoules: toMillijoule(w.IdleEnergy.joules()), IdleKWh: inKWh(w.IdleEnergy.joules()),
		UnknownHours: w.UnknownSeconds / 3600, UnknownRuns: w.UnknownRuns,
		WorstJob: w.Worst.Job, WorstUser: w.Worst.User,
	}
	if w.Worst.Job != "" {
		f.WorstIdleHours = new(w.Worst.IdleSeconds / 3600)
	}
	return f
}
