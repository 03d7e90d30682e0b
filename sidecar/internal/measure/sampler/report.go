package sampler

import (
	"slices"

	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu"
	"github.com/stepwatt/stepwatt/sidecar/internal/measure/meter"
)

// Report is the state of one sensor.
type Report struct {
	gpu.Info
	meter.State
	Health   Health
	Present  bool // found by the last discovery
	Replaced bool // it is gone, and a GPU that is new since then has its device file
	Position meter.Position
	// These are empty unless they are recent.
	Memory        []gpu.Memory
	ProcessMemory []gpu.ProcessMemory
	Load          gpu.Load
	Settings      gpu.Settings
}

// Reports describes every sensor seen so far.
func (s *Sampler) Reports() []Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	reports := make([]Report, len(s.sensors))
	for i, x := range s.sensors {
		reports[i] = s.report(x)
	}
	return reports
}

// ListedProcesses gives the processes in all the sensors' reports.
func (s *Sampler) ListedProcesses() (processes []gpu.ProcessMemory) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, x := range s.sensors {
		if len(x.processMemory) > 0 {
			processes = append(processes, s.report(x).ProcessMemory...)
		}
	}
	return processes
}

// ReportsOf describes those of these sensors that have been seen.
func (s *Sampler) ReportsOf(ids []string) []Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	reports := make([]Report, 0, len(ids))
	for _, id := range ids {
		x := s.find(id)
		if x != nil {
			reports = append(reports, s.report(x))
		}
	}
	return reports
}

func (s *Sampler) report(x *sensorState) Report {
	r := Report{Info: x.info, Present: x.device != nil, Position: x.meter.Position()}
	r.Replaced = !r.Present && s.hasSuccessor(x)
	overdue := s.pool.Hung(&x.queue)
	r.Health, r.State = s.judge(x, overdue)
	if r.Health == Paused || overdue {
		return r
	}
	r.Load, r.Settings = x.load, x.settings
	if len(x.memory) != len(x.info.Parts) {
		return r // the memory has not been read since the parts changed
	}
	r.Memory = x.memory
	if s.now()-x.processMemoryAt < 2*activityEvery {
		r.ProcessMemory = x.processMemory
	}
	return r
}

// hasSuccessor reports whether a GPU that was first found after this one was released has its device file.
func (s *Sampler) hasSuccessor(x *sensorState) bool {
	return slices.ContainsFunc(s.sensors, func(other *sensorState) bool {
		return other.foundInVersion >= x.releasedInVersion && other.info.Parts[0].File == x.info.Parts[0].File
	})
}

// Library is the state of one backend.
type Library struct {
	Vendor  string
	GPUs    int    // how many sensors its last search found
	Problem string // none if the node has no such GPUs
	Lost    bool   // a GPU could not even be identified
}

// Libraries describes the backends.
func (s *Sampler) Libraries() (libraries []Library, paused bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.backends {
		library := Library{Vendor: b.backend.Name(), GPUs: b.found, Lost: s.lacksSensor(b)}
		if err := unlessAbsent(b.err); err != nil {
			library.Problem = err.Error()
		} else if b.busy && !b.tried {
			library.Problem = "still starting"
		}
		libraries = append(libraries, library)
	}
	return libraries, s.paused
}

// SensorsVersion changes whenever the sensors or their parts may have.
func (s *Sampler) SensorsVersion() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.version
}
