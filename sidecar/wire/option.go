package wire

import "strings"

// SetOption takes the text of --stepwatt. It keeps the keys about limits apart, because a sidecar from before them
// would refuse the step for a key that it does not know.
func (s *Spank) SetOption(text string) {
	var limits, others []string
	for item := range strings.SplitSeq(text, ",") {
		key, _, _ := strings.Cut(item, "=")
		switch strings.ToLower(strings.TrimSpace(key)) {
		case "power-cap", "slowdown":
			limits = append(limits, item)
		default:
			others = append(others, item)
		}
	}
	s.Option = strings.Join(others, ",")
	s.Limits = strings.Join(limits, ",")
}

// WholeOption is the text of --stepwatt, with any keys about limits at its end.
func (s *Spank) WholeOption() string {
	if s.Option == "" || s.Limits == "" {
		return s.Option + s.Limits
	}
	return s.Option + "," + s.Limits
}
