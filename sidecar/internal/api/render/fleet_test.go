package render

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

func expectFrame(t *testing.T, lines []string, patterns ...string) {
	t.Helper()
	text := strings.Join(lines, "\n")
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			t.Errorf("there is no %q in:\n%s", pattern, text)
		}
	}
	if strings.Contains(text, "\x1b") {
		t.Errorf("there is an escape in %q", text)
	}
}

func publishedNode(name string, age time.Duration, gpus ...api.GPUNow) api.NodeNow {
	node := api.NodeNow{NodeName: api.NodeName{Cluster: "lab", Node: name}, GPUs: gpus}
	node.AsOf = second(100)
	node.PeriodSeconds = 30
	node.SetAge(age)
	return node
}

func TestAFleetCountsNeitherTheUnknownNorTheSilent(t *testing.T) {
	idle := api.GPUNow{
		Label: "nvidia0", Health: "ok", Watts: new(60.0), Allocated: true, BusyPercent: new(0.0), IdleSince: second(10),
		LimitWatts: new(250.0), CappedBy: api.CapByJob,
	}
	mig := api.GPUNow{Label: "nvidia1", Health: "ok", Watts: new(100.0), Allocated: true, LimitWatts: new(400.0)}
	lost := api.GPUNow{Label: "nvidia2", Health: "lost"}
	fleet := api.Fleet{Nodes: []api.NodeNow{
		publishedNode("n1", 12*time.Second, idle, mig, lost), publishedNode("n2", time.Hour, idle),
		publishedNode("n3", 20*time.Second, idle),
	}}
	job := api.JobNow{
		Job: 7, Label: "7", User: "ann", Name: "a\x1b[2J", GPUs: []string{"nvidia0"},
		GPUWatts: new(60.0), GPUJoules: new(3600.0),
	}
	fleet.Nodes[0].Jobs = []api.JobNow{job}
	fleet.Nodes[1].Jobs = []api.JobNow{job}
	expectFrame(t, FleetFrame(fleet, false, 0),
		`3 nodes, 1 silent$`,
		`^GPUs: +4, of which 3 allocated and 2 of those idle, drawing 120 W; the busyness of 1 is unknown$`,
		`^GPU power: +220 W \(lacks 1 GPU\)$`,
		`^Caps: +2 GPUs capped; the limits add up to 900 W \(lacks 1 GPU\)$`,
		`^Data age: +up to 20 s$`,
		`^n2 +1 h 0 min +1 `,
		`^n1 nvidia0 +1 min 30 s +60 W +7 +ann$`,
		`^n3 nvidia0 .* \(another user's\)$`,
		`^7 +ann +a\\x1b\[2J +2 \(1 silent\) +2 +1 +60 W \(lacks 1 node\) +2.00 Wh `,
		`^n1 .* 2/3 .* nvidia2 lost$`,
	)
	expectFrame(t, FleetFrame(fleet, false, 1), `^… and 1 more$`, `^n3 +0 +1/1 `)
}

func runningOn(node string, joules float64, age time.Duration) api.Usage {
	u := record(node, "", 0, 0, joules)
	u.End = time.Time{}
	u.Watts = new(100.0)
	if age > 0 {
		u.Published = &api.Freshness{AsOf: u.Start.Add(time.Minute), PeriodSeconds: 30}
		u.Published.SetAge(age)
	}
	return u
}

func TestARunningJobIsTotalledWithItsAge(t *testing.T) {
	first := runningOn("a", 1000, 5*time.Second)
	both := Join([]api.Usage{first, runningOn("b", 2000, 21*time.Second)})[0]
	expectFrame(t, JobFrame(both, false),
		`running for 1 min 0 s$`, `^GPU power: +200 W$`, `^GPU energy: .*\(3,000 J\)$`, `^Data age: +up to 21 s`,
		`^a +1 +100 W +0.278 Wh +unknown +5 s `)
	expectFrame(t, JobFrame(Join([]api.Usage{first})[0], false), `^GPU power: +100 W on 1 of its 2 nodes$`)

	silent := Join([]api.Usage{first, runningOn("b", 2000, time.Hour)})[0]
	expectFrame(t, JobFrame(silent, false), `^GPU power: +unknown$`, `b has been silent for 1 h 0 min`)
	expectFrame(t, linesOf(shown(silent)), `^Outcome: +running when last heard of$`, `^Data age: +up to 1 h 0 min`)
}

func TestAPublishedRecordGivesWayToALiveOrAFinishedOne(t *testing.T) {
	published := runningOn("a", 100, time.Second)
	for _, better := range []api.Usage{runningOn("a", 200, 0), record("a", "", 0, 0, 200)} {
		for _, records := range [][]api.Usage{{published, better}, {better, published}} {
			run := Join(records)[0]
			if *run.Joules() != 200 || run.dataAge() != "" {
				t.Errorf("got %v J, with an age of %q", *run.Joules(), run.dataAge())
			}
		}
	}
}

func TestAJobLeavesOutItsEarlierRunOnANodeThatDied(t *testing.T) {
	part := func(user string, joules float64) []api.JobNow {
		return []api.JobNow{{
			Job: 7, Label: "7", User: user, Start: second(100).Add(-10 * time.Minute), GPUs: []string{"nvidia0"},
			GPUWatts: new(60.0), GPUJoules: &joules,
		}}
	}
	for silence, want := range map[time.Duration]string{
		time.Hour:       `^7 +ann +1 +1 +0 +60 W +1.00 Wh +- +5 s$`,
		9 * time.Minute: `^7 +ann +2 \(1 silent\) +2 +0 +60 W \(lacks 1 node\) +3.00 Wh `,
	} {
		fleet := api.Fleet{Nodes: []api.NodeNow{publishedNode("n1", silence), publishedNode("n2", 5*time.Second)}}
		fleet.Nodes[0].Jobs = part("bob", 7200)
		fleet.Nodes[1].Jobs = part("ann", 3600)
		expectFrame(t, FleetFrame(fleet, false, 0), want)
	}
}

func TestTheCurrentRunIsOneThatANodeSaysIsRunning(t *testing.T) {
	later := Run{Records: []api.Usage{record("later", "", 0, 5, 1)}}
	for age, want := range map[time.Duration]string{0: "a", time.Second: "a", time.Hour: "later"} {
		got := CurrentRun([]Run{{Records: []api.Usage{runningOn("a", 1, age)}}, later}).first().Node
		if got != want {
			t.Errorf("at an age of %s, it picked the run on %s", age, got)
		}
	}
}

func TestRowsAndPhasesGiveTheAgeOfWhatWasPublished(t *testing.T) {
	for age, want := range map[time.Duration]string{0: "", 21 * time.Second: "21.000"} {
		got := RecordRow(runningOn("a", 1, age))[slices.Index(RecordHeader, "AgeSeconds")]
		if got != want {
			t.Errorf("an age of %s is written %q", age, got)
		}
	}
	step := markedRecord("a", "0", "train")
	step.End = time.Time{}
	step.Published = runningOn("a", 1, 21*time.Second).Published
	var out strings.Builder
	ShowPhases(&out, []Run{{Records: []api.Usage{step}}})
	expectFrame(t, linesOf(out.String()), `^train `, `age is 21 s`)
}

func FuzzWhatNodesPublishStaysText(f *testing.F) {
	gpu := api.GPUNow{Label: "nvidia0", Health: "ok", Watts: new(60.0), Allocated: true, IdleSince: second(10)}
	gpu.BusyPercent = new(0.0)
	node := publishedNode("n1", time.Second, gpu)
	node.Faults = []string{"lost"}
	node.Jobs = []api.JobNow{{Job: 7, Label: "7", User: "user1", Name: "train", GPUs: []string{gpu.Label}}}
	seed, _ := json.Marshal(api.Fleet{Nodes: []api.NodeNow{node, publishedNode("n2", time.Hour)}})
	f.Add(seed)
	f.Fuzz(func(t *testing.T, published []byte) {
		var fleet api.Fleet
		if json.Unmarshal(published, &fleet) != nil {
			return
		}
		for _, line := range FleetFrame(fleet, false, 3) {
			if strings.ContainsFunc(line, unicode.IsControl) {
				t.Errorf("%s gave %q", published, line)
			}
		}
	})
}
