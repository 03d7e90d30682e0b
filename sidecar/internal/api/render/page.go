package render

import (
	_ "embed" // for the template
	"io"
	"math"
	"slices"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/webpage"
)

//go:embed page.html
var pageText string

const maxBars = 32

type pageRun struct {
	Heading, Name            string
	Figures, About, Hardware facts
	Environment              facts
	Notes                    []string
	Time                     webpage.Axis
	Timeline                 timeline
	Plots                    []plot
	Charts                   []chart
	Nodes, GPUs, Host        [][]string
	Steps, Phases            [][]string
}

// chart compares some energies.
type chart struct {
	Title string
	Bars  []bar
}

type bar struct {
	Label, Text string
	Percent     float64
}

// Page writes one HTML page that needs no script and fetches nothing.
func Page(out io.Writer, runs []Run, rates tariff.Tariff) error {
	var data struct {
		Runs         []pageRun
		Title, Total string
		HasHost      bool
	}
	data.Total = totalOf(runs)
	for _, r := range runs {
		p := pageRun{
			Heading:     r.heading(),
			Name:        r.shownName(),
			Figures:     r.shownFigures(rates),
			About:       r.about(r.shownName()),
			Hardware:    r.shownHardware(),
			Environment: r.environment(),
			Notes:       append(r.notes(), r.phaseNotes()...),
			Timeline:    r.timeline(),
			Plots:       r.plots(),
			Charts:      r.charts(),
			Host:        r.hostRows(),
			GPUs:        r.gpuRows(false),
			Steps:       r.stepRows(),
			Phases:      r.phaseRows(),
		}
		if r.elapsed() > 0 {
			p.Time = webpage.ExactAxis(r.elapsed().Seconds(), webpage.Time)
		}
		if r.isLarge() {
			p.Nodes = r.nodeRows()
		}
		data.HasHost = data.HasHost || r.hasHost()
		data.Runs = append(data.Runs, p)
	}
	data.Title = runs[0].heading() + ": GPU energy"
	if data.HasHost {
		data.Title = runs[0].heading() + ": energy"
	}
	return webpage.Write(out, pageText, data)
}

// describeStep is the step's name if it has one of its own, or else its command.
func describeStep(step Run, jobName string) string {
	if step.name() != "" && step.name() != jobName {
		return step.shownName()
	}
	return step.command()
}

// charts compare a job's sruns, or with fewer than two, the GPUs; and then the parts of the node.
func (r Run) charts() []chart {
	ofGPUs := r.stepEnergies(Run.Joules)
	if len(ofGPUs) < 2 {
		ofGPUs = nil
		for _, g := range r.gpus() {
			ofGPUs.addNumber(g.label, g.Joules, term.Energy)
		}
	}
	charts := []chart{{r.gpuLabel("Energy"), barsOf(ofGPUs)}}
	if r.hostJoules() != nil {
		var parts facts
		parts.addNumber("GPUs", r.Joules(), term.Energy)
		for _, name := range hostParts {
			parts.addNumber(name, r.partJoules(name), term.Energy)
		}
		charts = append(charts, chart{"Energy by part of the node", barsOf(parts)})
	}
	ofHost := r.stepEnergies(Run.hostJoules)
	if len(ofHost) >= 2 {
		charts = append(charts, chart{hostEnergyLabel, barsOf(ofHost)})
	}
	return slices.DeleteFunc(charts, func(c chart) bool { return len(c.Bars) < 2 })
}

// stepEnergies has a figure of each of a job's sruns for which it is above 0.
func (r Run) stepEnergies(figure func(Run) *float64) (f facts) {
	jobName := r.name()
	for _, step := range r.Steps {
		joules := figure(step)
		if !lastsAsItsJob(step.first().Step) && valueOr(joules, 0) > 0 {
			f.addNumber(step.first().Label()+" "+term.Clip(describeStep(step, jobName), 28), joules, term.Energy)
		}
	}
	return f
}

// barsOf has a bar for each energy above 0, or none if there would be too many.
func barsOf(energies facts) (bars []bar) {
	var top float64
	for _, f := range energies {
		top = max(top, *f.number)
	}
	for _, f := range energies {
		if *f.number > 0 {
			bars = append(bars, bar{f.Label, f.Text, math.Round(1000**f.number/top) / 10})
		}
	}
	if len(bars) > maxBars {
		return nil
	}
	return bars
}
