package webpage

import (
	"strings"
	"testing"
)

func TestAxesHaveRoundLabelsInAUnitThatSuitsThem(t *testing.T) {
	for want, axis := range map[string]Axis{
		"0 kW|10 kW|20 kW|30 kW":              RoundAxis(0, 28500, Power),
		"0 W|100 W|200 W|300 W|400 W":         RoundAxis(0, 400, Power),
		"0.0 kW|0.5 kW|1.0 kW|1.5 kW|2.0 kW":  RoundAxis(0, 2000, Power),
		"0 GiB|20 GiB|40 GiB|60 GiB|80 GiB":   RoundAxis(0, 81559, Memory),
		"0 min|1 min|2 min|3 min":             ExactAxis(200, Time),
		"1.20 Wh|1.25 Wh|1.30 Wh|1.35 Wh":     RoundAxis(1.21*3600, 1.33*3600, Energy),
		"0%|20%|40%|60%|80%|100%":             RoundAxis(0, 100, Percent),
		"0 ms|100 ms|200 ms|300 ms":           ExactAxis(0.35, Time),
		"0 MW|2,000 MW|4,000 MW|6,000 MW":     ExactAxis(6e9, Power),
		"0 kWh|200 kWh|400 kWh|600 kWh":       RoundAxis(0, 550*3.6e6, Energy),
		"0.0 Wh|0.1 Wh|0.2 Wh|0.3 Wh":         RoundAxis(0, 0.3*3600, Energy),
		"0 d|5 d|10 d":                        ExactAxis(14*86400, Time),
		"40 mJ|41 mJ|42 mJ|43 mJ|44 mJ|45 mJ": RoundAxis(0.0405, 0.0449, Joules),
	} {
		var labels []string
		for _, tick := range axis.Ticks {
			labels = append(labels, tick.Label)
		}
		got := strings.Join(labels, "|")
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
