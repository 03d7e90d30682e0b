package report

import (
	"bufio"
	"cmp"
	"io"
	"slices"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

// Writer writes one report.
type Writer struct {
	Out, Notes io.Writer // the notes are what a script does not want among the rows
	Layout     term.Layout
	NoHeader   bool
}

// JSON writes one object, as its rows come. Subtotals are kept apart from them.
func (w Writer) JSON(q Query, source Source) (Result, error) {
	out := bufio.NewWriter(w.Out)
	var failure error
	member := func(before string, value any) {
		_, _ = out.WriteString(before) // Flush reports any error
		failure = cmp.Or(failure, term.JSON(out, value))
	}
	member(`{"by":`, q.By)
	member(`,"start":`, q.Start)
	member(`,"end":`, q.End)
	member(`,"factors":`, q.Tariff.Settings().Factors)
	separator := ""
	_, _ = out.WriteString(`,"rows":[`)
	v := view{Query: q}
	keys := q.keys()
	subtotals := []Figures{}
	begin := func(withHosts bool) { v.withHosts = withHosts }
	result, err := runWithColumns(q, source, begin, func(line Line) {
		f := v.figures(&line)
		f.Keys = line.namedKeys(keys)
		if line.Subtotal {
			subtotals = append(subtotals, f)
			return
		}
		member(separator, f)
		separator = ","
	})
	if err != nil {
		return result, err
	}
	member(`],"apart":`, result.Apart)
	if len(keys) > 1 {
		member(`,"subtotals":`, subtotals)
	}
	if q.By != "step" {
		member(`,"total":`, v.figures(&result.Total))
	}
	if result.Carbon.IsSet() {
		member(`,"carbon_basis":`, result.Carbon.Basis())
	}
	if result.Cost.IsSet() {
		member(`,"cost_basis":`, result.Cost.Basis())
	}
	if result.Reconciliation != nil {
		member(`,"reconciliation":`, result.Reconciliation)
	}
	_, _ = out.WriteString("}\n")
	w.warnOfBases(q, result.Total)
	w.warnOfFactors(q, result)
	w.mentionOthers(q, result)
	return result, cmp.Or(failure, out.Flush())
}

// values has the line's value for each key. A subtotal has none for the later keys.
func (l *Line) values() []string { return slices.Concat(l.Above, []string{l.Key}) }

func (l *Line) namedKeys(keys []string) map[string]string {
	if len(keys) == 1 {
		return nil
	}
	named := map[string]string{}
	for i, value := range l.values() {
		named[keys[i]] = value
	}
	return named
}

// ForPeople reports whether a table has subtotals, a total and a legend.
func (w Writer) ForPeople() bool { return w.Layout == term.Aligned && !w.NoHeader }

// Table writes the report as rows.
func (w Writer) Table(q Query, source Source) (Result, error) {
	v := view{Query: q}
	var table *term.Table
	var columns []column
	begin := func(withHosts bool) {
		v.withHosts = withHosts
		columns = v.scriptColumns()
		if w.Layout == term.Aligned {
			columns = v.alignedColumns()
		}
		var header []string
		for _, c := range columns {
			header = append(header, c.headings...)
		}
		table = w.newTable(header)
	}
	add := func(line *Line) {
		r := row{v.figures(line), line}
		var cells []string
		for _, c := range columns {
			cells = append(cells, c.cells(&r)...)
		}
		table.Add(cells...)
	}
	lines := 0
	result, err := runWithColumns(q, source, begin, func(line Line) {
		if w.ForPeople() || !line.Subtotal {
			add(&line)
			lines++
		}
	})
	if err != nil {
		return result, err
	}
	defer w.mentionOthers(q, result)
	if w.ForPeople() && q.By != "step" && lines > 1 {
		add(&result.Total)
	}
	if err := table.Close(); err != nil {
		return result, err
	}
	if w.ForPeople() {
		w.Notes = w.Out
		w.sayAll(v.legend(result))
	} else {
		w.warnOfBases(q, result.Total)
		w.warnOfFactors(q, result)
	}
	w.listApart(result)
	if w.ForPeople() && result.Reconciliation != nil {
		w.reconciliationForPeople(result.Reconciliation)
	}
	return result, nil
}

func (w Writer) newTable(header []string) *term.Table {
	if w.NoHeader {
		header = nil
	}
	return term.NewTable(w.Out, w.Layout, term.PaletteOf(w.Out), header)
}

// sayAll writes a paragraph, with a sentence on each line.
func (w Writer) sayAll(sentences []string) {
	w.say("")
	for _, sentence := range sentences {
		w.say("%s", sentence)
	}
}
