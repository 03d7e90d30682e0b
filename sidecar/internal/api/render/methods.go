package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

// Methods has what the methods section of a paper says about energy. A field that is not known is left empty.
type Methods struct {
	Subject  string             // starts a sentence: "Job 12" or "The 40 jobs"
	GPUHours map[string]float64 // by model, or "" for an unknown one
	Hardware string             // follows "ran on": "8 × A100 in 2 nodes"
	Joules   *float64           // all that is counted
	// HostJoules are the part of Joules that is not the GPUs'. HostCovers says what they are, and is empty if no
	// host is counted: "the CPUs and memory".
	HostJoules   *float64
	HostCovers   string
	HostSources  []string // "rapl"
	HostIsShare  bool     // it is an estimated share of nodes that other jobs used too
	Scopes       []string // of the GPUs' sensors, as in a record
	GPUMethods   []string // likewise
	Versions     []string // of stepwatt
	Carbon       tariff.Amount
	LeftOut      []string // follow "The figures leave out": "3 runs that were not measured"
	Reservations []string // whole sentences
}

// Paragraph is printable, and on one line so that it can be pasted.
func (m Methods) Paragraph() string {
	sentences := slices.Concat([]string{m.work(), m.energy(), m.sensors(), m.carbon(), m.leftOut()}, m.Reservations)
	return term.Printable(strings.Join(slices.DeleteFunc(sentences, func(s string) bool { return s == "" }), " "))
}

// inWords joins a list as a sentence does.
func inWords(items []string) string {
	last := len(items) - 1
	if last < 1 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:last], ", ") + " and " + items[last]
}

func sortedOnce(texts []string) []string {
	sorted := slices.Compact(slices.Sorted(slices.Values(texts)))
	return slices.DeleteFunc(sorted, func(text string) bool { return text == "" })
}

func (m Methods) work() string {
	var total float64
	var byModel []string
	models := slices.Sorted(maps.Keys(m.GPUHours))
	for _, model := range models {
		total += m.GPUHours[model]
		byModel = append(byModel, term.Number(m.GPUHours[model])+" on "+cmp.Or(model, "GPUs of an unknown model"))
	}
	hours := term.Number(total) + " GPU hours"
	switch {
	case len(models) == 0:
		hours = "no GPU"
	case len(models) > 1:
		hours += ": " + inWords(byModel)
	case m.Hardware == "":
		hours += unlessZero(" on %s", models[0])
	}
	return m.Subject + unlessZero(" ran on %s, and", m.Hardware) + " used " + hours + "."
}

func kWh(joules float64) string { return term.Number(joules/units.JoulesPerKWh) + " kWh" }

func (m Methods) energy() string {
	switch {
	case m.Joules == nil:
		return "The energy was not measured."
	case m.HostCovers == "":
		return "The GPUs' energy was " + kWh(*m.Joules) + "."
	case len(m.GPUHours) == 0:
		return "The energy of " + m.HostCovers + " was " + kWh(*m.Joules) + "."
	case m.HostJoules == nil:
		return "The energy of the GPUs and " + m.HostCovers + " was " + kWh(*m.Joules) + "."
	}
	const format = "The energy was %s: %s for the GPUs, and %s for %s."
	return fmt.Sprintf(format, kWh(*m.Joules), kWh(*m.Joules-*m.HostJoules), kWh(*m.HostJoules), m.HostCovers)
}

var methodWords = map[string]string{
	"counter":          "by reading their energy counters",
	"integrated power": "by integrating their power readings",
	api.EstimatedShare: "as an estimated share where a sensor was shared",
}

var scopeWords = strings.NewReplacer("gpu", "GPU", "apu", "APU")

func (m Methods) sensors() string {
	if m.Joules == nil {
		return ""
	}
	var ways, sources []string
	for _, method := range sortedOnce(m.GPUMethods) {
		ways = append(ways, cmp.Or(methodWords[method], "by "+method))
	}
	if ways != nil {
		scopes := unlessZero(" (each covers one %s)", scopeWords.Replace(strings.Join(sortedOnce(m.Scopes), " or ")))
		sources = append(sources, "from the GPUs' own sensors"+scopes+", "+inWords(ways))
	}
	if m.HostCovers != "" && len(sortedOnce(m.HostSources)) > 0 {
		host := "for the host from " + inWords(sortedOnce(m.HostSources))
		if m.HostIsShare {
			host += ", as an estimated share by allocation and CPU time"
		}
		sources = append(sources, host)
	}
	tool := "It was measured with stepwatt" + unlessZero(" %s", inWords(sortedOnce(m.Versions)))
	return tool + unlessZero(" %s", strings.Join(sources, ", and ")) + "."
}

func (m Methods) carbon() string {
	switch {
	case m.Joules == nil:
		return ""
	case !m.Carbon.IsSet():
		return "No carbon is given, as the site has set no carbon intensity for that time."
	case m.Carbon.Value() == nil:
		return "The carbon is unknown, " + m.Carbon.Basis() + "."
	}
	text := "The carbon from that electricity was " + m.Carbon.String() + " " + m.Carbon.Basis() + "."
	if m.Carbon.Source() == "" {
		text += " The site names no source for that intensity."
	}
	return text
}

func (m Methods) leftOut() string {
	if m.Joules == nil {
		return ""
	}
	var items []string
	if m.HostCovers == "" {
		items = append(items, "the CPUs", "the memory", "the rest of each node")
	} else if m.HostCovers != wholeHost {
		items = append(items, "the rest of each node")
	}
	items = append(items, "the network", "shared storage", "the making of the hardware")
	text := "The figures leave out " + inWords(items) + "."
	if len(m.LeftOut) > 0 {
		text += " They also leave out " + inWords(m.LeftOut) + "."
	}
	if m.Carbon.Value() != nil && m.Carbon.HasPUE() {
		return text + " Cooling and power distribution count only in the carbon, through the PUE."
	}
	text += " Cooling and power distribution are not counted"
	if m.Carbon.PUE() != nil {
		text += fmt.Sprintf("; the site's PUE is %g", *m.Carbon.PUE())
	}
	return text + "."
}
