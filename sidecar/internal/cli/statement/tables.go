package statement

import (
	"cmp"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/cli/report"
)

// layout chooses the figures that the pages of one report have.
type layout struct {
	report.Statements
	byAccount map[string]report.Statement
}

func newLayout(all report.Statements) layout {
	l := layout{all, map[string]report.Statement{}}
	for _, account := range all.Accounts {
		l.byAccount[account.Account] = account
	}
	return l
}

func (l layout) childrenOf(s report.Statement) (children []report.Statement) {
	for _, name := range s.Children {
		child := l.byAccount[name]
		child.Depth = 0
		children = append(children, child)
	}
	return children
}

type column struct {
	heading string
	cell    func(report.Figures) string
}

type card struct{ Label, Text string }

func number(value *float64) string { return term.Or(value, term.Number) }

func cost(f report.Figures) string {
	if f.Cost == nil {
		return term.Unknown
	}
	return strings.TrimSpace(term.Money(*f.Cost) + " " + f.Currency)
}

var (
	jobColumn    = column{"Job", func(f report.Figures) string { return f.Key }}
	nameColumn   = column{"Name", func(f report.Figures) string { return term.Clip(f.Name, 32) }}
	userColumn   = column{"User", func(f report.Figures) string { return f.User }}
	runsColumn   = column{"Runs", func(f report.Figures) string { return term.Fixed(float64(f.Runs), 0) }}
	hoursColumn  = column{"GPU hours", func(f report.Figures) string { return number(f.GPUHours) }}
	idleColumn   = column{"Idle GPU hours", func(f report.Figures) string { return number(f.IdleHours) }}
	busyColumn   = column{"Busy", func(f report.Figures) string { return term.Or(f.BusyPercent, term.Percent) }}
	wastedColumn = column{"Idle kWh", func(f report.Figures) string { return number(f.IdleKWh) }}
)

// billColumns are the energy, and what follows from it at the site's factors.
func (l layout) billColumns() []column {
	columns := []column{{"kWh", func(f report.Figures) string { return number(f.KWh) }}}
	if l.HasCost {
		columns = append(columns, column{"Cost", cost})
	}
	if l.HasCarbon {
		columns = append(columns, column{"kg CO2e", func(f report.Figures) string { return number(f.Carbon) }})
	}
	return append(columns, hoursColumn)
}

// groupColumns are those of a user or an account.
func (l layout) groupColumns() []column {
	columns := append([]column{runsColumn}, l.billColumns()...)
	if l.WithWaste {
		columns = append(columns, idleColumn)
	}
	return columns
}

func (l layout) userColumns() []column {
	user := column{"User", func(f report.Figures) string { return cmp.Or(f.Key, "(none)") }}
	return append([]column{user}, l.groupColumns()...)
}

func (l layout) runColumns() []column {
	ended := column{"Ended", func(f report.Figures) string { return f.End.In(l.End.Location()).Format("2006-01-02") }}
	state := column{"State", func(f report.Figures) string { return f.State }}
	return append([]column{jobColumn, nameColumn, userColumn, ended, state}, l.billColumns()...)
}

func idleColumns() []column {
	memory := column{"Peak memory", func(f report.Figures) string {
		return term.Or(f.PeakMemoryBytes, func(bytes float64) string { return units.Size(int64(bytes)) })
	}}
	return []column{jobColumn, nameColumn, userColumn, hoursColumn, idleColumn, busyColumn, memory, wastedColumn}
}

func headings(columns []column) (row []string) {
	for _, c := range columns {
		row = append(row, c.heading)
	}
	return row
}

func cells(columns []column, f report.Figures) (row []string) {
	for _, c := range columns {
		row = append(row, c.cell(f))
	}
	return row
}

func table(columns []column, lines []report.Figures) [][]string {
	if len(lines) == 0 {
		return nil
	}
	rows := [][]string{headings(columns)}
	for _, f := range lines {
		rows = append(rows, cells(columns, f))
	}
	return rows
}

// accountTable has a row for each account, with a link to its page.
type accountTable struct {
	Headings []string
	Rows     []accountRow
	Total    []string
}

type accountRow struct {
	Name, File string
	Depth      int
	Cells      []string
}

// accounts lists those within a whole, and if withOwn is set, the runs that are in none of them.
func (l layout) accounts(parts []report.Statement, whole report.Statement, withOwn bool) *accountTable {
	columns := l.groupColumns()
	t := &accountTable{Headings: headings(columns), Total: cells(columns, whole.Total)}
	for _, part := range parts {
		t.Rows = append(t.Rows, accountRow{
			accountName(part.Account), fileOf(part.Account), part.Depth, cells(columns, part.Total),
		})
	}
	if withOwn && whole.Account != "" {
		t.Rows = append(t.Rows, accountRow{Name: whole.Account + " itself", Cells: cells(columns, whole.Own)})
	}
	return t
}

func (l layout) cards(total report.Figures) []card {
	cards := []card{{"Energy", term.Or(total.KWh, func(kWh float64) string { return term.Number(kWh) + " kWh" })}}
	if l.HasCost {
		cards = append(cards, card{"Cost", cost(total)})
	}
	if l.HasCarbon {
		cards = append(cards, card{"Carbon, as CO2e", term.Or(total.Carbon, term.Mass)})
	}
	return append(cards, cardsOf(total, hoursColumn, runsColumn)...)
}

func wasteCards(total report.Figures) []card {
	cards := cardsOf(total, idleColumn, busyColumn, wastedColumn)
	if total.UnknownHours > 0 {
		cards = append(cards, card{"GPU hours of unknown busyness", term.Number(total.UnknownHours)})
	}
	return cards
}

func cardsOf(f report.Figures, columns ...column) (cards []card) {
	for _, c := range columns {
		cards = append(cards, card{c.heading, c.cell(f)})
	}
	return cards
}
