package report

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/seeded"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

func billedTo(account, user string, job uint32, at int, joules uint64) slurm.Row {
	row := ran(job, at, 1, joules)
	row.Account, row.User = account, user
	return row
}

var (
	fourRuns = []slurm.Row{
		billedTo("bio", "u", 1, 0, 1), billedTo("phys", "u", 2, 30, 10),
		billedTo("phys", "v", 3, 1, 100), billedTo("sci", "v", 4, 2, 1000),
	}
	science = map[slurm.ClusterAccount]string{
		{Cluster: "here", Account: "bio"}: "sci", {Cluster: "here", Account: "phys"}: "sci",
		{Cluster: "here", Account: "sci"}: "root",
	}
)

// priceFrom is 1 for each joule, and 3 from this hour on.
func priceFrom(at int) tariff.Tariff {
	return tariff.Unread(tariff.Settings{
		Factors: units.Factors{PricePerKWh: units.JoulesPerKWh},
		Periods: []tariff.Period{{From: hour(at), PricePerKWh: new(3.0 * units.JoulesPerKWh)}},
	})
}

func TestABadFileFailsOnlyTheReportsThatNeedIt(t *testing.T) {
	rates, _ := tariff.Load(tariff.Settings{
		Files:   tariff.Files{PriceFile: filepath.Join(t.TempDir(), "lost.csv")},
		Periods: []tariff.Period{{From: hour(10), PricePerKWh: new(2.0)}},
	})
	q := Query{By: "user", Start: hour(10), End: hour(20), Tariff: rates}
	within := ran(1, 12, 1, kWh)
	wantColumns(t, q, []slurm.Row{within}, "cost", "2")

	early, _ := twoHours(2, 9, kWh)
	var out strings.Builder
	_, err := Writer{Out: &out}.Table(q, (&database{rows: []slurm.Row{early, within}}).sacct)
	if !errors.Is(err, fs.ErrNotExist) || !errors.Is(rates.Err(), fs.ErrNotExist) || out.Len() > 0 {
		t.Errorf("got %v, and %s", err, &out)
	}
}

func TestSubtotalsComeBeforeTheirMembers(t *testing.T) {
	for _, c := range []struct {
		by, sort string
		tree     *Tree
		want     string
	}{
		{"account,user", "", nil, "sci=1000 v=1000 phys=110 v=100 u=10 bio=1 u=1"},
		{"account,user", "key", nil, "bio=1 u=1 phys=110 u=10 v=100 sci=1000 v=1000"},
		{"day,user", "+energy", nil, "2026-01-01=1101 u=1 v=1100 2026-01-02=10 u=10"},
		{"job", "kwh", nil, "4=1000 3=100 2=10 1=1"},
		{"account", "", &Tree{Parents: science}, "sci=1111 phys=110 bio=1"},
		{"user,account", "", &Tree{Parents: science}, "v=1100 sci=1100 phys=100 u=11 sci=11 phys=10 bio=1"},
	} {
		q := Query{By: c.by, Tree: c.tree}
		if c.sort != "" {
			q.Sort, _ = ParseOrder(c.sort, q)
		}
		if got := linesOf(t, q, fourRuns...); got != c.want {
			t.Errorf("%+v gave %s", c, got)
		}
	}
}

func TestScriptsGetNoSubtotalsAndAnAccountsOwnPart(t *testing.T) {
	wantColumns(t, Query{By: "account,user"}, fourRuns, "account,user,joules",
		"sci,v,1000 phys,v,100 phys,u,10 bio,u,1")
	wantColumns(t, Query{By: "account", Tree: &Tree{Parents: science}}, fourRuns,
		"account,parent_account,joules,own_joules", "sci,,1111,1000 phys,sci,110,110 bio,sci,1,1")
}

func TestANamedAccountBringsOnlyThoseWithinIt(t *testing.T) {
	for named, want := range map[string]string{"SCI": "[SCI bio phys sci]", "bio": "[bio]", "new": "[new]"} {
		tree := Tree{Parents: science, Named: []string{named}}
		if got := fmt.Sprint(tree.Accounts()); got != want {
			t.Errorf("%s gave %s", named, got)
		}
	}
}

func TestRowsAndStatementsAddUpToTheTotal(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		var rows []slurm.Row
		var records []api.Usage
		var joules, cost float64
		for job := range uint32(rapid.IntRange(1, 12).Draw(t, "runs")) {
			account := rapid.SampledFrom([]string{"", "bio", "phys", "sci", "root"}).Draw(t, "account")
			at := rapid.IntRange(0, 60).Draw(t, "hour")
			row := billedTo(account, fmt.Sprint("u", job%3), job, at, rapid.Uint64Range(1, 1000).Draw(t, "joules"))
			row.Nodes, row.NodeCount, row.GPUs = "n[1-3]", 3, 3
			for node := range rapid.IntRange(0, 3).Draw(t, "records") {
				name := fmt.Sprint("n", node+1)
				records = append(records, recordOf(row, name, api.GPUBasis, float64(row.Joules)/3, 0))
			}
			rows = append(rows, row)
			joules += float64(row.Joules)
			cost += float64(row.Joules) * float64(1+2*min(1, at/40))
		}
		keys := rapid.Permutation([]string{"user", "account", "month", "day", "qos", "node"}).Draw(t, "keys")
		last := rapid.SampledFrom([]string{"job", "partition"}).Draw(t, "last")
		by := strings.Join(append(keys[:rapid.IntRange(0, 3).Draw(t, "count")], last), ",")
		q := Query{By: by, Start: epoch, End: hour(100), Archive: archiveOf(records...), Tariff: priceFrom(40)}
		if rapid.Bool().Draw(t, "tree") {
			q.Tree = &Tree{Parents: science}
		}
		sums := map[string][2]float64{}
		add := func(name string, joules, cost float64) {
			sums[name] = [2]float64{sums[name][0] + joules, sums[name][1] + cost}
		}
		_, err := Run(q, (&database{rows: rows}).sacct, func(line Line) {
			if !line.Subtotal {
				add("rows", float64(line.Joules), line.Cost.Known)
			}
			if len(line.Above) == 0 && line.Depth == 0 {
				add("subtotals", float64(line.Joules), line.Cost.Known)
			}
		})
		all, failure := Gather(q, (&database{rows: rows}).sacct)
		add("overall", *all.Overall.Total.Joules, *all.Overall.Total.Cost)
		for _, statement := range all.Accounts {
			add("own", *statement.Own.Joules, *statement.Own.Cost)
			if statement.Depth == 0 {
				add("statements", *statement.Total.Joules, *statement.Total.Cost)
			}
		}
		for name, sum := range sums {
			if cmp.Or(err, failure) != nil || len(sums) != 5 || sum[0] != joules || math.Abs(sum[1]-cost) > 1e-6 {
				t.Fatalf("%s have %v, and not %v J for %v: %v, %v", name, sum, joules, cost, err, failure)
			}
		}
	})
}

func TestMoreRowsThanFitInMemoryAreSorted(t *testing.T) {
	rows := manyRuns()
	for i := range rows {
		rows[i].Joules = uint64(i*7919%len(rows)) + 1
		rows[i].User = fmt.Sprint(i % (mostInMemory + 1))
	}
	for by, want := range map[string]int{"job": len(rows), "user": mostInMemory + 1} {
		q := Query{By: by, Start: epoch, End: hour(9), Sort: Order{by: "energy"}}
		var lines int
		var sum uint64
		last := uint64(math.MaxUint64)
		result, err := Run(q, (&database{rows: rows}).sacct, func(line Line) {
			if line.Joules > last {
				t.Fatalf("%d J came after %d J", line.Joules, last)
			}
			lines, sum, last = lines+1, sum+line.Joules, line.Joules
		})
		if err != nil || lines != want || sum != result.Total.Joules {
			t.Errorf("by %s: %d lines with %d J of %d: %v", by, lines, sum, result.Total.Joules, err)
		}
	}
}

func TestARunIsDividedAmongItsNodesByItsRecords(t *testing.T) {
	row := ran(1, 0, 2, 100)
	row.Nodes, row.NodeCount = "n[1-2]", 2
	n1, n2 := recordOf(row, "n1", api.GPUBasis, 30.2, 0), recordOf(row, "n2", api.GPUBasis, 70.2, 0)
	for want, records := range map[string][]api.Usage{
		"n2,70,0 n1,30,0": {n1, n2}, "n2,70,1 n1,30,0": {n1}, "(several),100,0": nil,
	} {
		q := Query{By: "node", Archive: archiveOf(records...)}
		wantColumns(t, q, []slurm.Row{row}, "node,joules,partial_runs", want)
	}
}

func TestStatesAndGPUsSelectRuns(t *testing.T) {
	failed, onShards := ran(2, 0, 0, 0), ran(3, 0, 0, 5)
	failed.State = "FAILED"
	rows := []slurm.Row{ran(1, 0, 1, 7), failed, onShards}
	states, _ := ParseStates([]string{"f", "Timeout"})
	wantColumns(t, Query{States: states}, rows, "job", "2")
	wantColumns(t, Query{GPUOnly: true}, rows, "job", "1 3")

	q := Query{By: "job", Start: epoch, End: hour(9), States: states, Archive: archiveOf()}
	if result, err := Run(q, (&database{rows: rows}).sacct, func(Line) {}); err != nil || result.Unchecked > 0 {
		t.Errorf("%d runs that were left out count as unchecked: %v", result.Unchecked, err)
	}
}

func TestAPriceHoldsFromItsDateAndFollowsThePowerCurve(t *testing.T) {
	across := ran(2, 1, 1, 100)
	across.End, across.Elapsed = hour(3), 2*time.Hour
	rows := []slurm.Row{ran(1, 0, 1, 100), across, ran(3, 4, 1, 100)}
	q := Query{Tariff: priceFrom(2)}
	wantColumns(t, q, rows, "cost,weighing", "100, 200,even 300,")

	q.Archive = func(_, job uint32, _ string, curves bool) []api.Usage {
		if job != across.Job || !curves {
			return nil
		}
		return []api.Usage{withCurve(recordOf(across, "n1", api.GPUBasis, 100, 0), 9, 1)}
	}
	wantColumns(t, q, rows, "cost,weighing", "100, 120,curve 300,")
}

// withCurve gives a record's sensor a power curve with a point for each hour.
func withCurve(record api.Usage, watts ...float64) api.Usage {
	curve := &api.Curve{PeriodSeconds: 3600}
	for i := range watts {
		curve.Watts = append(curve.Watts, &watts[i])
	}
	record.Sensors[0].Joules, record.Sensors[0].Curve = record.GPUJoules, curve
	return record
}

func TestEnergyWithNoPriceLeavesTheCostUnknown(t *testing.T) {
	q := Query{By: "user", Tariff: tariff.Unread(tariff.Settings{Periods: priceFrom(2).Settings().Periods})}
	rows := []slurm.Row{ran(1, 0, 1, 40), ran(2, 4, 1, 100)}
	wantColumns(t, q, rows, "cost,no_price_joules", ",40")
	if _, notes := written(t, new(term.CSV), q, rows...); !strings.Contains(notes, "cost is unknown") {
		t.Errorf("got %q", notes)
	}
}

func TestKeysStayTextInCSV(t *testing.T) {
	row := billedTo("=1+1", `"a,b`, 1, 0, 1)
	row.QOS = "@x\n"
	wantColumns(t, Query{By: "account,qos,user"}, []slurm.Row{row}, "account,qos,user", `'=1+1,'@x\n,"a,b`)
}

func TestAMonthIsInLocalTime(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	for text, hours := range map[string]float64{"2026-03": 31*24 - 1, "2025-10": 31*24 + 1, "last": 28 * 24} {
		start, end, err := ParseMonth(text, time.Date(2026, 3, 31, 12, 0, 0, 0, berlin))
		if err != nil || end.Sub(start).Hours() != hours || start.Hour() != 0 {
			t.Errorf("%s is from %v to %v: %v", text, start, end, err)
		}
	}
}

func FuzzParseChoices(f *testing.F) {
	for _, text := range strings.Split("Account, user|job,user|user,user|user,step||+|-idle|2026-1|last", "|") {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		q := Query{By: "user", Waste: true}
		if by, err := ParseBy(text); err == nil {
			q.By = by
		}
		q.Sort, _ = ParseOrder(text, q)
		if states, err := ParseStates([]string{text}); err == nil && len(states) != 1 {
			t.Errorf("%q gave %q", text, states)
		}
		start, end, err := ParseMonth(text, epoch)
		if err == nil && (start.Day() != 1 || !start.AddDate(0, 1, 0).Equal(end)) {
			t.Errorf("%q is from %v to %v", text, start, end)
		}
		if got := linesOf(t, q, fourRuns...); got == "" && q.By != "step" {
			t.Errorf("%q gave no lines", text)
		}
	})
}
