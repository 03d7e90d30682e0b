package archive

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/snapshot"
)

// day counts from the start of recordOf's records.
func day(number int) time.Time { return time.Unix(1_800_000_000, 0).UTC().AddDate(0, 0, number) }

// ranOn is a record of an hour on that day.
func ranOn(number int, uid, job uint32, step string) api.Usage {
	record := recordOf(uid, job, step)
	record.Start, record.End = day(number), day(number).Add(time.Hour)
	record.JobStart = record.Start
	return record
}

// taskOn is the batch step of the task 999_1.
func taskOn(number int, uid, job uint32) api.Usage {
	record := ranOn(number, uid, job, "batch")
	record.Snapshot = &snapshot.Snapshot{Step: snapshot.Step{ArrayTask: "999_1"}}
	return record
}

func (s *site) tidier(prunes bool, before time.Time) *tidier {
	warn := func(problem string) { s.t.Error(problem) }
	return &tidier{dir: s.settings.Dir, prunes: prunes, Options: Options{Before: before, Warn: warn}}
}

func (s *site) pack(before time.Time) Outcome { return must(s.tidier(false, before).run()) }

func (s *site) prune(before time.Time) Outcome { return must(s.tidier(true, before).run()) }

// walk calls visit with the path of everything within the archive.
func (s *site) walk(visit func(path string, info fs.FileInfo)) {
	must(0, filepath.Walk(s.settings.Dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			visit(strings.TrimPrefix(path, s.settings.Dir), info)
		}
		return err
	}))
}

func (s *site) paths() (paths []string) {
	s.walk(func(path string, _ fs.FileInfo) { paths = append(paths, path) })
	return paths
}

// copy is the archive as a process would leave it if it were killed now.
func (s *site) copy() *site {
	c := newSite(s.t)
	times := map[string]time.Time{}
	s.walk(func(path string, info fs.FileInfo) {
		from, to := s.settings.Dir+path, c.settings.Dir+path
		switch {
		case info.IsDir():
			must(0, makeDir(to, info.Mode()))
			times[to] = info.ModTime()
		case info.Mode().IsRegular():
			must(0, os.WriteFile(to, must(os.ReadFile(from)), info.Mode()))
		default:
			must(0, os.Symlink(must(os.Readlink(from)), to))
		}
	})
	for dir, modified := range times {
		must(0, os.Chtimes(dir, modified, modified))
	}
	return c
}

// mixedNames are those of mixedSite's jobs and tasks.
var mixedNames = []string{"7", "8", "9", "999_1", "1001", "1002", "100003"}

// mixedSite has a pack and folders for each of two owners, an index, an array that spans two buckets, a task's name and
// a job's id that were used twice, and a job in a second pack. Only job 9 and the second job 8 ended after day 5.
func mixedSite(t *testing.T) *site {
	s := newSite(t).withAdmins()
	me, other := jobOwner(), jobOwner()+1
	s.write(ranOn(0, me, 7, "0"), ranOn(0, other, 8, ""), taskOn(0, me, 1001))
	s.pack(day(1))
	s.write(ranOn(0, me, 7, "100"), ranOn(0, me, 7, ""), ranOn(9, me, 8, ""), ranOn(9, other, 9, ""))
	s.write(taskOn(0, me, 1001), taskOn(2, me, 1002), ranOn(2, other, 100003, ""))
	return s
}

func describe(records []api.Usage) string {
	var lines []string
	for _, r := range records {
		days := r.Start.Sub(day(0)) / (24 * time.Hour)
		lines = append(lines, fmt.Sprintf("%s of %d on day %d", r.ID(), *r.UID-jobOwner(), days))
	}
	slices.Sort(lines)
	return strings.Join(lines, ", ")
}

// view is what each of a client's calls gives for these names.
func (s *site) view(names ...string) map[string]string {
	c := must(Open(s.settings.Dir))
	defer c.Close()
	view := map[string]string{}
	for _, text := range names {
		name := must(api.ParseJobName(text))
		view[text] = describe(must(c.Job(name)))
		view[text+" some"] = describe(must(c.Steps(name, api.Steps{"0", "100"})))
		view[text+" any"] = fmt.Sprint(len(must(c.Any(name))) > 0)
		view[text+" steps"] = fmt.Sprint(slices.Compact(slices.Sorted(slices.Values(must(c.StepNames(name))))))
		for _, step := range []string{"", "100", "batch"} {
			for _, uid := range []uint32{jobOwner(), jobOwner() + 1} {
				one := describe(must(c.One(uid, name.ID, step)))
				view[text+" one"] += one
				summaries := describe(must(c.Summaries(uid, name.ID, step, false)))
				if summaries != one {
					s.t.Errorf("the summaries are %q, and the records %q", summaries, one)
				}
			}
		}
	}
	return view
}

func expectSame[T any](t *testing.T, when string, got, want T) {
	t.Helper()
	diff := cmp.Diff(want, got)
	if diff != "" {
		t.Fatalf("%s (-want +got):\n%s", when, diff)
	}
}

func TestPackingChangesNothingThatIsRead(t *testing.T) {
	s := mixedSite(t)
	before := s.view(mixedNames...)
	expectSame(t, "job 8", before["8"], "8 of 0 on day 9, 8 of 1 on day 0")
	expectSame(t, "the task", before["999_1"], "1001.batch of 0 on day 0, 1002.batch of 0 on day 2")

	expectSame(t, "the old jobs", s.pack(day(5)), Outcome{Jobs: 4, Records: 5})
	expectSame(t, "with the old jobs packed", s.view(mixedNames...), before)
	expectSame(t, "the loose records", len(s.glob("records/*/*/*/*.json")), 2)

	expectSame(t, "the other jobs", s.pack(day(10)), Outcome{Jobs: 2, Records: 2})
	expectSame(t, "with all packed", s.view(mixedNames...), before)
	left := slices.Concat(s.glob("records/*/*"), s.glob("admin/jobs/*"))
	expectSame(t, "what is left", left, slices.Concat(s.glob("records/*/*.zip"), s.glob("admin/jobs/*.zip")))
	expectSame(t, "a third time", s.pack(day(10)), Outcome{})
}

func TestPruningTakesOldJobsWhetherPackedOrNot(t *testing.T) {
	for _, packed := range []time.Time{day(-1), day(10)} {
		s := mixedSite(t)
		s.pack(packed)
		expectSame(t, "the outcome", s.prune(day(1)), Outcome{Jobs: 3, Records: 5})
		view := s.view(mixedNames...)
		expectSame(t, "what is left", []string{view["7"], view["8"], view["1001"], view["999_1"]},
			[]string{"", "8 of 0 on day 9", "", "1002.batch of 0 on day 2"})
		s.prune(day(10))
		expectSame(t, "with all pruned", slices.Concat(s.glob("records/*/*"), s.glob("admin/jobs/*")), nil)
	}
}

func TestPruningKeepsTheEarlyStepsOfAJobThatEndedLaterOrStillRuns(t *testing.T) {
	s := newSite(t)
	long := ranOn(0, jobOwner(), 7, "")
	long.End = day(9)
	s.write(ranOn(0, jobOwner(), 7, "0"), long, ranOn(0, jobOwner(), 8, "0"), ranOn(0, jobOwner(), 9, "0"))
	s.publishRunning("n1", recordOf(jobOwner(), 8, ""))
	expectSame(t, "the outcome", s.prune(day(5)), Outcome{Jobs: 1, Records: 1, NodeFiles: 1})
	view := s.view("7", "8", "9")
	expectSame(t, "the steps", []string{view["7 steps"], view["8 steps"], view["9 steps"]},
		[]string{"[0 job]", "[0]", "[]"})
}

func TestPruningKeepsAJobWhoseEndCannotBeRead(t *testing.T) {
	for _, pattern := range []string{"records/*/0/7/job.*.json", "records/*/running/*"} {
		s := newSite(t)
		s.write(ranOn(0, jobOwner(), 7, "0"))
		s.pack(day(1))
		s.write(ranOn(0, jobOwner(), 7, "1"), ranOn(0, jobOwner(), 7, ""))
		s.publishRunning("n1", recordOf(jobOwner(), 8, ""))
		damaged := s.glob(pattern)[0]
		must(0, os.Remove(damaged))
		must(0, os.WriteFile(damaged, []byte("{damaged"), 0o444))
		var said string
		tidier := s.tidier(true, day(5))
		tidier.Warn = func(problem string) { said += problem }
		outcome := must(tidier.run())
		if outcome.Records > 0 || !strings.Contains(said, filepath.Base(damaged)) {
			t.Errorf("for %s, it gave %+v and said %q", pattern, outcome, said)
		}
	}
}

func TestPruningTakesWholeMonthsOfHistoryAndTheFilesOfSilentNodes(t *testing.T) {
	s := newSite(t)
	s.write()
	cutoff := time.Date(2020, 2, 15, 0, 0, 0, 0, time.UTC)
	kept := []string{"history/2020-02/n1.jsonl", "nodes/n1.json", "totals/gone.json"}
	for _, name := range append(kept, "history/2020-01/n1.jsonl", "nodes/gone.json") {
		path := filepath.Join(s.settings.Dir, name)
		must(0, os.MkdirAll(filepath.Dir(path), 0o755))
		must(0, os.WriteFile(path, nil, 0o644))
		if name != "nodes/n1.json" {
			must(0, os.Chtimes(path, time.Time{}, cutoff.Add(-time.Hour)))
		}
	}
	expectSame(t, "the outcome", s.prune(cutoff), Outcome{NodeFiles: 2})
	for i, name := range kept {
		kept[i] = filepath.Join(s.settings.Dir, name)
	}
	expectSame(t, "the files", slices.Concat(s.glob("history/*/*"), s.glob("nodes/*"), s.glob("totals/*")), kept)
}

func TestADryRunCountsTheSameAndChangesNothing(t *testing.T) {
	for _, prunes := range []bool{false, true} {
		s := mixedSite(t)
		before := s.paths()
		dry := s.tidier(prunes, day(5))
		dry.DryRun = true
		dry.beforeChange = func() { t.Error("it made a change") }
		counted := must(dry.run())
		expectSame(t, "the files", s.paths(), before)
		expectSame(t, "the count", counted, must(s.tidier(prunes, day(5)).run()))
	}
}

// eachInterruption gives the archive as it was before each change that made a difference to it.
func (s *site) eachInterruption(prunes bool, before time.Time) (copies []*site) {
	var last []string
	t := s.tidier(prunes, before)
	t.beforeChange = func() {
		var state []string
		s.walk(func(path string, info fs.FileInfo) {
			state = append(state, fmt.Sprint(path, info.Mode(), info.Size()))
		})
		if !slices.Equal(state, last) {
			copies = append(copies, s.copy())
		}
		last = state
	}
	must(t.run())
	if len(copies) < 20 {
		s.t.Fatalf("it made only %d changes", len(copies))
	}
	return copies
}

func TestPackingCanBeKilledAtAnyStep(t *testing.T) {
	t.Parallel()
	s := mixedSite(t)
	want := s.view(mixedNames...)
	for i, killed := range s.eachInterruption(false, day(5)) {
		expectSame(t, fmt.Sprint("killed at step ", i), killed.view(mixedNames...), want)
		killed.pack(day(5))
		expectSame(t, fmt.Sprint("run again after step ", i), killed.view(mixedNames...), want)
		expectSame(t, fmt.Sprint("the files after step ", i), killed.paths(), s.paths())
	}
}

func TestPruningCanBeKilledAtAnyStep(t *testing.T) {
	t.Parallel()
	s := mixedSite(t)
	staying := s.view("9", "1002", "100003")
	copies := s.eachInterruption(true, day(1))
	want := s.view(mixedNames...)
	for i, killed := range copies {
		expectSame(t, fmt.Sprint("killed at step ", i), killed.view("9", "1002", "100003"), staying)
		killed.prune(day(1))
		expectSame(t, fmt.Sprint("run again after step ", i), killed.view(mixedNames...), want)
		expectSame(t, fmt.Sprint("the files after step ", i), killed.paths(), s.paths())
	}
}

func TestARecordThatIsWrittenAtAnyStepIsKept(t *testing.T) {
	t.Parallel()
	late := []api.Usage{ranOn(9, jobOwner(), 7, "101"), taskOn(9, jobOwner(), 1001), ranOn(9, jobOwner()+2, 7, "")}
	original := mixedSite(t)
	for _, prunes := range []bool{false, true} {
		calm := original.copy()
		steps := 0
		counting := calm.tidier(prunes, day(5))
		counting.beforeChange = func() { steps++ }
		must(counting.run())
		calm.write(late...)
		want := calm.view("7", "999_1")

		for step := range steps {
			s := original.copy()
			left := step
			tidier := s.tidier(prunes, day(5))
			tidier.beforeChange = func() {
				if left == 0 {
					s.write(late...)
				}
				left--
			}
			must(tidier.run())
			expectSame(t, fmt.Sprintf("prunes is %t, written at step %d", prunes, step), s.view("7", "999_1"), want)
		}
	}
}

func TestAReaderSeesEachWrittenRecordOnceWhileItIsPacked(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	w := must(startWorker(s.settings, 0))
	defer w.stop()
	var packing sync.WaitGroup
	defer packing.Wait()
	c := s.open()
	for i := range 150 {
		job, step := uint32(995+i/15), fmt.Sprint(95+i%15)
		// Every second record is written while the one before it is packed, and the others are read meanwhile.
		must(w.do(task{Record: new(ranOn(0, jobOwner(), job, step))}))
		packing.Wait()
		packed := make(chan bool)
		packing.Go(func() {
			defer close(packed)
			s.pack(day(1))
		})
		for more := true; more; {
			expectRecordsOnce(t, c, job, step, 1+i%15)
			select {
			case <-packed:
				more = false
			default:
				more = i%2 == 0
			}
		}
	}
}

// expectRecordsOnce reads a job that has so many records, and one of its steps.
func expectRecordsOnce(t *testing.T, c *Client, job uint32, step string, count int) {
	t.Helper()
	c.blocks = blockCache{}
	got := []int{
		len(must(c.Job(api.JobName{ID: job}))),
		len(must(c.Steps(api.JobName{ID: job}, api.Steps{step}))),
		len(must(c.Summaries(jobOwner(), job, step, false))),
	}
	expectSame(t, fmt.Sprintf("after step %d.%s", job, step), got, []int{count, 1, 1})
}

func TestPackingKeepsWhoMayReadWhat(t *testing.T) {
	for _, mask := range []int{0, 0o077} {
		s := mixedSite(t)
		umask := syscall.Umask(mask)
		s.pack(day(10))
		syscall.Umask(umask)
		expectSame(t, "open to another user", openToOthers(s.settings.Dir), nil)
		s.walk(func(path string, info fs.FileInfo) {
			if info.Mode().IsRegular() && info.Mode()&0o022 != 0 {
				t.Errorf("%s has the mode %s", path, info.Mode())
			}
		})

		// Whoever knows a folder's name can open its pack, which has only that owner's records.
		for owner, secret := range must(readSecrets(s.settings.Dir)) {
			folder := filepath.Join(s.settings.Dir, recordsDir, secret)
			if !slices.Contains(openToOthers(folder), filepath.Join(folder, "0-99999.zip")) {
				t.Errorf("uid %s can open only %q", owner, openToOthers(folder))
			}
			p := must(openPack(folder, 0))
			defer p.close()
			for _, file := range must(p.files(0)) {
				_, record, err := (&recordReader{pack: p}).readForSummary(file)
				expectSame(t, "the owner", ownerName(must(record, err).UID), owner)
			}
		}
	}
}

func TestADamagedFileIsReportedAndLeftAndTheRestIsDone(t *testing.T) {
	for _, pattern := range []string{"records/*/0/7/100.*.json", "records/*/0-99999.zip", "admin/jobs/0-99999.zip"} {
		for _, prunes := range []bool{false, true} {
			s := mixedSite(t)
			damaged := s.glob(pattern)[0]
			must(0, os.Remove(damaged))
			must(0, os.WriteFile(damaged, []byte("{damaged"), 0o444))
			var said string
			tidier := s.tidier(prunes, day(5))
			tidier.Warn = func(problem string) { said += problem }
			outcome := must(tidier.run())
			if outcome.Problems == 0 || !strings.Contains(said, filepath.Base(damaged)) {
				t.Errorf("for %s, it gave %+v and said %q", pattern, outcome, said)
			}
			for secret := range maps.Values(tidier.secrets) {
				if strings.Contains(said, secret) {
					t.Errorf("it gave a secret name away: %s", said)
				}
			}
			expectSame(t, pattern, string(must(os.ReadFile(damaged))), "{damaged")
			expectSame(t, "the job in another pack", s.glob("records/*/100/100003"), nil)
		}
	}
}

func TestADamagedPackIsAnErrorAndNotAMissingJob(t *testing.T) {
	s := newSite(t)
	s.write(ranOn(0, jobOwner(), 7, ""))
	s.pack(day(1))
	path := s.glob("records/*/*.zip")[0]
	content := must(os.ReadFile(path))
	must(0, os.Remove(path))
	must(0, os.WriteFile(path, content[:len(content)/2], 0o444))
	_, jobErr := s.open().Job(api.JobName{ID: 7})
	_, summaryErr := s.open().Summaries(jobOwner(), 7, "", false)
	for _, err := range []error{jobErr, summaryErr} {
		if err == nil || !strings.Contains(err.Error(), "0-99999.zip") {
			t.Errorf("got the error %v", err)
		}
	}
}

func TestTheAdminsPackIsMadeAgainByPruning(t *testing.T) {
	s := mixedSite(t)
	s.pack(day(10))
	want := s.view(mixedNames...)
	must(0, os.Remove(s.glob("admin/jobs/0-99999.zip")[0]))
	s.prune(day(-1))
	expectSame(t, "what is read", s.view(mixedNames...), want)
}

func TestOnlyOnePacksOrPrunesAtATime(t *testing.T) {
	s := mixedSite(t)
	lock := must(s.tidier(false, day(5)).lock())
	_, err := s.tidier(true, day(5)).run()
	if err == nil || !strings.Contains(err.Error(), "already") {
		t.Errorf("got the error %v", err)
	}
	inChild := must(syscall.Dup(int(lock.Fd())))
	defer func() { _ = syscall.Close(inChild) }()
	unlock(lock)
	s.prune(day(5))
}

func TestMeasureCountsEachJobOnceAndEveryInode(t *testing.T) {
	s := mixedSite(t)
	room := must(Measure(s.settings.Dir, func(problem string) { t.Error(problem) }))
	got := map[string][2]int{}
	for _, use := range slices.Concat(room.Parts[:2], room.Owners, []Use{room.Total}) {
		got[use.Name] = [2]int{use.Jobs, use.Records}
	}
	expectSame(t, "the jobs and records", got, map[string][2]int{
		LoosePart: {6, 7}, PackedPart: {3, 3}, "TOTAL": {7, 10},
		fmt.Sprint(jobOwner()): {4, 7}, fmt.Sprint(jobOwner() + 1): {3, 3},
	})
	expectSame(t, "the inodes", room.Total.Inodes, len(s.paths()))
}
