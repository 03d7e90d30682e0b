package redfish

import (
	"encoding/json"
	"testing"
)

func FuzzResource(f *testing.F) {
	f.Add(`{"Reading": 380, "ReadingUnits": "W", "ReadingType": "Power", "Status": {"State": "Enabled"}}`)
	f.Add(`{"PowerControl": [{"PowerConsumedWatts": 344}], "Power": {"@odata.id": "/a"}}`)
	f.Add(`{"PowerWatts": {"Reading": 374.5}, "EnvironmentMetrics": {"@odata.id": "/b"}}`)
	f.Fuzz(func(t *testing.T, body string) {
		var r resource
		if json.Unmarshal([]byte(body), &r) != nil {
			return
		}
		r.powerLinks()
		power, err := r.power()
		if err == nil && power < 0 {
			t.Errorf("%q gave %v W", body, power.Watts())
		}
	})
}
