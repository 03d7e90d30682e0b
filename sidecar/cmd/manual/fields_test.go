package main

import (
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/render"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/snapshot"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
	"github.com/stepwatt/stepwatt/sidecar/internal/cli/doctor"
	"github.com/stepwatt/stepwatt/sidecar/internal/cli/report"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/archive"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

const (
	statusPage  = "docs/reference/status-api.md"
	recordsPage = "docs/reference/records.md"
)

// section is a part of a page whose table lists the JSON fields of one type.
type section struct{ page, heading string }

// sections has every type with a table of its own. The fields of any other type are rows in the table of the type
// that contains it, with names such as `pressure.level` or `libraries[].vendor`.
var sections = map[reflect.Type]section{
	reflect.TypeFor[api.Error]():         {statusPage, "Errors"},
	reflect.TypeFor[api.Status]():        {statusPage, "Status"},
	reflect.TypeFor[api.GPU]():           {statusPage, "GPU"},
	reflect.TypeFor[api.Host]():          {statusPage, "Host"},
	reflect.TypeFor[api.Store]():         {statusPage, "State file"},
	reflect.TypeFor[api.Power]():         {statusPage, "Power limits"},
	reflect.TypeFor[api.BudgetRequest](): {statusPage, "Budget request"},
	reflect.TypeFor[api.Governor]():      {statusPage, "Governor"},
	reflect.TypeFor[api.Entry]():         {statusPage, "Entry"},
	reflect.TypeFor[api.Trial]():         {statusPage, "Trial"},
	reflect.TypeFor[api.PhaseMark]():     {statusPage, "Marks"},
	reflect.TypeFor[api.MarksTaken]():    {statusPage, "Answer to marks"},
	reflect.TypeFor[api.Marked]():        {statusPage, "Figures of a phase"},
	reflect.TypeFor[api.Process]():       {statusPage, "Process"},
	reflect.TypeFor[api.Progress]():      {statusPage, "Progress"},
	reflect.TypeFor[api.TraceRequest]():  {statusPage, "Trace request"},
	reflect.TypeFor[api.Trace]():         {statusPage, "Trace"},

	reflect.TypeFor[api.Usage]():         {recordsPage, "Record"},
	reflect.TypeFor[api.SensorUsage]():   {recordsPage, "Sensor"},
	reflect.TypeFor[api.SensorDetails](): {recordsPage, "Sensor details"},
	reflect.TypeFor[snapshot.GPU]():      {recordsPage, "GPU description"},
	reflect.TypeFor[snapshot.Settings](): {recordsPage, "GPU settings"},
	reflect.TypeFor[api.Evidence]():      {recordsPage, "Evidence"},
	reflect.TypeFor[api.HostUsage]():     {recordsPage, "Share of the host"},
	reflect.TypeFor[api.Resources]():     {recordsPage, "Resources"},
	reflect.TypeFor[api.HostPartUsage](): {recordsPage, "Part of the host"},
	reflect.TypeFor[api.Doubt]():         {recordsPage, "Doubt"},
	reflect.TypeFor[api.Cap]():           {recordsPage, "Cap"},
	reflect.TypeFor[api.Phase]():         {recordsPage, "Phase"},
	reflect.TypeFor[api.Decision]():      {recordsPage, "Decision"},
	reflect.TypeFor[snapshot.Snapshot](): {recordsPage, "Snapshot"},
	reflect.TypeFor[api.Footprint]():     {recordsPage, "Footprint"},
	reflect.TypeFor[api.Weighing]():      {recordsPage, "Weighing"},
	reflect.TypeFor[render.Difference](): {recordsPage, "Output of diff"},
	reflect.TypeFor[render.Comparison](): {recordsPage, "Output of compare"},
	reflect.TypeFor[doctor.Finding]():    {recordsPage, "Output of doctor"},
	reflect.TypeFor[api.Fleet]():         {recordsPage, "The cluster now"},
	reflect.TypeFor[api.NodeNow]():       {recordsPage, "Node now"},
	reflect.TypeFor[api.JobNow]():        {recordsPage, "Job now"},
	reflect.TypeFor[api.Freshness]():     {recordsPage, "Age"},
	reflect.TypeFor[archive.Use]():       {recordsPage, "What archive du counts"},
	reflect.TypeFor[archive.Totals]():    {recordsPage, "Node totals"},
}

// jsonKind is the pages' word for what a type becomes in JSON.
func jsonKind(t reflect.Type) string {
	zero := reflect.Zero(t)
	switch {
	case t == reflect.TypeFor[time.Time]():
		return "time"
	case t.Kind() == reflect.Pointer:
		return jsonKind(t.Elem())
	case zero.CanInt(), zero.CanUint():
		return "integer"
	case zero.CanFloat():
		return "number"
	}
	return map[reflect.Kind]string{
		reflect.String: "string", reflect.Bool: "boolean",
		reflect.Slice: "list", reflect.Map: "map", reflect.Struct: "object",
	}[t.Kind()]
}

// addFields describes each JSON field of a struct as the pages' Type column does.
func addFields(fields facts, prefix string, t reflect.Type) {
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "-" || (!field.IsExported() && !field.Anonymous) {
			continue
		}
		if name == "" && field.Anonymous {
			addNestedFields(fields, strings.TrimSuffix(prefix, "."), field.Type)
			continue
		}
		if name == "" {
			name = field.Name
		}
		description := jsonKind(field.Type)
		if strings.Contains(options, "omit") {
			description += ", optional"
		} else if field.Type.Kind() == reflect.Pointer {
			description += " or null"
		}
		fields[prefix+name] = description
		addNestedFields(fields, prefix+name, field.Type)
	}
}

// addNestedFields adds the fields of any object at this path, unless its type has a table of its own.
func addNestedFields(fields facts, path string, t reflect.Type) {
	_, ownTable := sections[t]
	switch {
	case t.Kind() == reflect.Pointer:
		addNestedFields(fields, path, t.Elem())
	case t.Kind() == reflect.Slice, t.Kind() == reflect.Map:
		addNestedFields(fields, path+"[]", t.Elem())
	case jsonKind(t) == "object" && !ownTable:
		addFields(fields, strings.TrimPrefix(path+".", "."), t)
	}
}

func TestThePagesHaveEveryJSONFieldWithItsType(t *testing.T) {
	for _, page := range []string{statusPage, recordsPage} {
		documented := facts{}
		for _, r := range rowsWith(t, page, "Field", "Type") {
			documented.add(t, r.text("Field")+" under "+r.heading, r.text("Type"))
		}
		actual := facts{}
		for structType, s := range sections {
			if s.page != page {
				continue
			}
			fields := facts{}
			addFields(fields, "", structType)
			for name, description := range fields {
				actual[name+" under "+s.heading] = description
			}
		}
		compare(t, page, documented, actual)
	}
}

// columnsUnder lists the columns that a section of the records page describes.
func columnsUnder(t *testing.T, heading string) []string {
	t.Helper()
	var columns []string
	for _, r := range rowsWith(t, recordsPage, "Column") {
		if r.heading == heading {
			columns = append(columns, r.text("Column"))
		}
	}
	return columns
}

func TestTheRecordsPageHasTheColumnsOfShowInOrder(t *testing.T) {
	documented := columnsUnder(t, "Columns of show")
	if !slices.Equal(documented, render.RecordHeader) {
		t.Errorf("%s has the columns %v, but show prints %v", recordsPage, documented, render.RecordHeader)
	}
}

func TestTheRecordsPageHasTheColumnsOfReportInOrder(t *testing.T) {
	everything := report.Query{
		By: "job", Clusters: []string{"all"}, Dates: report.Dates{NodeNow: true}, Waste: true, Tree: &report.Tree{},
		Tariff: tariff.Unread(tariff.Settings{Periods: []tariff.Period{{From: time.Now(), PricePerKWh: new(1.0)}}}),
		Start:  time.Now().Add(-time.Hour), End: time.Now(),
	}
	header := func(q report.Query) []string {
		var out strings.Builder
		noJobs := func([]string, func(slurm.Row) error) error { return nil }
		_, err := report.Writer{Out: &out, Notes: io.Discard, Layout: term.Parsable}.Table(q, noJobs)
		if err != nil {
			t.Fatal(err)
		}
		return strings.Split(strings.TrimSpace(out.String()), "|")
	}
	printed := header(everything)
	everything.By = "account" // which alone has the columns of a tree
	for _, column := range header(everything) {
		if !slices.Contains(printed, column) {
			printed = append(printed, column)
		}
	}
	documented := columnsUnder(t, "Columns of report")
	if !slices.Equal(documented, printed) {
		t.Errorf("%s has the columns %v, but report prints %v", recordsPage, documented, printed)
	}
}
