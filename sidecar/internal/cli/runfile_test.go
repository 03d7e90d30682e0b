package cli

import (
	"io"
	"strings"
	"testing"

	"github.com/stepwatt/stepwatt/sidecar/internal/api/render"
)

const runFile = `{"node": "n1", "job": 0, "start": "2026-01-01T00:00:00Z", "end": "2026-01-01T00:01:00Z", "joules": 600,
	"sensors": [{"indexes": [0], "joules": 600, "curve": {"period_seconds": 30, "watts": [10, null]},
		"gpu": {"parts": [{}]}, "parts": [{"part": 0}]}]}`

func TestARunsFileIsReadAsItMayBeSaved(t *testing.T) {
	for _, text := range []string{
		runFile, "[" + runFile + "]", "\ufeff" + runFile, strings.ReplaceAll(runFile, "\n", "\r\n") + "\r\n",
	} {
		runs, err := decodeRuns(strings.NewReader(text))
		if err != nil || len(runs) != 1 || *runs[0].Joules() != 600 {
			t.Errorf("%q gave %v, %v", text, runs, err)
		}
	}
}

func TestOtherFilesAreNoRuns(t *testing.T) {
	backwards := strings.Replace(runFile, "2026-01-01T00:01", "2025-01-01T00:01", 1)
	for _, text := range []string{"", "{}", "[]", "null", `{"loss": 0.1}`, runFile[:50], runFile + runFile, backwards} {
		runs, err := decodeRuns(strings.NewReader(text))
		if err == nil {
			t.Errorf("%q gave %v", text, runs)
		}
	}
}

func TestAJobsIDIsNeverAFile(t *testing.T) {
	isFile := map[string]bool{"12": false, "12_3.0": false, "12.batch": false, "./12": true, "a.json": true}
	for argument, want := range isFile {
		if namesFile(argument) != want {
			t.Errorf("%s gave %v", argument, !want)
		}
	}
}

func FuzzRunFile(f *testing.F) {
	f.Add(runFile)
	f.Fuzz(func(t *testing.T, text string) {
		runs, err := decodeRuns(strings.NewReader(text))
		if err != nil {
			return
		}
		comparison := render.Compare([]render.Entry{{Run: &runs[0]}}, "", false)
		if err := comparison.Page(io.Discard); err != nil {
			t.Fatal(err)
		}
	})
}
