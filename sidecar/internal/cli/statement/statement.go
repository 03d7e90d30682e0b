// Package statement writes a report as printable pages: an index, and a page for each account.
package statement

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	_ "embed" // for the template
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/webpage"
	"github.com/stepwatt/stepwatt/sidecar/internal/cli/report"
)

//go:embed statement.html
var pageText string

// Index is the name of the page that has all the accounts.
const Index = "index.html"

// page is what the template draws. Its tables have their header first, and are nil if they have no rows.
type page struct {
	Title, Period          string
	Cards, WasteCards      []card
	Caution                string
	Days                   *dayChart
	Accounts               *accountTable
	Users, Largest, Idlest [][]string
	Apart                  []listing
	Balance                [][]string
	BalanceNotes           []string
	Crossing               []listing
	Notes                  []string
}

// Write puts the pages in a directory, which it makes if need be. It leaves other files there alone.
func Write(dir string, all report.Statements) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	l := newLayout(all)
	for _, account := range all.Accounts {
		p := l.page(account, "Energy statement for "+accountName(account.Account))
		if err := writePage(filepath.Join(dir, fileOf(account.Account)), p); err != nil {
			return err
		}
	}
	index := l.page(all.Overall, "Energy statements")
	index.Accounts = l.accounts(all.Accounts, all.Overall, false)
	reconciliation := all.Result.Reconciliation
	if reconciliation != nil {
		index.Balance = reconciliation.Rows()
		index.BalanceNotes = reconciliation.Notes
		index.Crossing = listings(reconciliation.Crossing)
	}
	return writePage(filepath.Join(dir, Index), index)
}

func writePage(path string, p page) error {
	var text bytes.Buffer
	if err := webpage.Write(&text, pageText, p); err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o666)
}

var notPlain = regexp.MustCompile(`[^a-z0-9_.-]`)

// fileOf names an account's page. A name that had to be changed gets a digest, so that no two share a file.
func fileOf(account string) string {
	const longest = 100
	plain := notPlain.ReplaceAllString(account, "_")
	if plain == account && len(plain) <= longest && plain != "" {
		return "account-" + plain + ".html"
	}
	digest := sha256.Sum256([]byte(account))
	return fmt.Sprintf("account-%.*s~%x.html", longest, plain, digest[:6])
}

func accountName(account string) string { return cmp.Or(account, "(no account)") }

// page has nothing of any account but this one and those within it, as it goes to that account's owner.
func (l layout) page(s report.Statement, title string) page {
	p := page{
		Title: title, Period: l.period(), Cards: l.cards(s.Total), Caution: caution(s.Apart),
		Days: l.dayChart(s.Days), Apart: listings(s.Apart), Notes: s.Notes,
		Users: table(l.userColumns(), s.Users), Largest: table(l.runColumns(), s.Largest),
	}
	if len(s.Children) > 0 {
		p.Accounts = l.accounts(l.childrenOf(s), s, s.Own.Runs > 0)
	}
	if s.Total.WasteFigures != nil && (s.Total.IdleHours != nil || s.Total.UnknownRuns > 0) {
		p.WasteCards = wasteCards(s.Total)
		p.Idlest = table(idleColumns(), s.Idlest)
	}
	return p
}

// period names a whole month by its name.
func (l layout) period() string {
	const toMinute = "2006-01-02 15:04"
	month := time.Date(l.Start.Year(), l.Start.Month(), 1, 0, 0, 0, 0, l.Start.Location())
	switch {
	case !l.hasStart():
		return "up to " + l.End.Format(toMinute+" MST")
	case l.Start.Equal(month) && l.End.Equal(month.AddDate(0, 1, 0)):
		return l.Start.Format("January 2006")
	default:
		return l.Start.Format(toMinute) + " to " + l.End.Format(toMinute+" MST")
	}
}

func (l layout) hasStart() bool { return l.Start.After(report.Beginning) }

// caution stands by the totals if some runs are listed apart.
func caution(lists []report.Apart) string {
	for _, apart := range lists {
		if apart.Reason != report.Running {
			return "Some runs were partial, doubtful or not counted. They are listed below."
		}
	}
	return ""
}

// listing is the runs that are listed apart for one reason.
type listing struct {
	Title, More string
	Rows        [][]string
}

var listingTitles = map[string]string{
	report.Partial:     "Counted as far as they were measured",
	report.Doubtful:    "Counted, but doubtful",
	report.BeganBefore: "Began before the period",
	report.WentOn:      "Went on after the period",
}

func listings(lists []report.Apart) (all []listing) {
	for _, apart := range lists {
		title := cmp.Or(listingTitles[apart.Reason], "Not counted, as they are "+apart.Reason)
		if apart.Reason == report.Early {
			title = "Not counted, as they began " + apart.Reason
		}
		one := listing{Title: title + ": " + term.Count(apart.Count, "run")}
		one.Rows = [][]string{{"Job", "User", "Detail"}}
		for _, row := range apart.First {
			one.Rows = append(one.Rows, []string{row.Job, row.User, row.Detail})
		}
		if apart.Count > len(apart.First) {
			one.More = fmt.Sprintf("These are the first %d.", len(apart.First))
		}
		all = append(all, one)
	}
	return all
}
