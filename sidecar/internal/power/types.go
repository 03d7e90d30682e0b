// Package power sets the GPUs' power limits and clock ceilings. It is the only code that writes to a device.
//
// A limit stays between the GPU's floor and its baseline, which is the limit that the admin set, and nothing is written
// that the journal does not already hold. See docs/internals/power.md.
package power

import (
	"math"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

// Amount is a power, or a percentage of a baseline. The zero value is none.
type Amount struct {
	Power   units.Power `json:"milliwatts,omitempty"`
	Percent float64     `json:"percent,omitempty"`
}

// AmountOf takes watts or a percentage, and 0 for the other.
func AmountOf(watts, percent float64) Amount {
	return Amount{Power: units.Power(math.Round(watts * float64(units.Watt))), Percent: percent}
}

// IsZero reports whether there is no amount.
func (a Amount) IsZero() bool { return a.Power <= 0 && a.Percent <= 0 }

// Of gives the amount for this baseline.
func (a Amount) Of(baseline units.Power) units.Power {
	if a.Power > 0 {
		return a.Power
	}
	return units.Power(math.Round(float64(baseline) * a.Percent / 100))
}

// Settings are the section [power] of the configuration, less the partitions' defaults, which come as requests.
type Settings struct {
	Enabled       bool
	AllowSlowdown bool
	NodeCap       units.Power // 0 for none
	LeastCap      Amount      // no request takes a sensor below this, though the budget may
}

// Request is what one step asks of each sensor that it holds. The zero value asks for nothing.
type Request struct {
	Cap Amount `json:"cap,omitzero"`
	// Default is set if Cap is the partition's default, which counts only while no step of the job has its own.
	Default         bool    `json:"default,omitempty"`
	SlowdownPercent float64 `json:"slowdown_percent,omitempty"`
	// OwnClocks is set if Slurm sets the step's clocks, for --gpu-freq or GpuFreqDef. Its sensors then get no ceiling.
	OwnClocks bool `json:"own_clocks,omitempty"`
}

// Asks reports whether the request is for a cap or a ceiling.
func (r Request) Asks() bool { return !r.Cap.IsZero() || r.SlowdownPercent > 0 }

// Holder is a step that holds some part of a sensor. A job with no step is a holder that asks for nothing.
type Holder struct {
	Job  uint32
	Step string // its name in the journal, such as 12.0
	Request
}

// Holders lists every holder of each sensor, by the sensor's id. It includes those that ask for nothing.
type Holders map[string][]Holder

// Budget is what `stepwatt power limit` sets: a bound on the sum of the limits. A percentage is of the sum of the
// baselines. The zero value is none.
type Budget struct {
	Amount Amount    `json:"amount"`
	Until  time.Time `json:"until,omitzero"` // zero for no end
}

// State is the outcome of a pass. It is never changed once it has been handed out.
type State struct {
	Enabled bool
	// Budget is the lower of Settings.NodeCap and the command's, or 0 for none. BudgetUntil is when that one ends.
	Budget      units.Power
	BudgetUntil time.Time
	Over        units.Power // by how much the limits exceed Budget
	Sensors     []Sensor    // empty if no pass has been needed yet
}

// Sensor is the state of one sensor's limits. A power of 0 is unknown.
type Sensor struct {
	ID                     string
	Baseline, Floor, Limit units.Power
	CeilingMHz             int           // 0 for none
	By                     api.CapOrigin // "" at the baseline
	Problem                string        // why the sensor is not as it should be
	// Caps has, for each job that holds the sensor, the limit and the ceiling that hold for it now, and whatever it
	// asked for and did not get. One holds if it has Watts or CeilingMHz. Problem is a warning for the job, and may
	// come with either. Seconds is 0.
	Caps map[uint32][]api.Cap
}

// Sensor finds a sensor by its id.
func (s State) Sensor(id string) (Sensor, bool) {
	for _, sensor := range s.Sensors {
		if sensor.ID == id {
			return sensor, true
		}
	}
	return Sensor{}, false
}

// API gives the state as the status socket shows it.
func (s State) API() api.Power {
	shown := api.Power{
		Enabled: s.Enabled, BudgetWatts: watts(s.Budget), BudgetUntil: s.BudgetUntil, OverWatts: s.Over.Watts(),
		GPUs: []api.PowerLimit{},
	}
	for _, x := range s.Sensors {
		shown.GPUs = append(shown.GPUs, api.PowerLimit{
			ID: x.ID, BaselineWatts: watts(x.Baseline), FloorWatts: watts(x.Floor), LimitWatts: watts(x.Limit),
			CeilingMHz: x.CeilingMHz, By: x.By, Problem: x.Problem,
		})
	}
	return shown
}

func watts(power units.Power) *float64 {
	if power == 0 {
		return nil
	}
	return new(power.Watts())
}
