package statement

import (
	"fmt"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/webpage"
	"github.com/stepwatt/stepwatt/sidecar/internal/cli/report"
)

const (
	mostDays   = 400 // of a longer period, the chart has only the days from its first run to its last
	dateLabels = 6
	day        = 24 * time.Hour
)

// dayChart has a bar for each day on which a run ended.
type dayChart struct {
	Height, Dates webpage.Axis
	Bars          []bar
	Rows          [][]string
}

// bar's place and size are fractions of the chart, from its top left.
type bar struct {
	X, Y, Width, Height float64
	Tip                 string
}

// dateOf is a day's midnight in UTC, where all days are equally long.
func dateOf(t time.Time) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, time.UTC)
}

func parseDate(text string) time.Time {
	date, _ := time.Parse(time.DateOnly, text) // the report wrote it
	return date
}

func joulesOf(d report.Day) float64 {
	if d.KWh == nil {
		return 0
	}
	return *d.KWh * units.JoulesPerKWh
}

func (l layout) dayChart(days []report.Day) *dayChart {
	if len(days) == 0 {
		return nil
	}
	first := dateOf(l.Start)
	last := dateOf(l.End.Add(-time.Second))
	if last.Sub(first) > mostDays*day {
		first = parseDate(days[0].Date)
		last = parseDate(days[len(days)-1].Date)
	}
	count := int(last.Sub(first)/day) + 1
	width := 1 / float64(count)
	top := webpage.Energy[0].Size
	for _, d := range days {
		top = max(top, joulesOf(d))
	}
	chart := &dayChart{Height: webpage.RoundAxis(0, top, webpage.Energy), Rows: [][]string{{"Day", "Runs", "kWh"}}}
	for i := 0; i < count; i += (count-1)/dateLabels + 1 {
		label := first.AddDate(0, 0, i).Format("Jan 2")
		if count > mostDays {
			label = first.AddDate(0, 0, i).Format("Jan 2006")
		}
		chart.Dates.Ticks = append(chart.Dates.Ticks, webpage.Tick{At: (float64(i) + 0.5) * width, Label: label})
	}
	const filled = 0.8 // of a day's width
	for _, d := range days {
		place := float64(parseDate(d.Date).Sub(first) / day)
		height := chart.Height.At(joulesOf(d))
		chart.Bars = append(chart.Bars, bar{
			X: (place + (1-filled)/2) * width, Y: 1 - height, Width: filled * width, Height: height,
			Tip: fmt.Sprintf("%s: %s kWh in %s", d.Date, number(d.KWh), term.Count(d.Runs, "run")),
		})
		chart.Rows = append(chart.Rows, []string{d.Date, term.Fixed(float64(d.Runs), 0), number(d.KWh)})
	}
	return chart
}
