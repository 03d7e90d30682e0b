package report

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

// Groupings are the keys that a report can be grouped by.
var Groupings = []string{"user", "account", "partition", "job", "step", "month", "day", "qos", "node"}

const monthLayout = "2006-01"

// ParseBy checks a list of keys with commas between them, and spells it as Query.By needs.
func ParseBy(text string) (string, error) {
	var keys []string
	for key := range strings.SplitSeq(strings.ToLower(text), ",") {
		key = strings.TrimSpace(key)
		switch {
		case !slices.Contains(Groupings, key):
			return "", fmt.Errorf("--by must be one of %s, not %.40q", strings.Join(Groupings, ", "), key)
		case slices.Contains(keys, key):
			return "", fmt.Errorf("--by has %s twice", key)
		case slices.Contains(keys, "job"):
			return "", fmt.Errorf("--by must have job last, as in %s,job", key)
		}
		keys = append(keys, key)
	}
	if len(keys) > 1 && slices.Contains(keys, "step") {
		return "", errors.New("--by step goes with no other key: steps overlap, so they have no subtotals")
	}
	return strings.Join(keys, ","), nil
}

// ParseMonth gives the period of a month such as 2026-01, or of "last". It is in the zone of now.
func ParseMonth(text string, now time.Time) (start, end time.Time, err error) {
	month, err := time.Parse("2006-1", strings.TrimSpace(text))
	if strings.EqualFold(text, "last") {
		month, err = time.Date(now.Year(), now.Month()-1, 1, 0, 0, 0, 0, time.UTC), nil
	}
	if err != nil {
		return start, end, fmt.Errorf("%.40q is no month: write 2026-01, or last", text)
	}
	start = midnight(month, now.Location())
	return start, midnight(month.AddDate(0, 1, 0), now.Location()), nil
}

// midnight is the first moment of a date in a zone, even if its clocks skip 00:00 on that day.
func midnight(date time.Time, zone *time.Location) time.Time {
	t := time.Date(date.Year(), date.Month(), date.Day(), 0, 0, 0, 0, zone)
	if t.Day() != date.Day() {
		_, t = t.ZoneBounds()
	}
	return t
}

// valueOf gives a run's value for any key but node, for which it may have several.
func (q Query) valueOf(key string, run *slurm.Row) string {
	switch key {
	case "user":
		return run.User
	case "account":
		return run.Account
	case "partition":
		return run.Partition
	case "qos":
		return run.QOS
	case "month":
		return run.End.In(q.zone()).Format(monthLayout)
	case "day":
		return run.End.In(q.zone()).Format(time.DateOnly)
	default:
		return run.Label
	}
}

func isTime(key string) bool { return key == "month" || key == "day" }
