// Package metrics gives Prometheus the node's status. An unknown figure has no series.
package metrics

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// Serve answers one scrape.
func Serve(w http.ResponseWriter, r *http.Request, status api.Status, governor api.Governor) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(&scrape{status: status, governor: governor})
	options := promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, DisableCompression: true}
	promhttp.HandlerFor(registry, options).ServeHTTP(w, r)
}

// scrape is a prometheus.Collector of one status. It has series for whichever jobs the status shows.
type scrape struct {
	status   api.Status
	governor api.Governor
	out      chan<- prometheus.Metric
}

// Describe says nothing, as the series come and go.
func (*scrape) Describe(chan<- *prometheus.Desc) {}

func (s *scrape) Collect(out chan<- prometheus.Metric) {
	s.out = out
	s.node()
	for _, g := range s.status.GPUs {
		s.gpu(g)
	}
	s.power()
	if s.status.Host != nil {
		s.host(*s.status.Host)
	}
	for _, job := range s.status.Jobs {
		s.job(job)
	}
}

// add sends one series, unless its value is unknown. The labels are names and values in turn. A name that ends in
// _total makes it a counter.
func (s *scrape) add(name, help string, value *float64, labels ...string) {
	if value == nil {
		return
	}
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	pairs := prometheus.Labels{}
	for i := 0; i < len(labels); i += 2 {
		pairs[labels[i]] = strings.ToValidUTF8(labels[i+1], "?")
	}
	s.out <- prometheus.MustNewConstMetric(prometheus.NewDesc("stepwatt_"+name, help, nil, pairs), kind, *value)
}

func number[T int | int64 | uint64](n T) *float64 { return new(float64(n)) }

func scaled[T int64 | float64](n *T, by float64) *float64 {
	if n == nil {
		return nil
	}
	return new(float64(*n) * by)
}

func flag(set bool) *float64 {
	if set {
		return new(1.0)
	}
	return new(0.0)
}

func (s *scrape) node() {
	status, governor := s.status, s.governor
	s.add("build_info", "The sidecar's version.", number(1), "version", status.Version)
	s.add("uptime_seconds", "How long the sidecar has run.", &status.UptimeSeconds)
	s.add("paused", "Whether the vendor libraries have been let go.", flag(status.Paused))
	s.add("faults", "How many things make the node unfit for GPU jobs.", number(len(status.Faults)))
	for _, basis := range []api.Basis{api.GPUBasis, api.NodeBasis} {
		current := flag(status.Basis == basis)
		s.add("energy_basis", "1 for the energy that sacct gets for new jobs.", current, "basis", string(basis))
	}
	steps := len(status.Steps) + status.OtherSteps
	s.add("running_steps", "Steps that are being metered, whoever's they are.", number(steps))
	for _, library := range status.Libraries {
		up := library.Problem == ""
		s.add("library_up", "Whether the vendor's support has no problem.", flag(up), "vendor", library.Vendor)
	}
	s.add("store_up", "Whether the state file can be written.", flag(status.Store.Problem == ""))
	s.add("store_size_bytes", "The size of the state file.", number(status.Store.Bytes))
	s.add("store_records_total", "Records stored since the state file was made.", number(status.Store.Stored))
	s.add("store_dropped_records_total", "Records given up while the disk failed.", number(status.Store.Dropped))
	s.add("store_unreadable_records", "Damaged records that were skipped.", number(status.Store.Unreadable))
	archive := status.Archive
	if archive != nil {
		s.add("archive_up", "Whether the archive can be written.", flag(archive.Problem == ""))
		s.add("archive_waiting_records", "Records that have yet to be archived.", number(archive.Backlog))
	}
	waiting := len(governor.Queue) + governor.OtherWaiters
	s.add("governor_waiting_steps", "Steps that wait at the gate.", number(waiting))
	reservations := len(governor.Reservations) + governor.OtherReservations
	s.add("governor_reservations", "Steps that hold a reservation.", number(reservations))
	for _, level := range []string{"GREEN", "YELLOW", "RED"} {
		current := flag(governor.Pressure.Level == level)
		s.add("governor_pressure", "1 for the level that the node is at.", current, "level", strings.ToLower(level))
	}
	for _, tally := range governor.Decided {
		labels := []string{"mode", tally.Mode, "verdict", strings.ToLower(tally.Verdict)}
		s.add("governor_decisions_total", "Decisions at the gate.", number(tally.Count), labels...)
	}
}

func (s *scrape) gpu(g api.GPU) {
	devices := strings.Join(g.Files, ",")
	s.add("gpu_info", "A sensor: a GPU, or what several MIG instances, dies or partitions share.", number(1),
		"gpu", g.ID, "vendor", g.Vendor, "name", g.Name, "pci", g.PCI, "device", devices, "scope", g.Scope)
	s.add("gpu_energy_joules_total", "Energy measured at the sensor.", new(g.Joules-g.CarriedJoules), "gpu", g.ID)
	s.add("gpu_power_watts", "What the GPU draws.", g.Watts, "gpu", g.ID)
	s.add("gpu_power_limit_watts", "The GPU's power limit.", g.PowerLimitWatts, "gpu", g.ID)
	s.add("gpu_allocated", "Whether a job holds any part of the GPU.", flag(g.Allocated), "gpu", g.ID)
	busyRatio := scaled(g.BusyPercent, 0.01)
	s.add("gpu_utilization_ratio", "The share of the time in which the GPU had work.", busyRatio, "gpu", g.ID)
	s.add("gpu_memory_bytes", "The GPU's memory.", scaled(g.MemoryBytes, 1), "gpu", g.ID)
	s.add("gpu_memory_used_bytes", "The GPU's memory that is in use.", scaled(g.UsedMemoryBytes, 1), "gpu", g.ID)
	for _, cause := range g.Throttles {
		labels := []string{"gpu", g.ID, "cause", cause}
		s.add("gpu_throttled", "1 for each cause that holds the GPU's clocks down.", number(1), labels...)
	}
	for _, health := range []string{"ok", "degraded", "stale", "lost", "paused"} {
		current := flag(g.Health == health)
		s.add("gpu_health", "1 for the health that the sensor is in.", current, "gpu", g.ID, "health", health)
	}
	for _, method := range []string{"counter", "integrated power", "none"} {
		current := flag(g.Method == method)
		s.add("gpu_method", "1 for the way in which the sensor is metered.", current, "gpu", g.ID, "method", method)
	}
}

// job adds a running job's series. No label holds free text of its user's, such as the job's name.
func (s *scrape) job(job api.Usage) {
	labels := func(more ...string) []string {
		return append([]string{"jobid", job.ID(), "restarts", fmt.Sprint(job.Restarts), "node", job.Node}, more...)
	}
	user := job.User
	if user == "" && job.UID != nil {
		user = fmt.Sprint(*job.UID)
	}
	infoLabels := labels("user", user, "account", job.Account, "partition", job.Partition)
	s.add("job_info", "A running job.", number(1), infoLabels...)
	s.add("job_power_watts", "The job's share of what its GPUs draw.", job.Watts, labels()...)
	for _, sensor := range job.Sensors {
		withGPU := labels("gpu", sensor.ID)
		holderLabels := labels("gpu", sensor.ID, "user", user)
		s.add("job_gpu_info", "A sensor of which the job holds a part.", number(1), holderLabels...)
		s.add("job_energy_joules_total", "The job's share of a sensor's energy.", sensor.BookedJoules, withGPU...)
		s.add("job_gap_seconds", "Time for which the job's sensor measured nothing.", &sensor.GapSeconds, withGPU...)
	}
	if job.Host != nil {
		s.jobHost(*job.Host, labels)
	}
}
