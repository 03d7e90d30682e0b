package statement

import (
	"fmt"
	"html"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/cli/report"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

var january = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// run lasts an hour on 32 GPUs, and ends at noon on a day of January.
func run(account, user string, day int, kWh uint64) slurm.Row {
	end := january.AddDate(0, 0, day-1).Add(12 * time.Hour)
	return slurm.Row{
		Account: account, User: user, State: "COMPLETED", GPUs: 32, NodeCount: 4, Joules: kWh * 3_600_000,
		Start: end.Add(-time.Hour), End: end, Elapsed: time.Hour,
	}
}

// pagesOf gives January's pages by their files' names.
func pagesOf(t *testing.T, rows ...slurm.Row) map[string]string {
	t.Helper()
	source := func(_ []string, take func(slurm.Row) error) error {
		for i, row := range rows {
			row.Job = uint32(i + 1)
			row.Label = fmt.Sprint(row.Job)
			if err := take(row); err != nil {
				return err
			}
		}
		return nil
	}
	all, err := report.Gather(report.Query{Start: january, End: january.AddDate(0, 1, 0)}, source)
	if err != nil {
		t.Fatal(err)
	}
	dir := filepath.Join(t.TempDir(), "new")
	if err := Write(dir, all); err != nil {
		t.Fatal(err)
	}
	files, _ := os.ReadDir(dir)
	pages := map[string]string{}
	for _, file := range files {
		text, _ := os.ReadFile(filepath.Join(dir, file.Name()))
		pages[file.Name()] = string(text)
	}
	return pages
}

var markup = regexp.MustCompile(`(?s)<style>.*?</style>|<[^>]*>`)

func wordsOf(page string) string {
	return strings.Join(strings.Fields(html.UnescapeString(markup.ReplaceAllString(page, " "))), " ")
}

func TestEachAccountHasItsOwnFiguresAndTheIndexHasAll(t *testing.T) {
	pages := pagesOf(t,
		run("physics", "user1", 1, 10), run("physics", "user2", 31, 30), run("physics", "user1", 31, 0),
		run("biology", "user3", 5, 2),
	)
	for file, phrases := range map[string][]string{
		Index: {"January 2026", "physics 3 40.0 96.0 biology 1 2.00 32.0 Total 4 42.0 128"},
		"account-physics.html": {
			"Energy 40.0 kWh", "user2 1 30.0 32.0 user1 2 10.0 64.0", "2026-01-31: 30.0 kWh in 2 runs",
			"Counted as far as they were measured: 1 run Job User Detail 3 user1",
		},
	} {
		for _, phrase := range phrases {
			if !strings.Contains(wordsOf(pages[file]), phrase) {
				t.Errorf("%s has no %q: %s", file, phrase, wordsOf(pages[file]))
			}
		}
	}
	if len(pages) != 3 || regexp.MustCompile("physics|user1|partial").MatchString(pages["account-biology.html"]) {
		t.Errorf("there are %d pages, and biology's is %s", len(pages), pages["account-biology.html"])
	}
	if !strings.Contains(pages["account-physics.html"], `<rect x="97.097%" y="0%" width="2.5806%" height="100%">`) {
		t.Error("the last day's bar is not the tallest, at the right")
	}
}

func TestNamesStayTextAndEachGetsAFileOfItsOwn(t *testing.T) {
	names := []string{
		`"><script>x</script>`, "../up", ".._up", "a/b", "a?b", "A", "a", "index", "", "javascript:x",
		strings.Repeat("x", 300), strings.Repeat("x", 301),
	}
	var rows []slurm.Row
	for _, name := range names {
		row := run(name, name, 1, 1)
		row.Name = name
		rows = append(rows, row)
	}
	pages := pagesOf(t, rows...)
	links := regexp.MustCompile(`href="([^"]*)">([^<]*)`).FindAllStringSubmatch(pages[Index], -1)
	if len(pages) != len(names)+1 || len(links) != len(names) {
		t.Fatalf("%d names have %d pages and %d links", len(names), len(pages), len(links))
	}
	for _, link := range links {
		page := pages[link[1]]
		if !strings.Contains(page, "<h1>Energy statement for "+link[2]+" <span>") {
			t.Errorf("%s does not lead to the page of %s", link[1], link[2])
		}
		if strings.Contains(page+pages[Index], "<script") {
			t.Errorf("%s or the index has a script", link[1])
		}
	}
}

func TestAPeriodWithNoRunsSaysSo(t *testing.T) {
	pages := pagesOf(t)
	if len(pages) != 1 || !strings.Contains(pages[Index], "No run that counts ended") {
		t.Error(pages)
	}
}
