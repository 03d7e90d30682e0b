package ledger

import (
	"testing"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

func TestARecordKeepsTheLongestOfManyCaps(t *testing.T) {
	h := Holder{Charges: map[string]*SensorCharge{"a": {Parts: []Holding{{Sensor: "a"}}}}}
	limit := func(watts int) []api.Cap {
		return []api.Cap{{Sensor: "a", Watts: new(float64(watts))}, {Sensor: "another's", Watts: new(1.0)}}
	}
	h.NoteCaps(limit(100), 0)
	for i := range 1000 {
		h.NoteCaps(limit(101+i), time.Hour+time.Duration(i)*time.Second)
	}
	caps := h.capsUntil(time.Hour + 1005*time.Second)
	first, last := caps[0], caps[len(caps)-1]
	if len(caps) != capsPerSensor || *first.Watts != 100 || first.Seconds != 3600 || last.Seconds != 6 {
		t.Errorf("got %d caps, from %+v to %+v", len(caps), first, last)
	}
}
