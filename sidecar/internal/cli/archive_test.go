package cli

import (
	"testing"
	"time"
)

var lastOfMarch = time.Date(2028, 3, 31, 12, 0, 0, 0, time.UTC)

func TestAnAgeIsNeverShorterThanItSays(t *testing.T) {
	for age, want := range map[string]string{
		"0": "2028-03-31 12:00", "90min": "2028-03-31 10:30", "12h": "2028-03-31 00:00", "30 days": "2028-03-01 12:00",
		"2w": "2028-03-17 12:00", "1month": "2028-02-29 12:00", "13months": "2027-02-28 12:00",
		"2y": "2026-03-31 12:00",
	} {
		got, err := timeAgo(age, lastOfMarch)
		if err != nil || got.Format("2006-01-02 15:04") != want {
			t.Errorf("%s ago is %s, with the error %v", age, got, err)
		}
	}
}

func TestAnAgeThatIsNotClearIsRefused(t *testing.T) {
	for _, age := range []string{"", "365", "6m", "-1d", "1.5y", "1d12h", "99999999999h", "now"} {
		got, err := timeAgo(age, lastOfMarch)
		if err == nil {
			t.Errorf("%q gave %s", age, got)
		}
	}
}

func FuzzTimeAgo(f *testing.F) {
	f.Add("999999h")
	f.Add("999999y")
	f.Fuzz(func(t *testing.T, age string) {
		got, err := timeAgo(age, lastOfMarch)
		if err == nil && got.After(lastOfMarch) {
			t.Errorf("%q ago is %s", age, got)
		}
	})
}
