package report

import (
	"strings"
	"testing"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

func TestRestartsDecideWhereSacctHasThem(t *testing.T) {
	for _, c := range []struct{ state, restarts, want string }{
		{"COMPLETED", "|0", "=10"}, {"PREEMPTED", "|0", "=10"}, {"NODE_FAIL", "|0", "=10"},
		{"COMPLETED", "|1", "=11"}, {resizing, "|0", "=11"}, {"REQUEUED", "|0", "=11"}, {"COMPLETED", "", "=11"},
	} {
		before := submitted(2, "2", 0, 1, c.state)
		run := rerun(before, 0, 10)
		printed := "2|2" + strings.Repeat("|", 16) + c.restarts + "|\n"
		err := slurm.ReadRows(strings.NewReader(printed), "|", func(row slurm.Row) error {
			run.Restarts, run.HasRestarts = row.Restarts, row.HasRestarts
			return nil
		})
		if got := linesOf(t, Query{By: "user", Jobs: []string{"2"}}, before, run); err != nil || got != c.want {
			t.Errorf("%+v gave %s, %v", c, got, err)
		}
	}
}

func TestARequeuedJobMayBeRenamedAndStartedAtOnce(t *testing.T) {
	first, second := submitted(2, "2", 0, 1, "REQUEUED"), submitted(2, "2", 1, 10, "COMPLETED")
	second.Name = "retry"
	if got := linesOf(t, Query{By: "job", Jobs: []string{"2"}}, first, second); got != "2=11" {
		t.Errorf("got %s", got)
	}
}

func TestAPlaceholderIsNotTheLatestJob(t *testing.T) {
	first, last := submitted(5, "4_0", 0, 1, "COMPLETED"), submitted(4, "4_1", 0, 10, "REQUEUED")
	first.UID, last.UID = 7, 7
	placeholder := submitted(4, "4", 1, 0, "PENDING")
	placeholder.Name, placeholder.Eligible, placeholder.Start = "allocation", time.Time{}, time.Time{}
	q := Query{By: "job", Jobs: []string{"4"}}
	if got := linesOf(t, q, first, last, placeholder); got != "4_0=1 4_1=10" {
		t.Errorf("got %s", got)
	}
	if got := linesOf(t, q, first, last, placeholder, rerun(last, 0, 100)); got != "4_0=1 4_1=110" {
		t.Errorf("after the next run, got %s", got)
	}
}
