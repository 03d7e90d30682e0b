package config

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/stepwatt/stepwatt/cgo/claim"
	"github.com/stepwatt/stepwatt/sidecar/internal/daemon/overhead"
	"github.com/stepwatt/stepwatt/sidecar/internal/governor"
)

// setter checks a TOML value and stores it.
type setter func(value any) error

// UnmarshalTOML has the TOML library add the key's line to an error.
func (s setter) UnmarshalTOML(value any) error { return s(value) }

// refuse makes the error for a bad value. The format says what the value must be.
func refuse(value any, format string, args ...any) error {
	got := fmt.Sprint(value)
	switch value.(type) {
	case string:
		got = fmt.Sprintf("the text %.80q", value)
	case []any, []map[string]any:
		got = "a list"
	case map[string]any:
		got = "a table"
	}
	return fmt.Errorf("must be %s, not %s", fmt.Sprintf(format, args...), got)
}

var booleans = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

func boolean(target *bool) setter {
	return func(value any) error {
		b, ok := booleans[strings.ToLower(fmt.Sprint(value))]
		if !ok {
			return refuse(value, "true or false")
		}
		*target = b
		return nil
	}
}

func count(target *int, high int64) setter {
	return func(value any) error {
		n, ok := value.(int64)
		if !ok || n < 1 || n > high {
			return refuse(value, "a whole number from 1 to %d", high)
		}
		*target = int(n)
		return nil
	}
}

// limit takes a whole number of units, which unlike a count may be 0.
func limit[T ~int64](target *T, unit T) setter {
	const high = 1_000_000
	return func(value any) error {
		n, ok := value.(int64)
		if !ok || n < 0 || n > high {
			return refuse(value, "a whole number from 0 to %d", high)
		}
		*target = T(n) * unit
		return nil
	}
}

const (
	orAuto = true
	exact  = false
)

// size takes a bare number as megabytes, as Slurm does.
func size(target *int64, mayBeAuto bool) setter {
	return func(value any) error {
		text := strings.TrimSpace(numberThenUnit.ReplaceAllString(fmt.Sprint(value), "$1$2"))
		bytes, ok := claim.ParseSize(text)
		if mayBeAuto && strings.EqualFold(text, "auto") {
			bytes, ok = governor.FromHardware, true
		}
		_, fraction := value.(float64)
		if !ok || fraction {
			return refuse(value, `a whole size such as "512M" or "4G"`)
		}
		*target = bytes
		return nil
	}
}

func names(target *[]string) setter {
	return func(value any) error {
		list, ok := value.([]any)
		*target = nil
		for _, item := range list {
			name, _ := item.(string)
			*target = append(*target, name)
			if name == "" {
				ok = false
			}
		}
		if !ok {
			return errors.New(`must be a list of names, such as ["Xorg"]`)
		}
		return nil
	}
}

var variablePattern = regexp.MustCompile(`^[\w*]{1,100}$`)

const maxPatterns = 80 // the plugin reads them into 8 KiB

func patterns(target *[]string) setter {
	setNames := names(target)
	malformed := func(pattern string) bool { return !variablePattern.MatchString(pattern) }
	return func(value any) error {
		err := setNames(value)
		if err != nil || len(*target) > maxPatterns || slices.ContainsFunc(*target, malformed) {
			const example = `["OMP_NUM_THREADS", "NCCL_*"]`
			return fmt.Errorf("must be a list of up to %d names or patterns, such as %s", maxPatterns, example)
		}
		return nil
	}
}

func words(target *string) setter {
	return func(value any) error {
		text, ok := value.(string)
		if !ok || len(text) > 100 || strings.ContainsFunc(text, unicode.IsControl) {
			return refuse(value, "a line of text, up to 100 bytes long")
		}
		*target = strings.TrimSpace(text)
		return nil
	}
}

func cpus(target *string) setter {
	return func(value any) error {
		text := strings.TrimSpace(fmt.Sprint(value))
		_, isList := overhead.ParseCPUs(text)
		if !isList && text != "" && text != overhead.AsSlurmd {
			return refuse(value, `%q, or a list of CPUs such as "0-1,64"`, overhead.AsSlurmd)
		}
		*target = text
		return nil
	}
}

func address(target *string) setter {
	return func(value any) error {
		text, ok := value.(string)
		_, port, _ := net.SplitHostPort(text)
		number, err := strconv.ParseUint(port, 10, 16)
		hasPort := err == nil && number != 0
		if !ok || (text != "" && !hasPort) {
			return refuse(value, `an address and a port, such as "127.0.0.1:9820" or ":9820"`)
		}
		*target = text
		return nil
	}
}

var dateLayouts = []string{
	time.DateOnly, "2006-01-02T15:04", "2006-01-02T15:04:05", "2006-01-02 15:04", time.DateTime, time.RFC3339,
}

// date takes TOML's own dates, and the same in quotes. One with no zone is local, and empty text means no date.
func date(target *time.Time) setter {
	return func(value any) error {
		tomlDate, isDate := value.(time.Time)
		if isDate {
			value = spellDate(tomlDate)
		}
		text, isText := value.(string)
		if isText && text == "" {
			*target = time.Time{}
			return nil
		}
		for _, layout := range dateLayouts {
			t, err := time.ParseInLocation(layout, text, time.Local)
			if err == nil && t.Year() > 1970 {
				*target = t
				return nil
			}
		}
		return refuse(value, "a date such as 2026-01-31 or 2026-01-31T14:30:00")
	}
}

// spellDate turns a TOML date back into text. It leaves out the zone of a local date, to which the library gives
// today's offset from UTC whatever the season.
func spellDate(t time.Time) string {
	if strings.HasSuffix(t.Location().String(), "-local") {
		return t.Format("2006-01-02T15:04:05")
	}
	return t.Format(time.RFC3339)
}

// orUnset takes a number in a range, or 0, which means that the setting is not set.
func orUnset(target *float64, low, high float64) setter {
	setZero := number(target, 0, 0)
	setInRange := number(target, low, high)
	return func(value any) error {
		if err := setZero(value); err == nil {
			return nil
		}
		return setInRange(value)
	}
}

func number(target *float64, low, high float64) setter {
	return func(value any) error {
		x, isFloat := value.(float64)
		n, isWhole := value.(int64)
		if isWhole {
			x = float64(n)
		}
		isNumber := isFloat || isWhole
		inRange := x >= low && x <= high // NaN is in no range
		if !isNumber || !inRange {
			return refuse(value, "a number from %g to %g", low, high)
		}
		*target = x
		return nil
	}
}

var (
	numberThenUnit = regexp.MustCompile(`(\d) +([a-zA-Z])`)
	// The longest spellings come first.
	timeUnits = strings.NewReplacer(
		"milliseconds", "ms", "msec", "ms",
		"seconds", "s", "second", "s", "secs", "s", "sec", "s",
		"minutes", "m", "minute", "m", "mins", "m", "min", "m",
		" ", "",
	)
)

func duration(target *time.Duration, low, high time.Duration) setter {
	return func(value any) error {
		text, _ := value.(string)
		text = numberThenUnit.ReplaceAllString(strings.ToLower(text), "$1$2")
		d, err := time.ParseDuration(timeUnits.Replace(text))
		if err != nil || d < low || d > high {
			return refuse(value, "a time with its unit, from %q to %q", low, high)
		}
		*target = d
		return nil
	}
}

const (
	optional = true
	required = false
)

func path(target *string, mayBeEmpty bool) setter {
	return func(value any) error {
		text, ok := value.(string)
		valid := filepath.IsAbs(text) || (text == "" && mayBeEmpty)
		if !ok || !valid {
			return refuse(value, "an absolute path")
		}
		if strings.ContainsRune(text, 0) {
			return errors.New("a path cannot hold a NUL")
		}
		*target = text
		return nil
	}
}

func choice[T any](target *T, choices map[string]T) setter {
	return func(value any) error {
		text, _ := value.(string)
		chosen, ok := choices[strings.ToLower(strings.TrimSpace(text))]
		if !ok {
			return refuse(value, "one of %s", strings.Join(slices.Sorted(maps.Keys(choices)), ", "))
		}
		*target = chosen
		return nil
	}
}
