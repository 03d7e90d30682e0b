package api

import (
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

// Footprint is a record's energy in other units. It is worked out when it is asked for, and is never stored.
type Footprint struct {
	Converted           // of Joules, which is what Slurm read
	GPU       Converted `json:"gpu"`
	Host      Converted `json:"host"`
	// Factors are those behind Converted.
	Factors Factors `json:"factors"`
}

// Converted is some energy in the units that people use. Each is null if it is unknown, or has no factor.
type Converted struct {
	KWh    *float64 `json:"kwh"` // without the PUE
	Carbon *float64 `json:"co2e_kg"`
	Cost   *float64 `json:"cost"`
}

// Factors have the names of their settings. One that changed is its mean, weighed by the energy.
type Factors struct {
	PUE          *float64  `json:"pue,omitempty"` // none if it changed
	GramsPerKWh  *float64  `json:"carbon_grams_per_kwh,omitempty"`
	CarbonSource string    `json:"carbon_source,omitempty"`
	PricePerKWh  *float64  `json:"price_per_kwh,omitempty"`
	Currency     string    `json:"currency,omitempty"`
	Carbon       *Weighing `json:"carbon,omitempty"`
	Price        *Weighing `json:"price,omitempty"`
}

// Weighing says how a factor was applied. Its shares are of the energy, from 0 to 1.
type Weighing struct {
	Weighed       string  `json:"weighed,omitempty"` // "curve", "even" or "mixed"; none if the factor did not change
	FileShare     float64 `json:"file_share"`
	FallbackShare float64 `json:"fallback_share"`
	MissingShare  float64 `json:"missing_share"`
	Explanation   string  `json:"explanation"`
}

// Footprint converts the record's energy by the factors of its time.
func (u Usage) Footprint(rates tariff.Tariff) Footprint {
	gpus := u.GPUUses()
	host := u.HostUses()
	var billed []tariff.Use
	if u.Joules != nil {
		total := u.span()
		total.Joules = *u.Joules
		billed = BilledUses(total, []Usage{u})
	}
	return Footprint{
		Converted: convert(rates, u.Joules, billed),
		GPU:       convert(rates, u.GPUEnergy(), gpus),
		Host:      convert(rates, u.HostJoules, host),
		Factors:   factorsOf(rates.Of(tariff.Carbon, billed...), rates.Of(tariff.Cost, billed...)),
	}
}

func convert(rates tariff.Tariff, joules *float64, uses []tariff.Use) Converted {
	if joules == nil {
		return Converted{}
	}
	return Converted{
		KWh:    new(*joules / units.JoulesPerKWh),
		Carbon: rates.Of(tariff.Carbon, uses...).Value(),
		Cost:   rates.Of(tariff.Cost, uses...).Value(),
	}
}

// factorsOf gives the factors behind the carbon and the cost of some energy.
func factorsOf(carbon, cost tariff.Amount) Factors {
	f := Factors{
		PUE:         carbon.PUE(),
		GramsPerKWh: carbon.Factor(), CarbonSource: carbon.Source(), Carbon: weighingOf(carbon),
		PricePerKWh: cost.Factor(), Currency: cost.Currency(), Price: weighingOf(cost),
	}
	if !carbon.IsSet() {
		f.PUE = cost.PUE()
	}
	return f
}

func weighingOf(a tariff.Amount) *Weighing {
	if !a.IsSet() {
		return nil
	}
	w := &Weighing{Weighed: a.Weighing(), Explanation: a.String() + ", " + a.Basis()}
	if a.Joules > 0 {
		w.FileShare = a.FileJoules / a.Joules
		w.FallbackShare = a.FallbackJoules / a.Joules
		w.MissingShare = a.MissingJoules / a.Joules
	}
	return w
}
