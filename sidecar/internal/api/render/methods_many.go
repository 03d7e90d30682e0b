package render

import (
	"slices"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// AddSources notes how one of very many records was measured. Its host counts only if Slurm was told of it.
func (m *Methods) AddSources(record api.Usage) {
	addOnce := func(texts *[]string, text string) {
		if !slices.Contains(*texts, text) {
			*texts = append(*texts, text)
		}
	}
	for _, sensor := range record.Sensors {
		if sensor.Joules != nil {
			addOnce(&m.Scopes, sensor.Scope)
			addOnce(&m.GPUMethods, sensor.Method)
		}
	}
	if record.Basis != api.NodeBasis || record.Host == nil || record.HostJoules == nil {
		return
	}
	for _, part := range record.Host.Parts {
		addOnce(&m.HostSources, part.Source)
		m.HostIsShare = m.HostIsShare || part.Method == api.EstimatedShare
	}
	if m.HostCovers == "" {
		m.HostCovers = coverageOf(record)
	} else if m.HostCovers != coverageOf(record) {
		m.AddUnknownHost()
	}
}

// AddUnknownHost notes a host that is counted, though it is not known which of its parts were measured.
func (m *Methods) AddUnknownHost() { m.HostCovers = mixedHost }
