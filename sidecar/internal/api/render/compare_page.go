package render

import (
	"cmp"
	_ "embed" // for the template
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/webpage"
)

//go:embed compare_page.html
var comparePageText string

// dotsNumbered is how many runs a plot can label with their ranks. Of more, only the unbeaten ones are.
const dotsNumbered = 20

// dot is a run in the plot. X and Y are fractions of the plot, from its top left.
type dot struct {
	X, Y       float64
	Label, Tip string
	Unbeaten   bool
}

type comparePage struct {
	Title, Across, Upward string
	Time, Energy          webpage.Axis
	Dots                  []dot
	Front                 string // SVG points through the unbeaten runs, in a square of side 1
	Ranked, Apart         [][]string
	Legend                []string
}

// Page writes one HTML page that plots the ranked runs' energy against their time.
func (c Comparison) Page(out io.Writer) error {
	ranked, apart := c.split()
	page := comparePage{
		Title: term.Count(len(c.Runs), "run") + " compared", Across: "Time", Upward: "Energy",
		Ranked: c.table(ranked), Apart: c.table(apart), Legend: c.legend(),
	}
	if len(ranked) > 0 {
		page.plot(c, ranked)
	}
	return webpage.Write(out, comparePageText, page)
}

func (p *comparePage) plot(c Comparison, ranked []Compared) {
	energyUnits := webpage.Energy
	if c.Per != "" {
		energyUnits = webpage.Joules
		p.Across += " ÷ " + c.Per
		p.Upward += " ÷ " + c.Per
	}
	var times, energies []float64
	for _, row := range ranked {
		seconds, joules := c.scores(row)
		times = append(times, seconds)
		energies = append(energies, joules)
	}
	p.Time = axisAround(times, webpage.Time)
	p.Energy = axisAround(energies, energyUnits)
	for i, row := range ranked {
		d := dot{X: p.Time.At(times[i]), Y: 1 - p.Energy.At(energies[i]), Unbeaten: row.Unbeaten}
		d.Tip = join(row.Run, webpage.Spell(times[i], webpage.Time), webpage.Spell(energies[i], energyUnits),
			row.Caps, strings.Join(slices.Concat(row.Arguments, row.Variables), " "))
		if row.Unbeaten || len(ranked) <= dotsNumbered {
			d.Label = fmt.Sprint(*row.Rank)
		}
		p.Dots = append(p.Dots, d)
	}
	slices.SortFunc(p.Dots, func(a, b dot) int { return cmp.Compare(a.X, b.X) })
	for _, d := range p.Dots {
		if d.Unbeaten {
			p.Front += fmt.Sprintf("%.4f,%.4f ", d.X, d.Y)
		}
	}
}

// axisAround leaves room on both sides of the values. It spans at least a few percent, so that noise looks small.
func axisAround(values []float64, units []webpage.Unit) webpage.Axis {
	low := slices.Min(values)
	high := slices.Max(values)
	room := cmp.Or(max(0.05*(high-low), 0.02*high), 1e-12)
	return webpage.RoundAxis(max(0, low-room), high+room, units)
}
