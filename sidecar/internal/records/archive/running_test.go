package archive

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

func (s *site) publishRunning(node string, records ...api.Usage) {
	for i := range records {
		records[i].Node = node
	}
	now := api.NodeNowOf(api.Status{}, records)
	now.NodeName = api.NodeName{Cluster: "lab", Node: node}
	now.Freshness = api.Freshness{AsOf: time.Now().Add(time.Hour), PeriodSeconds: 30} // its clock is wrong
	s.publish(publication{Node: now, Records: records, Marks: []api.Mark{markAt(0, 0)}})
}

func TestARunningJobIsFoundOnEachNodeWithItsAge(t *testing.T) {
	s := newSite(t)
	uid := jobOwner()
	named := recordOf(uid, 7, "")
	named.ArrayTask = "5_2"
	s.publishRunning("n1", named, recordOf(uid, 7, "0"), recordOf(uid, 8, ""))
	s.publishRunning("n2", recordOf(uid, 7, ""))
	longAgo := time.Now().Add(-10 * time.Minute)
	must(0, os.Chtimes(s.glob("records/*/running/n2@*")[0], longAgo, longAgo))

	for _, name := range []string{"7", "5_2"} {
		records := must(s.open().Running(must(api.ParseJobName(name))))
		slices.SortStableFunc(records, func(a, b api.Usage) int { return strings.Compare(a.Node, b.Node) })
		expectRecords(t, records, "7", "7.0", "7")
		fresh, old := records[0].Published, records[2].Published
		if fresh.Silent || !old.Silent || old.AgeSeconds < 600 {
			t.Errorf("got %+v and %+v", fresh, old)
		}
	}
	expectRecords(t, must(s.open().Running(api.JobName{ID: 5})))
}

func TestAListOfJobsThatIsCutShortIsAnError(t *testing.T) {
	s := newSite(t)
	s.publishRunning("n1", recordOf(jobOwner(), 7, ""))
	damaged := s.glob("admin/running/*")[0]
	must(0, os.Chmod(damaged, 0o644))
	for _, size := range []int64{20, 0} {
		must(0, os.Truncate(damaged, size))
		_, err := s.open().Running(api.JobName{ID: 7})
		if err == nil || !strings.Contains(err.Error(), "n1@lab.json") {
			t.Errorf("at %d bytes, got the error %v", size, err)
		}
	}
}

func TestOthersCanReadANodeAndItsHistoryButNotItsJobs(t *testing.T) {
	s := newSite(t).withAdmins()
	record := recordOf(jobOwner(), 7, "")
	record.Name = "secret plan"
	s.publishRunning("n1", record)
	var names []string
	for _, path := range openToOthers(s.settings.Dir) {
		names = append(names, must(filepath.Rel(s.settings.Dir, path)))
		if strings.Contains(string(must(os.ReadFile(path))), record.Name) {
			t.Errorf("%s names the job", path)
		}
	}
	if !slices.Equal(names, []string{"history/2020-01/n1@lab.csv", "nodes/n1@lab.json"}) {
		t.Errorf("another user can read %q", names)
	}
}

func TestALaterSidecarRemovesTheJobsThatHaveEnded(t *testing.T) {
	s := newSite(t)
	ownerless := api.Usage{Job: 8}
	s.publishRunning("n1", recordOf(jobOwner(), 7, ""), ownerless)
	s.publishRunning("n1", ownerless)
	expectRecords(t, must(s.open().AllRunning()), "8")
	if files := s.glob("records/*/running/*"); len(files) != 1 {
		t.Errorf("there are %q", files)
	}
	s.publishRunning("n1")
	if files := append(s.glob("records/*/running/*"), s.glob("admin/running/*")...); len(files) > 0 {
		t.Errorf("there are still %q", files)
	}
}

func TestAFleetGoesOnPastADamagedFileAndNamesOlderSidecars(t *testing.T) {
	s := newSite(t)
	s.publishRunning("n1", recordOf(jobOwner(), 7, ""))
	s.publishRunning("n2")
	damaged := s.glob("nodes/n2@*")[0]
	must(0, os.Chmod(damaged, 0o644))
	must(0, os.Truncate(damaged, 0))
	for _, node := range []string{"n1", "old"} {
		must(0, (&writer{dir: s.settings.Dir}).addTotals(Totals{Cluster: "lab", Node: node}))
	}
	fleet, err := s.open().Fleet()
	if err == nil || !strings.Contains(err.Error(), "n2@lab.json: it is empty") {
		t.Errorf("got the error %v", err)
	}
	if len(fleet.Nodes) != 1 || !slices.Equal(fleet.TotalsOnly, []api.NodeName{{Cluster: "lab", Node: "old"}}) {
		t.Fatalf("got %+v", fleet)
	}
	node := fleet.Nodes[0]
	if len(node.Jobs) != 1 || node.Silent || node.ClockAheadSeconds < 3000 {
		t.Errorf("got %+v", node)
	}
}
