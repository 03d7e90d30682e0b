package report

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	fromNow   = regexp.MustCompile(`^now([+-]\d{1,9})([a-z]*)$`)
	timeUnits = []struct {
		name   string
		length time.Duration
	}{{"seconds", time.Second}, {"minutes", time.Minute}, {"hours", time.Hour}, {"days", 24 * time.Hour}, {"weeks", 7 * 24 * time.Hour}}
)

// ParseTime reads a time as sacct does, or a month such as 2026-01. It is in the zone of now.
func ParseTime(text string, now time.Time) (time.Time, error) {
	now = now.Truncate(time.Second)
	year, month, day := now.Date()
	word := strings.ToLower(strings.TrimSpace(text))
	switch word {
	case "now":
		return now, nil
	case "today", "midnight":
		return time.Date(year, month, day, 0, 0, 0, 0, now.Location()), nil
	case "noon":
		return time.Date(year, month, day, 12, 0, 0, 0, now.Location()), nil
	case "tomorrow":
		return time.Date(year, month, day+1, 0, 0, 0, 0, now.Location()), nil
	}
	if match := fromNow.FindStringSubmatch(word); match != nil {
		count, _ := strconv.Atoi(match[1])
		for _, unit := range timeUnits {
			if strings.HasPrefix(unit.name, match[2]) && time.Duration(max(count, -count)) < 100*365*24*time.Hour/unit.length {
				return now.Add(time.Duration(count) * unit.length), nil
			}
		}
	}

	for _, date := range []string{"2006-1-2", "2006-1", "1/2/06", "1/2/2006", "1.2.06", "010206", "1/2", "1.2", "0102", ""} {
		for _, clock := range []string{"", "T15:04", "T15:04:05", "-15:04", "-15:04:05", " 15:04", " 15:04:05"} {
			layout := date + clock
			if date == "" {
				layout = strings.TrimLeft(clock, "T- ")
			}
			t, err := time.Parse(layout, strings.ToUpper(word))
			if err != nil || layout == "" {
				continue
			}
			if date != "" {
				year, month, day = cmp.Or(t.Year(), year), t.Month(), t.Day()
			}
			return time.Date(year, month, day, t.Hour(), t.Minute(), t.Second(), 0, now.Location()), nil
		}
	}
	return time.Time{}, fmt.Errorf("%.40q is no time: write 2026-01-31, 2026-01-31T08:00, 2026-01 or now-7days", text)
}
