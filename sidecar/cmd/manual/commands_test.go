package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/stepwatt/stepwatt/cgo/claim"
	"github.com/stepwatt/stepwatt/sidecar/internal/cli"
)

func TestTheCommandsPageIsUpToDate(t *testing.T) {
	const page = "docs/reference/commands.md"
	stored := readFile(t, page)
	fresh, err := withCommands(stored, cli.Root())
	if err != nil {
		t.Fatalf("%s: %v", page, err)
	}
	difference := cmp.Diff(stored, fresh)
	if difference != "" {
		t.Errorf("%s is out of date. In the repository's root, run:\n\t%s\n%s", page, regenerate, difference)
	}
}

func TestAPageWithNoGeneratedPartIsLeftAlone(t *testing.T) {
	for _, text := range []string{"prose\n", generatedBegin + "prose\n", generatedEnd + "prose\n" + generatedBegin} {
		path := filepath.Join(t.TempDir(), "page.md")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := updateCommandsPage(path, cli.Root()); err == nil {
			t.Errorf("%q was accepted", text)
		}
		after, err := os.ReadFile(path)
		if err != nil || string(after) != text {
			t.Errorf("%q became %q, %v", text, after, err)
		}
	}
}

func TestTheJobOptionPageHasEveryKey(t *testing.T) {
	const page = "docs/reference/job-option.md"
	documented := facts{}
	for _, r := range rowsWith(t, page, "Key", "Value") {
		documented.add(t, r.text("Key"), r.text("Value"))
	}

	// The parser lists its keys only when it refuses one.
	_, err := claim.ParseOption("?")
	if err == nil {
		t.Fatal("the parser accepted an unknown key")
	}
	_, usage, _ := strings.Cut(err.Error(), "the keys are ")
	kinds := map[string]string{
		"=SIZE": "size", "=N": "count", "=MIN[-MAX]": "range", "=NAME": "name", "[=no]": "switch",
		"=WATTS|N%": "limit", "=PERCENT": "percent",
	}
	actual := facts{}
	for _, match := range regexp.MustCompile(`([a-z-]+)([^ ,]*)`).FindAllStringSubmatch(usage, -1) {
		actual[match[1]] = kinds[match[2]]
	}
	compare(t, page, documented, actual)
}
