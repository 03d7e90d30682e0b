package webpage

import (
	"cmp"
	"math"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

// Unit is one way to spell a quantity. Size is in the quantity's base unit, and Suffix follows the number as it is.
type Unit struct {
	Size   float64
	Suffix string
}

// The units of each quantity, smallest first. Their bases are watts, joules, seconds, percent and MiB.
var (
	Power  = []Unit{{1, " W"}, {1e3, " kW"}, {1e6, " MW"}}
	Energy = []Unit{{3600, " Wh"}, {3.6e6, " kWh"}, {3.6e9, " MWh"}}
	Joules = []Unit{{1e-12, " pJ"}, {1e-9, " nJ"}, {1e-6, " µJ"}, {1e-3, " mJ"}, {1, " J"}, {1e3, " kJ"}, {1e6, " MJ"}}
	Time   = []Unit{
		{1e-15, " fs"}, {1e-12, " ps"}, {1e-9, " ns"}, {1e-6, " µs"}, {1e-3, " ms"},
		{1, " s"}, {60, " min"}, {3600, " h"}, {86400, " d"},
	}
	Percent = []Unit{{1, "%"}}
	Memory  = []Unit{{1, " MiB"}, {1 << 10, " GiB"}, {1 << 20, " TiB"}}
)

// Tick is a label on an axis. At is a fraction of the axis's length.
type Tick struct {
	At    float64
	Label string
}

// FromTop is its place on an axis that runs upward.
func (t Tick) FromTop() float64 { return 1 - t.At }

// Axis maps the values from Low to High onto a length.
type Axis struct {
	Low, High float64
	Ticks     []Tick
}

// At gives a value's place, as a fraction of the axis's length.
func (a Axis) At(value float64) float64 { return (value - a.Low) / (a.High - a.Low) }

// RoundAxis covers the values from low to high, which must differ, and ends on ticks.
func RoundAxis(low, high float64, units []Unit) Axis {
	step := stepOf(high-low, unitFor(high, units))
	return ticked(step*math.Floor(low/step), step*math.Ceil(high/step-1e-9), step, unitFor(high, units))
}

// ExactAxis runs from 0 to high, which must be above 0.
func ExactAxis(high float64, units []Unit) Axis {
	unit := unitFor(high, units)
	return ticked(0, high, stepOf(high, unit), unit)
}

// unitFor is the largest unit of which there are at least two in the value.
func unitFor(value float64, units []Unit) Unit {
	chosen := units[0]
	for _, unit := range units {
		if value >= 2*unit.Size {
			chosen = unit
		}
	}
	return chosen
}

// stepOf is the distance between ticks: 1, 2 or 5 times a power of ten, for at most five steps.
func stepOf(length float64, unit Unit) float64 {
	least := length / unit.Size / 5
	decade := math.Pow(10, math.Floor(math.Log10(least)))
	for _, multiple := range []float64{1, 2, 5} {
		if multiple*decade >= least {
			return multiple * decade * unit.Size
		}
	}
	return 10 * decade * unit.Size
}

func ticked(low, high, step float64, unit Unit) Axis {
	axis := Axis{Low: low, High: high}
	decimals := max(0, int(math.Ceil(-math.Log10(step/unit.Size)-1e-9)))
	for i := range int((high-low)/step+1e-6) + 1 {
		value := low + float64(i)*step
		axis.Ticks = append(axis.Ticks, Tick{axis.At(value), term.Fixed(value/unit.Size, decimals) + unit.Suffix})
	}
	return axis
}

// Spell gives a value in the unit that suits it, to three significant figures.
func Spell(value float64, units []Unit) string {
	unit := unitFor(cmp.Or(value, 2), units) // 0 is given in seconds or joules, and not in the smallest unit
	return term.Number(value/unit.Size) + unit.Suffix
}
