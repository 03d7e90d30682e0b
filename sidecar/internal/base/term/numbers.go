package term

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

// Unknown stands for a figure that was not measured, which is not a zero.
const Unknown = "unknown"

// Or spells a figure, or returns Unknown if it is nil.
func Or[T any](value *T, spell func(T) string) string {
	if value == nil {
		return Unknown
	}
	return spell(*value)
}

// Fixed spells a number with this many decimals, and commas between thousands.
func Fixed(x float64, decimals int) string {
	whole, fraction, _ := strings.Cut(strconv.FormatFloat(math.Abs(x), 'f', decimals, 64), ".")
	for at := len(whole) - 3; at > 0; at -= 3 {
		whole = whole[:at] + "," + whole[at:]
	}
	text := strings.TrimSuffix(whole+"."+fraction, ".")
	if x < 0 && strings.Trim(text, "0.") != "" {
		return "-" + text
	}
	return text
}

// Number spells a number with at least three significant figures.
func Number(x float64) string {
	if x == 0 {
		return "0"
	}
	exponent := int(math.Floor(math.Log10(math.Abs(x))))
	decimals := min(9, max(0, 2-exponent))
	return Fixed(x, decimals)
}

// Energy spells joules in watt-hours, with the prefix that suits them.
func Energy(joules float64) string {
	kWh := joules / units.JoulesPerKWh
	switch {
	case kWh >= 1000:
		return Number(kWh/1000) + " MWh"
	case kWh >= 1:
		return Number(kWh) + " kWh"
	default:
		return Number(kWh*1000) + " Wh"
	}
}

// Joules spells whole joules, as sacct has them.
func Joules(joules float64) string { return Fixed(joules, 0) + " J" }

// Watts spells whole watts.
func Watts(watts float64) string { return Fixed(watts, 0) + " W" }

// Percent spells a whole percentage, but never rounds something down to nothing.
func Percent(percent float64) string {
	if percent > 0 && percent < 1 {
		return "<1%"
	}
	return Fixed(percent, 0) + "%"
}

// Mass spells a mass of CO2e in grams, kilograms or tonnes.
func Mass(kilograms float64) string {
	switch {
	case kilograms >= 1000:
		return Number(kilograms/1000) + " t"
	case kilograms >= 1:
		return Number(kilograms) + " kg"
	default:
		return Number(kilograms*1000) + " g"
	}
}

// Money spells an amount with two decimals, or if it is less than 1, with three significant figures.
func Money(amount float64) string {
	if math.Abs(amount) < 1 {
		return Number(amount)
	}
	return Fixed(amount, 2)
}

// Duration spells a time in its two largest units.
func Duration(d time.Duration) string {
	seconds := int(d.Round(time.Second).Seconds())
	switch {
	case seconds < 60:
		return Fixed(d.Seconds(), 1) + " s"
	case seconds < 3600:
		return fmt.Sprintf("%d min %d s", seconds/60, seconds%60)
	case seconds < 2*86400:
		return fmt.Sprintf("%d h %d min", seconds/3600, seconds%3600/60)
	default:
		return fmt.Sprintf("%d d %d h", seconds/86400, seconds%86400/3600)
	}
}

// Seconds is Duration for a number of them.
func Seconds(seconds float64) string { return Duration(time.Duration(seconds * float64(time.Second))) }

// Count puts a number before its noun, and adds an s to the noun unless the number is 1.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Fixed(float64(n), 0) + " " + noun
}

// Sparkline draws values from 0 to the top. A NaN is unknown.
func Sparkline(values []float64, top float64) string {
	bars := []rune("▁▂▃▄▅▆▇█")
	line := make([]rune, len(values))
	for i, value := range values {
		line[i] = '·'
		if !math.IsNaN(value) && top > 0 {
			height := int(value / top * float64(len(bars)))
			line[i] = bars[min(len(bars)-1, max(0, height))]
		}
	}
	return string(line)
}

// CarbonBasis names the factors behind a figure of carbon.
func CarbonBasis(f units.Factors) string {
	text := fmt.Sprintf("at %g g/kWh", f.GramsPerKWh)
	if f.CarbonSource != "" {
		text += " (" + f.CarbonSource + ")"
	}
	return text + overhead(f)
}

// PriceBasis names the factors behind a cost.
func PriceBasis(f units.Factors) string {
	price := strings.TrimSpace(fmt.Sprintf("%g %s", f.PricePerKWh, f.Currency))
	return fmt.Sprintf("at %s per kWh%s", price, overhead(f))
}

func overhead(f units.Factors) string {
	if f.PUE == 0 {
		return ", with no PUE"
	}
	return fmt.Sprintf(", with a PUE of %g", f.PUE)
}
