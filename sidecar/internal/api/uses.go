package api

import (
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
)

// span is all of the record's time. One that is running goes up to the time of its figures.
func (u Usage) span() tariff.Use {
	switch {
	case !u.End.IsZero():
		return tariff.Use{Start: u.Start, End: u.End}
	case u.Published != nil:
		return tariff.Use{Start: u.Start, End: u.Published.AsOf}
	}
	return tariff.Use{Start: u.Start, End: time.Now()}
}

// GPUUses spread GPUEnergy over time, each sensor's part by its own power curve. There are none if it is unknown.
func (u Usage) GPUUses() []tariff.Use {
	joules := u.GPUEnergy()
	if joules == nil {
		return nil
	}
	span := u.span()
	var uses []tariff.Use
	for _, sensor := range u.Sensors {
		if sensor.Joules == nil {
			continue
		}
		use := span
		use.Joules = *sensor.Joules
		if sensor.Curve != nil {
			use.Watts = sensor.Curve.Watts
			use.PeriodSeconds = sensor.Curve.PeriodSeconds
		}
		uses = append(uses, use)
	}
	return scaled(uses, *joules, span)
}

// HostUses spread HostJoules evenly, as the host has no power curve. There are none if it is unknown.
func (u Usage) HostUses() []tariff.Use {
	if u.HostJoules == nil {
		return nil
	}
	use := u.span()
	use.Joules = *u.HostJoules
	return []tariff.Use{use}
}

// BilledUses spread what sacct has for a run as its records spread what Slurm was told. Without records that have
// any energy, the result is the billed use itself.
func BilledUses(billed tariff.Use, records []Usage) []tariff.Use {
	var uses []tariff.Use
	for i := range records {
		record := &records[i]
		uses = append(uses, record.GPUUses()...)
		if record.Basis == NodeBasis {
			uses = append(uses, record.HostUses()...)
		}
	}
	return scaled(uses, billed.Joules, billed)
}

// scaled makes the uses add up to these joules. If they have no energy, the joules are spread over the span.
func scaled(uses []tariff.Use, joules float64, span tariff.Use) []tariff.Use {
	var sum float64
	for _, use := range uses {
		sum += use.Joules
	}
	if sum <= 0 {
		span.Joules = joules
		return []tariff.Use{span}
	}
	for i := range uses {
		uses[i].Joules *= joules / sum
	}
	return uses
}
