package wire

import (
	"slices"
	"strings"
	"testing"
)

func TestAnOlderSidecarIsSentNoKeyAboutLimits(t *testing.T) {
	for text, want := range map[string][2]string{
		"":                                       {"", ""},
		"summary, ,label=slowdown":               {"summary, ,label=slowdown", ""},
		"power-cap=70%":                          {"", "power-cap=70%"},
		" Slowdown = 5,watts=300,POWER-CAP=1,io": {"watts=300,io", " Slowdown = 5,POWER-CAP=1"},
	} {
		var s Spank
		s.SetOption(text)
		if got := [2]string{s.Option, s.Limits}; got != want {
			t.Errorf("%q gave %q", text, got)
		}
	}
}

func FuzzSetOption(f *testing.F) {
	f.Add("summary,power-cap=70%,,slowdown=1")
	items := func(text string) []string {
		return slices.Sorted(strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }))
	}
	f.Fuzz(func(t *testing.T, text string) {
		var s Spank
		s.SetOption(text)
		whole := s.WholeOption()
		if len(whole) > len(text) || !slices.Equal(items(whole), items(text)) {
			t.Errorf("%q became %q", text, whole)
		}
	})
}
