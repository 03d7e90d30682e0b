package render

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
)

// trainingJob is a job called train, with a script and two steps that were started without -J.
func trainingJob() []api.Usage {
	var records []api.Usage
	for _, step := range []string{"", "batch", "0", "1"} {
		one := record("a", step, 0, 0, 1)
		one.Name = "train"
		one.StepName = map[string]string{"0": "python", "1": "tar"}[step]
		records = append(records, one)
	}
	return records
}

func expectLines(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)^" + pattern).MatchString(text) {
			t.Errorf("no line begins with %q in\n%s", pattern, text)
		}
	}
}

func TestPeopleSeeTheNamesThatSacctGivesSteps(t *testing.T) {
	records := trainingJob()
	job := Join(records)[0]
	expectLines(t, shown(job), "Name: +train$", `7\.batch +batch `, `7\.0 +python `)
	step, _ := job.Step("0")
	expectLines(t, shown(step), "Name: +python$")

	var names []string
	for _, row := range topSteps(api.Status{Jobs: records[:1], Steps: records[1:]})[1:] {
		names = append(names, row[2])
	}
	if !slices.Equal(names, []string{"train", "batch", "python", "tar"}) {
		t.Errorf("top has %v", names)
	}
}

func TestOnlyPeopleAreToldThatTheNamesOfStepsDiffer(t *testing.T) {
	job := Join(trainingJob())[0]
	a, _ := job.Step("0")
	b, _ := job.Step("1")
	if !slices.Contains(DiffForPeople(a, b, tariff.Tariff{}), Difference{What: "Name", A: "python", B: "tar"}) {
		t.Error("people are not told")
	}
	isName := func(d Difference) bool { return d.What == "Name" }
	if slices.ContainsFunc(Diff(a, b, tariff.Tariff{}), isName) || RecordRow(a.first())[3] != "train" {
		t.Error("the name that scripts get has changed")
	}
}

func TestAComponentIsTitledAsAnyOfItsNodesKnowsIt(t *testing.T) {
	idle := record("a", "", 0, 0, 1)
	busy := record("b", "", 0, 0, 1)
	busy.Component = "6+1"
	runs := Join([]api.Usage{idle, busy, record("a", "0", 0, 0, 1)})
	expectLines(t, shown(runs...), `Job 6\+1$`, "Raw id: +7$", `6\+1\.0 `)
	if RecordRow(busy)[0] != "7" || len(Diff(runs[0], runs[0], tariff.Tariff{})) != 1 {
		t.Error("what scripts get has changed")
	}
}

func TestAdviceSaysWhenTheJobHadItsID(t *testing.T) {
	older := record("a", "", 1, 0, 1)
	older.ArrayTask = "1_2"
	older.Snapshot.Step.Leader = 6
	text := shown(Join([]api.Usage{older})...)
	at := " --at " + older.End.Local().Format(time.DateOnly+"T"+time.TimeOnly) + "\n"
	if strings.Count(text, "stepwatt report") != 4 || strings.Count(text, at) != 4 {
		t.Errorf("not every command ends in %q in\n%s", at, text)
	}
}
