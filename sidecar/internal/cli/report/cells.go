package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

// row is what a table's cells are made from.
type row struct {
	Figures
	line *Line
}

// column is one of a table's columns, or several that go together.
type column struct {
	headings []string
	cells    func(*row) []string
}

type columnList []column

func (c *columnList) add(wanted bool, heading string, cell func(*row) string) {
	c.addSeveral(wanted, []string{heading}, func(r *row) []string { return []string{cell(r)} })
}

func (c *columnList) addSeveral(wanted bool, headings []string, cells func(*row) []string) {
	if wanted {
		*c = append(*c, column{headings, cells})
	}
}

// describes reports whether each row is a job or a step, and so has a value for this field, which is not a key.
func (v view) describes(field string) bool { return v.perJob() && !slices.Contains(v.keys(), field) }

// sideBySide reports whether an aligned table has the GPUs' energy beside the hosts'.
func (v view) sideBySide() bool { return v.withHosts && v.Archive != nil && !v.Waste }

// scriptColumns are those of -P and CSV. A new one must come last.
func (v view) scriptColumns() (c columnList) {
	job := v.perJob()
	c.addSeveral(true, v.keys(), func(r *row) []string { return r.line.values() })
	c.add(job, "name", func(r *row) string { return r.Name })
	c.add(v.describes("user"), "user", func(r *row) string { return r.User })
	c.add(v.describes("account"), "account", func(r *row) string { return r.Account })
	c.add(v.describes("partition"), "partition", func(r *row) string { return r.Partition })
	c.add(job, "state", func(r *row) string { return r.State })
	c.add(job, "end", func(r *row) string { return r.End.Format("2006-01-02T15:04:05") })
	c.add(job, "note", func(r *row) string { return r.Note })
	c.add(true, "runs", func(r *row) string { return strconv.Itoa(r.Runs) })
	c.add(true, "joules", func(r *row) string { return exact(r.Joules) })
	c.add(true, "kwh", func(r *row) string { return exact(r.KWh) })
	c.add(true, "co2e_kg", func(r *row) string { return exact(r.Carbon) })
	c.add(true, "cost", func(r *row) string { return exact(r.Cost) })
	c.add(true, "gpu_hours", func(r *row) string { return exact(r.GPUHours) })
	c.add(true, "partial_runs", func(r *row) string { return strconv.Itoa(r.Partial) })
	c.addSeveral(true, []string{"pue", "carbon_grams_per_kwh", "price_per_kwh", "currency"}, v.factorCells)
	c.add(job && len(v.Clusters) > 0, "cluster", func(r *row) string { return r.Cluster })
	c.addSeveral(v.withHosts, hostColumns, func(r *row) []string { return r.HostFigures.cells() })
	c.addSeveral(v.Tariff.Dated(), tariffColumns, func(r *row) []string { return r.TariffFigures.cells() })
	c.addSeveral(v.Waste, wasteColumns, func(r *row) []string { return r.WasteFigures.cells() })
	c.addSeveral(v.inTree(), treeColumns, func(r *row) []string { return r.TreeFigures.cells() })
	return c
}

// factorCells has the settings, or under a tariff with dates, the means that held for the row.
func (v view) factorCells(r *row) []string {
	ifSet := func(x float64) string {
		if x == 0 {
			return ""
		}
		return exact(&x)
	}
	if !v.Tariff.Dated() {
		fixed := v.Tariff.Settings().Factors
		return []string{ifSet(fixed.PUE), ifSet(fixed.GramsPerKWh), ifSet(fixed.PricePerKWh), fixed.Currency}
	}
	carbon, cost := &r.line.Carbon, &r.line.Cost
	pue := ifSet(cmp.Or(cost.PUE, carbon.PUE))
	if carbon.PUEs || cost.PUEs {
		pue = ""
	}
	return []string{pue, exact(carbon.factor()), exact(cost.factor()), r.Currency}
}

func (v view) alignedColumns() (c columnList) {
	job := v.perJob()
	c.addSeveral(true, strings.Split(strings.ToUpper(v.By), ","), v.keyCells)
	c.add(job && len(v.Clusters) > 0, "CLUSTER", func(r *row) string { return r.Cluster })
	c.add(job, "NAME", func(r *row) string { return term.Clip(r.Name, 24) })
	c.add(v.describes("user"), "USER", func(r *row) string { return r.User })
	c.add(v.describes("account"), "ACCOUNT", func(r *row) string { return r.Account })
	c.add(job, "STATE", func(r *row) string { return r.State })
	c.add(v.By == "step", "ENDED", func(r *row) string { return r.End.Format(time.DateTime) })
	c.add(v.By != "step", "RUNS", func(r *row) string { return strconv.Itoa(r.Runs) })
	if v.Waste {
		v.addWasteColumns(&c)
	} else {
		v.addEnergyColumns(&c)
	}
	c.add(true, "NOTES", v.notesCell)
	return c
}

func (v view) addEnergyColumns(c *columnList) {
	billed := func(r *row, cell, otherwise string) string {
		if v.isUnbilled(r.line) {
			return otherwise
		}
		return cell
	}
	currency := v.Tariff.Currency()
	c.add(true, "KWH", func(r *row) string { return billed(r, term.Or(r.KWh, term.Number), notBilled) })
	c.add(v.hasCarbon(), "CO2E KG", func(r *row) string { return billed(r, term.Or(r.Carbon, term.Number), "-") })
	c.add(v.hasCost(), strings.TrimSpace("COST "+currency), func(r *row) string {
		cost := term.Or(r.Cost, term.Money)
		if currency == "" && r.Cost != nil { // the tariff may have several
			cost = strings.TrimSpace(cost + " " + r.Currency)
		}
		return billed(r, cost, "-")
	})
	c.add(true, "GPU HOURS", func(r *row) string { return term.Or(r.GPUHours, term.Number) })
	c.add(v.withHosts, "BASIS", func(r *row) string { return string(r.Basis) })
	c.add(v.sideBySide(), "GPU KWH", func(r *row) string { return r.line.GPU.cell() })
	c.add(v.sideBySide(), "HOST KWH", func(r *row) string { return r.line.Host.cell() })
}

func (v view) addWasteColumns(c *columnList) {
	size := func(bytes float64) string {
		if bytes == 0 {
			return "0"
		}
		return units.Size(int64(bytes))
	}
	c.add(true, "GPU HOURS", func(r *row) string { return term.Or(r.GPUHours, term.Number) })
	c.add(true, "IDLE HOURS", func(r *row) string { return term.Or(r.IdleHours, term.Number) })
	c.add(true, "BUSY", func(r *row) string { return term.Or(r.BusyPercent, term.Percent) })
	c.add(true, "PEAK MEMORY", func(r *row) string { return term.Or(r.PeakMemoryBytes, size) })
	c.add(true, "KWH", func(r *row) string { return term.Or(r.KWh, term.Number) })
	c.add(true, "IDLE KWH", func(r *row) string { return r.line.Waste.IdleEnergy.cell() })
	namesUser := !slices.Contains(v.keys(), "user")
	c.add(!v.perJob(), "WORST JOB", func(r *row) string {
		switch {
		case r.WorstJob == "":
			return "-"
		case namesUser:
			return fmt.Sprintf("%s (%s, %s h idle)", r.WorstJob, r.WorstUser, term.Number(*r.WorstIdleHours))
		default:
			return fmt.Sprintf("%s (%s h idle)", r.WorstJob, term.Number(*r.WorstIdleHours))
		}
	})
}

// keyCells indents an account below its parent.
func (v view) keyCells(r *row) []string {
	keys := v.keys()
	cells := make([]string, len(keys))
	values := r.line.values()
	for i, value := range values {
		cells[i] = cmp.Or(value, "(none)")
		if keys[i] == "account" {
			cells[i] = strings.Repeat("  ", r.line.Depth) + cells[i]
		}
	}
	if r.line.Subtotal {
		cells[len(values)] = "SUBTOTAL"
	}
	return cells
}

func (v view) isUnbilled(line *Line) bool {
	return v.withHosts && line.Unbilled > 0 && line.Unbilled == line.Runs && line.Joules == 0
}

func (v view) notesCell(r *row) string {
	var notes []string
	if r.Partial > 0 {
		notes = append(notes, strings.TrimSuffix(fmt.Sprintf("%d partial: %s", r.Partial, r.Note), ": "))
	} else if r.Note != "" {
		notes = append(notes, r.Note)
	}
	if v.withHosts && r.Basis == mixedBases {
		notes = append(notes, r.line.byBasis())
	}
	if v.withHosts && r.line.Unbilled > 0 && !v.isUnbilled(r.line) {
		notes = append(notes, fmt.Sprint(r.line.Unbilled, " ", notBilled))
	}
	if v.Waste && r.UnknownHours > 0 {
		notes = append(notes, fmt.Sprintf("busyness unknown for %s GPU hours", term.Number(r.UnknownHours)))
	} else if v.Waste && r.UnknownRuns > 0 {
		notes = append(notes, "busyness unknown for "+countRows(v.Query, r.UnknownRuns))
	}
	if !v.Waste && v.hasCarbon() && r.line.Carbon.MissingJoules > 0 {
		notes = append(notes, fmt.Sprintf("no carbon intensity for %s kWh", kWhOf(r.line.Carbon.MissingJoules)))
	}
	if !v.Waste && v.hasCost() && r.line.Cost.MissingJoules > 0 {
		notes = append(notes, fmt.Sprintf("no price for %s kWh", kWhOf(r.line.Cost.MissingJoules)))
	}
	return strings.Join(notes, "; ")
}

// cell spells the sum in kWh, and marks one that is not whole.
func (s Sum) cell() string {
	text := term.Or(s.joules(), kWhOf)
	if s.joules() != nil && s.Partial > 0 {
		text += incompleteMark
	}
	return text
}

func kWhOf(joules float64) string { return term.Number(joules / units.JoulesPerKWh) }
