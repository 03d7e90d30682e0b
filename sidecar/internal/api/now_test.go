package api

import (
	"slices"
	"testing"
	"time"
)

func TestNodesSortByTheirNumbers(t *testing.T) {
	want := []NodeName{{"a", "z1"}, {"b", "cpu9"}, {"b", "cpu10"}, {"b", "gpu1"}}
	got := slices.Clone(want)
	slices.Reverse(got)
	slices.SortFunc(got, NodeName.Compare)
	if !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestAGPUIsIdleAnewUnderAnotherJob(t *testing.T) {
	status := Status{GPUs: []GPU{{ID: "a", Files: []string{"/dev/nvidia0"}, Allocated: true, BusyPercent: new(0.0)}}}
	var before NodeNow
	var since []int64
	for second, job := range []uint32{7, 7, 8, 8} {
		now := NodeNowOf(status, []Usage{{Job: job, Sensors: []SensorUsage{{ID: "a"}}}})
		now.AsOf = time.Unix(int64(second), 0)
		now.NoteIdleness(before)
		since = append(since, now.GPUs[0].IdleSince.Unix())
		before = now
	}
	if !slices.Equal(since, []int64{0, 0, 2, 2}) {
		t.Errorf("it was idle since %v", since)
	}
}

func TestTheHostsPowerIsUnknownIfAPartsIs(t *testing.T) {
	parts := []HostPart{{Source: "rapl", Watts: new(100.0)}, {}, {Source: "dcmi", Watts: new(50.0)}}
	status := Status{Host: &Host{Parts: parts}}
	whole := NodeNowOf(status, nil)
	parts[2].Watts = nil
	lacking := NodeNowOf(status, nil)
	if *whole.HostWatts != 150 || lacking.HostWatts != nil || !lacking.HostMeasured {
		t.Errorf("got %+v, and then %+v", whole, lacking)
	}
}
