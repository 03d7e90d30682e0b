package render

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api/snapshot"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/webpage"
)

const (
	maxStrips   = 128
	stripPoints = snapshot.MaxLevels
	shades      = 20 // that a strip tells apart
)

// plot is one quantity over time: a curve for all the GPUs together, and a strip for each.
type plot struct {
	Title, Subtitle string
	Colour          int
	Height          webpage.Axis
	Line, Area      string // SVG paths in a square of side 1000
	Points          []span
	Strips          []strip
	StripsKey       string
	Folded          bool // the strips show only when asked for
}

// span is a stretch of the time axis, as fractions of it, with its tooltip.
type span struct {
	From, Width float64
	Tip, Label  string
	Colour      int
	Shade       float64 // from 0 to 1
}

// strip is one GPU's course. It is darker where that is higher.
type strip struct {
	Label    string
	StandOut bool
	Cells    []span
}

// plotted says how a quantity is drawn.
type plotted struct {
	quantity
	title, together string
	colour          int
	units           []webpage.Unit
	full            func(gpuUse) float64 // the top of one GPU's scale
}

func (r Run) plots() (plots []plot) {
	if r.elapsed() <= 0 {
		return nil
	}
	memorySize := func(g gpuUse) float64 {
		peak, size := g.memory()
		mebibytes := float64(max(size, valueOr(peak, 0)) >> 20)
		for _, value := range memory.curveOf(g).Values {
			mebibytes = max(mebibytes, valueOr(value, 0))
		}
		return mebibytes
	}
	for i, what := range []plotted{
		{power, r.gpuLabel("Power"), "total", 0, webpage.Power, gpuUse.fullWatts},
		{busyness, "Busyness", "mean", 2, webpage.Percent, func(gpuUse) float64 { return 100 }},
		{memory, "GPU memory", "total", 6, webpage.Memory, memorySize},
	} {
		p, known := r.plot(what)
		p.Folded = i > 0 && len(p.Strips) > gpusListed
		if known {
			plots = append(plots, p)
		}
	}
	return plots
}

func (r Run) plot(what plotted) (p plot, known bool) {
	all := r.gpus()
	gpus := slices.DeleteFunc(slices.Clone(all), func(g gpuUse) bool { return what.curveOf(g).Values == nil })
	curve := r.course(what.quantity, gpus, snapshot.MaxPoints)
	if !anyKnown(curve) {
		return p, false
	}
	top := sumOnce(gpus, what.full)
	if what.averaged {
		top = what.full(gpus[0])
	}
	p = plot{
		Title: what.title, Colour: what.colour,
		Height: webpage.RoundAxis(0, max(top, highest(curve), 1), what.units),
	}
	p.Line, p.Area = outline(curve, p.Height)
	for i, value := range curve {
		p.Points = append(p.Points, r.cell(i, i+1, len(curve), what.spell(value)))
	}
	if len(all) > 1 {
		p.Subtitle = what.together + " of " + term.Count(len(gpus), "sensor")
		if sumOnce(gpus, func(g gpuUse) float64 { return float64(len(g.Indexes)) }) == float64(len(gpus)) {
			p.Subtitle = what.together + " of " + term.Count(len(gpus), "GPU")
		}
		p.Subtitle += unlessZero("; %d more had no readings", len(all)-len(gpus))
		p.Strips, p.StripsKey = r.strips(what, gpus)
	}
	return p, true
}

func (what plotted) spell(value float64) string {
	if math.IsNaN(value) {
		return term.Unknown
	}
	return webpage.Spell(value, what.units)
}

// cell is the span of the points from first up to next, of so many in the whole run.
func (r Run) cell(first, next, points int, value string) span {
	at := func(point int) string {
		return term.Duration(r.elapsed() / time.Duration(points) * time.Duration(point))
	}
	return span{
		From: float64(first) / float64(points), Width: float64(next-first) / float64(points),
		Tip: fmt.Sprintf("%s, %s to %s", value, at(first), at(next)),
	}
}

// strips has one for each GPU, all on one scale. Of too many, it keeps those that stand out and then the first.
func (r Run) strips(what plotted, gpus []gpuUse) (strips []strip, key string) {
	top := max(1, valueOr(overGPUs(gpus, highest, func(g gpuUse) *float64 { return new(what.full(g)) }), 0))
	outliers := r.outlierLabels()
	room := maxStrips - len(outliers)
	for _, g := range gpus {
		if !outliers[g.label] {
			room--
		}
		if len(strips) < maxStrips && (room >= 0 || outliers[g.label]) {
			curve := r.course(what.quantity, []gpuUse{g}, stripPoints)
			label := strings.Replace(g.label, " GPU ", " ", 1)
			strips = append(strips, strip{label, outliers[g.label], r.stripCells(what, g.label, curve, top)})
		}
	}
	key = "Each GPU, from 0 (pale) to " + what.spell(top) + " (full colour)"
	return strips, key + unlessZero("; %d more are left out", len(gpus)-len(strips))
}

// stripCells joins neighbouring points of one shade, which keeps the page small. Unknown points get no cell.
func (r Run) stripCells(what plotted, label string, curve []float64, top float64) (cells []span) {
	shadeOf := func(value float64) float64 { return math.Round(shades*min(1, value/top)) / shades }
	for first, next := 0, 0; first < len(curve); first = next {
		next++
		for next < len(curve) && shadeOf(curve[next]) == shadeOf(curve[first]) {
			next++
		}
		if !math.IsNaN(curve[first]) {
			cell := r.cell(first, next, len(curve), label+": "+what.spell(average(curve[first:next])))
			cell.Shade = max(0.04, shadeOf(curve[first]))
			cells = append(cells, cell)
		}
	}
	return cells
}

// outline gives a curve's SVG paths. Each value is a mean, so it is drawn flat. The paths break where one is unknown.
func outline(curve []float64, height webpage.Axis) (line, area string) {
	const side = 1000.0
	var edge, filled strings.Builder
	width := side / float64(len(curve))
	for i, value := range curve {
		x := float64(i) * width
		y := side * (1 - height.At(value))
		switch {
		case math.IsNaN(value):
			continue
		case i == 0 || math.IsNaN(curve[i-1]):
			fmt.Fprintf(&edge, "M%.1f %.0fH%.1f", x, y, x+width)
			fmt.Fprintf(&filled, "M%.1f %.0f", x, side)
		default:
			fmt.Fprintf(&edge, "V%.0fH%.1f", y, x+width)
		}
		fmt.Fprintf(&filled, "V%.0fH%.1f", y, x+width)
		if i == len(curve)-1 || math.IsNaN(curve[i+1]) {
			fmt.Fprintf(&filled, "V%.0fZ", side)
		}
	}
	return edge.String(), filled.String()
}
