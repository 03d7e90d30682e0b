package config

import (
	"reflect"
	"strings"
	"testing"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/power"
)

func TestCapsAreInWattsOrPercent(t *testing.T) {
	got, err := loadText(t, "[power]\nenabled = true\nnode_cap_watts = 1400\nleast_cap = '50 %'\n"+
		"[power.partitions]\ngreen = '62.5%'\n'a.b' = 250\nlow = '180W'\nfull = 0")
	want := Power{
		Settings: power.Settings{Enabled: true, NodeCap: 1400 * units.Watt, LeastCap: power.Amount{Percent: 50}},
		Partitions: map[string]power.Amount{
			"green": {Percent: 62.5}, "a.b": {Power: 250 * units.Watt}, "low": {Power: 180 * units.Watt}, "full": {},
		},
	}
	if err != nil || !reflect.DeepEqual(got.Power, want) {
		t.Errorf("got %+v, %v", got.Power, err)
	}
}

func TestAMistakeInACapNamesItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"[power]\nleast_cap = 0.5":          "x.toml:2: power.least_cap: must be watts",
		"[power]\nleast_cap = -1":           "x.toml:2: power.least_cap: must be watts",
		"[power]\nnode_cap_watts = '80%'":   "x.toml:2: power.node_cap_watts: must be a whole number",
		"[power.partitions]\ngpu = '120%'":  "x.toml:2: power.partitions.gpu: must be watts",
		"[power.partitions]\npassword = []": "x.toml:2: power.partitions.password: must be watts",
	} {
		if _, err := loadText(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}
