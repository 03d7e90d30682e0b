package report

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

// These are how many runs a statement lists.
const (
	listedRuns    = 10
	listedReasons = 20 // for each reason
)

// Statements say what each account used in a period. Their names and notes are users' text, and are not escaped.
type Statements struct {
	Start, End         time.Time // Start is Beginning if the period has none
	HasCarbon, HasCost bool      // the site has a factor for it
	WithHosts          bool      // the report is not of GPUs alone, so every Figures has HostFigures
	WithWaste          bool      // there is an archive, so every Figures has WasteFigures
	// Overall is of all the accounts together. Its Total is the report's.
	Overall Statement
	// Accounts have the most energy first. In a tree, each is followed by those within it, and those of Depth 0 add up
	// to the total.
	Accounts []Statement
	Result   Result // its Reconciliation may be nil
}

// Statement is one account's. In a tree, all but Own include the accounts within it.
type Statement struct {
	Account  string // "" for jobs that have none
	Parent   string // "" unless it is within another of the statements
	Depth    int
	Children []string

	Total, Own Figures
	Days       []Day     // those on which a run ended, in order
	Users      []Figures // the most energy first
	Largest    []Figures // the runs with the most energy
	Idlest     []Figures // the runs with the most idle GPU hours
	Apart      []Apart   // the runs that were partial, doubtful or not counted
	Notes      []string  // sentences on what the figures cover, and on the factors
}

// Day has the runs that ended on one day.
type Day struct {
	Date string // as in 2026-01-31
	Runs int
	KWh  *float64 // nil if unknown
}

// Gather reads the statements of a query's runs. The query's keys and order make no difference.
func Gather(q Query, source Source) (Statements, error) {
	q.By, q.Sort, q.Waste = "account", Order{}, q.Archive != nil
	t := newTally(q, func(Line) {})
	defer t.groups.close()
	t.statements = &statementTally{Query: q, overall: newAccountTally(), accounts: map[string]*accountTally{}}
	if err := t.read(source); err != nil {
		return Statements{}, err
	}
	return t.statements.finish(t.result), nil
}

// statementTally adds up the statements. A nil one does nothing.
type statementTally struct {
	Query
	overall  *accountTally
	accounts map[string]*accountTally
}

type accountTally struct {
	parent          string
	total, own      Line
	carbon, cost    tariff.Amount
	days            map[string]*OnBasis
	users           map[string]*Line
	largest, idlest []*Line
	apart           apartByReason
}

func newAccountTally() *accountTally {
	return &accountTally{days: map[string]*OnBasis{}, users: map[string]*Line{}, apart: apartByReason{}}
}

// talliesOf gives those that a run counts in, with its own account's last. An account keeps the parent with which it
// is first seen, as it has one statement for all clusters.
func (s *statementTally) talliesOf(run *slurm.Row) []*accountTally {
	parent := ""
	for _, account := range s.Tree.pathOf(run) {
		if s.accounts[account] == nil {
			s.accounts[account] = newAccountTally()
			s.accounts[account].parent = parent
		}
		parent = account
	}
	tallies := []*accountTally{s.accounts[run.Account]}
	for tallies[0].parent != "" {
		tallies = slices.Insert(tallies, 0, s.accounts[tallies[0].parent])
	}
	return slices.Insert(tallies, 0, s.overall)
}

func (s *statementTally) setApart(reason string, run slurm.Row, detail string) {
	if s == nil {
		return
	}
	for _, account := range s.talliesOf(&run) {
		account.apart.add(reason, run, detail, listedReasons)
	}
}

func (s *statementTally) add(line Line, found finding, carbon, cost tariff.Amount) {
	if s == nil {
		return
	}
	if found.doubtful && line.Runs > 0 {
		s.setApart(Doubtful, *line.Job, describeDoubts(found.records))
	}
	run := new(line)
	day := s.valueOf("day", run.Job)
	tallies := s.talliesOf(run.Job)
	for _, account := range tallies {
		account.add(run, day)
		account.carbon.Add(carbon)
		account.cost.Add(cost)
	}
	tallies[len(tallies)-1].own.add(line)
}

// describeDoubts names the nodes that have a doubtful figure, and the causes.
func describeDoubts(records []api.Usage) string {
	var nodes, causes []string
	addCauses := func(doubts []api.Doubt) {
		for _, doubt := range doubts {
			causes = append(causes, strings.ReplaceAll(doubt.Cause, "_", " "))
		}
	}
	for _, record := range slices.DeleteFunc(slices.Clone(records), func(r api.Usage) bool { return !isDoubtful(r) }) {
		nodes = append(nodes, record.Node)
		for _, sensor := range record.Sensors {
			addCauses(sensor.Doubts)
		}
		for _, part := range hostParts(record) {
			addCauses(part.Doubts)
		}
	}
	slices.Sort(causes)
	text := listNodes("on ", slices.Compact(nodes)) + ": " + strings.Join(slices.Compact(causes), ", ")
	return strings.TrimSuffix(text, ": ")
}

func (a *accountTally) add(run *Line, day string) {
	a.total.add(*run)
	if a.days[day] == nil {
		a.days[day] = &OnBasis{}
	}
	a.days[day].add(OnBasis{Rows: run.Runs, Unmeasured: run.Unmeasured, Joules: run.Joules})
	user := run.Job.User
	if a.users[user] == nil {
		a.users[user] = &Line{Key: user}
	}
	a.users[user].add(*run)
	a.largest = keepLargest(a.largest, run, func(l *Line) float64 { return float64(l.Joules) })
	a.idlest = keepLargest(a.idlest, run, func(l *Line) float64 { return l.Waste.IdleSeconds })
}

// keepLargest puts a run in a short list that has the largest first, if it belongs there.
func keepLargest(runs []*Line, run *Line, size func(*Line) float64) []*Line {
	at := len(runs)
	for at > 0 && size(runs[at-1]) < size(run) {
		at--
	}
	if at == listedRuns || size(run) == 0 {
		return runs
	}
	return slices.Insert(runs[:min(len(runs), listedRuns-1)], at, run)
}

func (s *statementTally) finish(result Result) Statements {
	v := view{Query: s.Query, withHosts: !s.Dates.alwaysGPU() || !result.Total.gpusAlone(), forStatement: true}
	all := Statements{
		Start: s.Start, End: s.End, HasCarbon: s.hasCarbon(), HasCost: s.hasCost(),
		WithHosts: v.withHosts, WithWaste: s.Waste, Result: result,
	}
	children := map[string][]string{}
	for name, account := range s.accounts {
		account.total.Key, account.own.Key = name, name
		children[account.parent] = append(children[account.parent], name)
	}
	mostEnergy := s.comparer(Order{by: "energy"})
	for _, names := range children {
		slices.SortFunc(names, func(a, b string) int { return mostEnergy(&s.accounts[a].total, &s.accounts[b].total) })
	}
	var addAll func(names []string, depth int)
	addAll = func(names []string, depth int) {
		for _, name := range names {
			statement := s.accounts[name].statement(v)
			statement.Account, statement.Depth = name, depth
			if name != "" {
				statement.Children = children[name]
			}
			all.Accounts = append(all.Accounts, statement)
			addAll(statement.Children, depth+1)
		}
	}
	addAll(children[""], 0)
	s.overall.total.Key = result.Total.Key
	s.overall.own = s.overall.total
	all.Overall = s.overall.statement(v)
	all.Overall.Children = children[""]
	return all
}

func (a *accountTally) statement(v view) Statement {
	figuresOf := func(lines []*Line) (all []Figures) {
		for _, line := range lines {
			all = append(all, v.figures(line))
		}
		return all
	}
	users := slices.SortedFunc(maps.Values(a.users), v.comparer(Order{by: "energy"}))
	s := Statement{
		Parent: a.parent, Total: v.figures(&a.total), Own: v.figures(&a.own), Apart: a.apart.list(),
		Users: figuresOf(users), Largest: figuresOf(a.largest), Idlest: figuresOf(a.idlest),
		Notes: v.legend(Result{Total: a.total, Carbon: a.carbon, Cost: a.cost}),
	}
	for date, day := range a.days {
		s.Days = append(s.Days, Day{date, day.Rows, inKWh(day.joules())})
	}
	slices.SortFunc(s.Days, func(a, b Day) int { return cmp.Compare(a.Date, b.Date) })
	return s
}

func inKWh(joules *float64) *float64 {
	if joules == nil {
		return nil
	}
	return new(*joules / units.JoulesPerKWh)
}
