package render

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
)

// markedRecord used 1 Wh outside its phases. Each of those lasted 10 s, and used 2 Wh for 100 samples.
func markedRecord(node, step string, names ...string) api.Usage {
	start := time.Unix(1_800_000_000, 0)
	record := api.Usage{Node: node, Job: 7, Step: step, Start: start, End: start.Add(time.Minute)}
	record.Joules = new(3600 + 7200*float64(len(names)))
	for _, name := range names {
		stretch := api.Stretch{Start: start, End: record.End, Seconds: 10, Joules: new(7200.0), Times: 1}
		record.Phases = append(record.Phases, api.Phase{
			Name: name, Seconds: 10, Joules: new(7200.0), Times: 1, Counts: map[string]float64{"samples": 100},
			Series: []api.Stretch{stretch},
		})
		record.OutsidePhases = &api.Outside{Seconds: 5, Joules: new(3600.0)}
	}
	return record
}

func TestPhasesAreJoinedOverNodesAndAddedOverSteps(t *testing.T) {
	for _, c := range []struct {
		records []api.Usage
		want    []string
	}{
		{
			[]api.Usage{markedRecord("n1", "0", "train"), markedRecord("n2", "0", "train")},
			[]string{"train 1 10.0 s 4.00 Wh 1,440 W 200 samples at 72.0 J each (outside them) 5.0 s 2.00 Wh"},
		},
		{
			[]api.Usage{markedRecord("n1", "0", "train"), markedRecord("n2", "0")},
			[]string{"train 1 10.0 s 2.00 Wh", "(outside them) 5.0 s 2.00 Wh", "only of the nodes that marked it"},
		},
		{
			[]api.Usage{markedRecord("n1", "batch", "a"), markedRecord("n1", "0", "a"), markedRecord("n1", "1", "a")},
			[]string{"a (script) 1 10.0 s 2.00 Wh", "each a 2 20.0 s 4.00 Wh 720 W 200 samples"},
		},
	} {
		var out strings.Builder
		ShowPhases(&out, Join(append(c.records, markedRecord("n1", ""))))
		for _, want := range c.want {
			if !strings.Contains(strings.Join(strings.Fields(out.String()), " "), want) {
				t.Errorf("%q is not in:\n%s", want, &out)
			}
		}
	}
}

func TestShowDoesNotPassTheFirstStepsPhasesOffAsTheJobs(t *testing.T) {
	records := []api.Usage{markedRecord("n1", "")}
	for step := range stepsListed + 1 {
		records = append(records, markedRecord("n1", fmt.Sprint(step), "train"))
	}
	var out strings.Builder
	Show(&out, Join(records), tariff.Tariff{})
	if strings.Contains(out.String(), "train") || !strings.Contains(out.String(), "--phases") {
		t.Error(out.String())
	}
}
