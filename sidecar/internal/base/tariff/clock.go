package tariff

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// zone is a time zone that a file can name. This machine's own zone never counts.
type zone struct {
	winter time.Duration // ahead of UTC
	summer bool          // it is an hour more in the European summer
}

const zoneNames = "UTC, WET/WEST, CET/CEST and EET/EEST"

var zones = map[string]*zone{
	"UTC": {0, false}, "WET/WEST": {0, true}, "CET/CEST": {time.Hour, true}, "EET/EEST": {2 * time.Hour, true},
	// In a heading, ENTSO-E once named only the winter's.
	"WET": {0, true}, "CET": {time.Hour, true}, "EET": {2 * time.Hour, true},
}

// marks follow a time, and give its hours ahead of UTC.
var marks = map[string]time.Duration{"UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}

var zonePattern = regexp.MustCompile(`[ _(]([A-Z/]+)\)?$`)

// zoneIn finds the zone in a heading such as "MTU (CET/CEST)". It is nil if there is none.
func zoneIn(heading string) *zone {
	match := zonePattern.FindStringSubmatch(strings.ToUpper(heading))
	if match == nil {
		return nil
	}
	return zones[match[1]]
}

// isSummer follows the European Union's rule since 1996: the clocks change at 01:00 UTC on the last Sundays of March
// and October.
func isSummer(t time.Time) bool {
	year, month, _ := t.UTC().Date()
	if month != time.March && month != time.October {
		return month > time.March && month < time.October
	}
	last := time.Date(year, month, 31, 1, 0, 0, 0, time.UTC)
	change := last.AddDate(0, 0, -int(last.Weekday()))
	return t.Before(change) == (month == time.October)
}

// instants lists the times at which the zone's clocks show this: none in March's lost hour, and two in October's.
func (z zone) instants(shown time.Time) (times []time.Time) {
	inWinter := shown.Add(-z.winter)
	inSummer := inWinter.Add(-time.Hour)
	if z.summer && isSummer(inSummer) {
		times = append(times, inSummer)
	}
	if !z.summer || !isSummer(inWinter) {
		times = append(times, inWinter)
	}
	return times
}

// clock reads the times of one file, in the order of its rows.
type clock struct {
	zone   *zone // of the times that name none, or nil
	format int   // the index of the format that last worked
	// seen has the starts so far in the hours that come twice. A start that is there means the second hour.
	seen map[time.Time]bool
	last time.Time // the last start that could mean only one time
}

var errNoSuchTime = errors.New("the clocks skipped that time")

// The formats before zoned have no zone.
var formats = []string{
	"2006-01-02T15:04:05", "2006-01-02T15:04", "2006-01-02",
	"02.01.2006T15:04:05", "02.01.2006T15:04", "02/01/2006T15:04:05", "02/01/2006T15:04",
	"2006-01-02T15:04:05Z07:00", "2006-01-02T15:04Z07:00",
	"2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04Z07",
}

const (
	dayFirst = 3 // the formats from here up to zoned are only ENTSO-E's, as others may mean the month first
	zoned    = 7
)

// read gives the time as it is written, and whether it names its own zone. If not, the result is as if in UTC.
func (c *clock) read(text string, mayBeDayFirst bool) (t time.Time, exact bool, err error) {
	const firstSecond, lastSecond = 1e8, 4e9 // of Unix time: 1973 and 2096
	bare, mark := cutMark(strings.ToUpper(text))
	bare = strings.ReplaceAll(strings.Replace(bare, " ", "T", 1), " ", "")
	for i := range formats {
		index := (c.format + i) % len(formats)
		t, err = time.Parse(formats[index], bare)
		refused := index >= dayFirst && index < zoned && !mayBeDayFirst
		if err != nil || refused || t.Unix() < firstSecond || t.Unix() > lastSecond {
			continue
		}
		c.format = index
		if index >= zoned {
			return t, true, nil
		}
		return t.Add(-marks[mark] * time.Hour), mark != "", nil
	}
	seconds, err := strconv.ParseInt(text, 10, 64)
	if err != nil || seconds < firstSecond || seconds > lastSecond {
		return t, false, fmt.Errorf("%.40q is not a time such as 2026-01-31T14:00Z", text)
	}
	return time.Unix(seconds, 0), true, nil
}

// cutMark takes " (CEST)" or " UTC" off a time.
func cutMark(text string) (bare, mark string) {
	at := strings.LastIndexAny(text, " (")
	mark = strings.TrimSuffix(text[at+1:], ")")
	_, isMark := marks[mark]
	if at < 0 || !isMark {
		return text, ""
	}
	return strings.TrimSpace(text[:at]), mark
}

// candidates lists the instants that a text can mean, earliest first.
func (c *clock) candidates(text string, mayBeDayFirst bool) ([]time.Time, error) {
	t, exact, err := c.read(text, mayBeDayFirst)
	switch {
	case err != nil:
		return nil, err
	case exact:
		return []time.Time{t}, nil
	case c.zone == nil:
		const format = `%.40q has no time zone; add one, as in 2026-01-31T14:00Z or 2026-01-31T15:00+01:00, ` +
			`or head the column "time (UTC)"`
		return nil, fmt.Errorf(format, text)
	}
	times := c.zone.instants(t)
	if times == nil {
		return nil, fmt.Errorf("%.40q: %w", text, errNoSuchTime)
	}
	return times, nil
}

// choose takes a time that comes twice as the first, and when it comes again as the second. In a file that has
// the newest row first, it is the other way round.
func (c *clock) choose(times []time.Time) time.Time {
	if len(times) == 1 {
		c.last = times[0]
		return times[0]
	}
	if c.seen == nil {
		c.seen = map[time.Time]bool{}
	}
	again := c.seen[times[0]]
	c.seen[times[0]] = !again
	newestFirst := c.last.After(times[1]) && c.last.Sub(times[1]) <= time.Hour
	if again != newestFirst {
		return times[1]
	}
	return times[0]
}

// start reads the time at which a row starts.
func (c *clock) start(text string) (int64, error) {
	times, err := c.candidates(text, false)
	if err != nil {
		return 0, err
	}
	return c.choose(times).UnixNano(), nil
}

// between reads a start and an end.
func (c *clock) between(startText, endText string) (start, end int64, err error) {
	start, err = c.start(startText)
	if err != nil {
		return 0, 0, err
	}
	ends, err := c.candidates(endText, false)
	if err != nil {
		return 0, 0, err
	}
	for _, t := range ends {
		if t.UnixNano() > start {
			return start, t.UnixNano(), nil
		}
	}
	return 0, 0, fmt.Errorf("its end, %.40q, is not after its start", endText)
}

// interval reads ENTSO-E's "start - end". Near a change of the clocks, an end with no mark may be on the clock of
// the start or on the new one, so the shorter reading counts.
func (c *clock) interval(text string) (start, end int64, err error) {
	startText, endText, found := strings.Cut(text, " - ")
	if !found {
		return 0, 0, fmt.Errorf("%.60q is not two times with a dash between them", text)
	}
	starts, err := c.candidates(startText, true)
	if err != nil {
		return 0, 0, err
	}
	from := c.choose(starts)
	shown, exact, err := c.read(endText, true)
	if err != nil {
		return 0, 0, err
	}
	ends := []time.Time{shown}
	if !exact {
		ends = c.zone.instants(shown)
		onSameClock := shown.Add(-c.zone.offsetAt(from))
		if onSameClock.After(from) && (ends == nil || onSameClock.Before(ends[0])) {
			ends = []time.Time{onSameClock}
		}
	}
	for _, to := range ends {
		if to.After(from) {
			return from.UnixNano(), to.UnixNano(), nil
		}
	}
	return 0, 0, fmt.Errorf("its end, %.40q, is not after its start", endText)
}

func (z zone) offsetAt(t time.Time) time.Duration {
	if z.summer && isSummer(t) {
		return z.winter + time.Hour
	}
	return z.winter
}
