package cli

import (
	"strings"
	"testing"
	"time"
)

func TestUntilIsTheNextSuchTime(t *testing.T) {
	zone, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	now := time.Date(2026, 3, 28, 18, 0, 0, 0, zone) // the clocks go forward in the night
	for text, want := range map[string]time.Duration{
		"18:00:30":             30 * time.Second,
		"18:00":                23 * time.Hour,
		"1:30":                 7*time.Hour + 30*time.Minute,
		"2026-03-28 20:00":     2 * time.Hour,
		"2026-03-28T20:00:00Z": 3 * time.Hour,
	} {
		if got, err := parseUntil(text, now); err != nil || got.Sub(now) != want {
			t.Errorf("%s gave %s, %v", text, got, err)
		}
	}
}

func TestAMistakeInABudgetNeverReachesTheSidecar(t *testing.T) {
	for line, want := range map[string]string{
		"0":                            "the limit must be watts",
		"120%":                         "the limit must be watts",
		"1.6kW":                        "the limit must be watts",
		"1000 --for=":                  "--for must be",
		"1000 --for=4":                 "--for must be",
		"1000 --for=-1h":               "--for must be",
		"1000 --until=":                "--until must be",
		"1000 --until=25:00":           "--until must be",
		"1000 --until=2001-01-01T0:00": "has passed",
		"1000 --for=1h --until=18:00":  "[for until]",
		"off --for=1h":                 "off ends the budget at once",
		"":                             "usage: stepwatt power limit WATTS|N%|off",
	} {
		var stdout, stderr strings.Builder
		args := append([]string{"power", "limit", "--socket", t.TempDir() + "/none"}, strings.Fields(line)...)
		if status := Run(args, &stdout, &stderr); status != 1 || !strings.Contains(stderr.String(), want) {
			t.Errorf("%q gave %d: %s", line, status, &stderr)
		}
	}
}

func FuzzParseUntil(f *testing.F) {
	f.Add("18:00")
	f.Add("2026-01-31T18:00")
	now := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, text string) {
		if end, err := parseUntil(text, now); err == nil && !end.After(now) {
			t.Errorf("%q gave %s", text, end)
		}
	})
}
