package archive

import (
	"cmp"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

const (
	// clockSlack is how many seconds the nodes' clocks are taken to differ by, at most.
	clockSlack = 5
	// leastSilence is how long a node must have been silent for its files to be pruned, whatever the age.
	leastSilence = time.Hour
)

// isOfSilentNode is for a file that its node keeps writing again.
func (t *tidier) isOfSilentNode(path string) bool {
	return olderThan(path, t.Before) && olderThan(path, time.Now().Add(-leastSilence))
}

// runningJobs gives the time of each of an owner's jobs that still runs, so that its early steps are kept.
func (t *tidier) runningJobs(folder string) (map[uint32][]span, error) {
	dir := filepath.Join(folder, runningDir)
	names, err := namesIn(dir)
	if ignoreMissing(err) != nil {
		return nil, err
	}
	running := map[uint32][]span{}
	for _, name := range names {
		path := filepath.Join(dir, name)
		if strings.HasPrefix(name, draftPrefix) || t.isOfSilentNode(path) {
			continue
		}
		records, err := readRunningRecords(path)
		if ignoreMissing(err) != nil {
			return nil, err
		}
		for _, record := range records {
			running[record.Job] = append(running[record.Job], span{spanOf(&record).start, math.MaxInt64})
		}
	}
	return running, nil
}

// lastToPrune gives the latest end of a job's records that may be pruned, which is at most the limit. A run is kept or
// pruned whole, so a record is kept if it overlaps one that is. An earlier job that had the same id does not.
func lastToPrune(spans []span, limit int64) int64 {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(b.end, a.end) })
	for _, s := range spans {
		if s.end > limit {
			limit = min(limit, s.start-clockSlack)
		}
	}
	return limit
}

func (o *ownerTidier) planToPrune(p *plan) {
	spans := map[uint32][]span{}
	for _, file := range p.packed {
		spans[file.job] = append(spans[file.job], file.span)
	}
	for id, job := range p.loose.jobs {
		for _, file := range job.files {
			spans[id] = append(spans[id], file.span)
		}
	}
	limits := map[uint32]int64{}
	for job, all := range spans {
		limits[job] = lastToPrune(append(all, o.running[job]...), o.Before.Unix())
		loose := p.loose.jobs[job]
		if loose != nil && loose.damaged { // what cannot be read may have ended later
			limits[job] = math.MinInt64
		}
	}
	pruned := map[recordKey]bool{}
	jobs := map[uint32]bool{}
	goes := func(job uint32, name string, s span) bool {
		if s.end > limits[job] {
			o.stays[job] = true
			return false
		}
		pruned[recordKey{job, name}] = true
		jobs[job] = true
		return true
	}
	had := len(p.packed) + len(p.tasks)
	p.packed = slices.DeleteFunc(p.packed, func(file packedFile) bool { return goes(file.job, file.name, file.span) })
	for id, job := range p.loose.jobs {
		stays := func(file looseFile) bool { return !goes(id, file.name, file.span) }
		leaving := slices.DeleteFunc(slices.Clone(job.files), stays)
		if len(leaving) > 0 || len(job.files) == 0 {
			p.leaving[id] = leaving
		}
		if job.damaged {
			o.stays[id] = true
		}
	}
	o.planToPruneTasks(p)
	p.rewrite = len(p.packed)+len(p.tasks) < had
	p.jobs, p.records = len(jobs), len(pruned)
}

func (o *ownerTidier) planToPruneTasks(p *plan) {
	p.tasks = slices.DeleteFunc(p.tasks, func(task pair) bool {
		job, _ := parseID(task.value)
		return !o.mayStay(job, p.bucket)
	})
	for _, task := range p.loose.tasks {
		if !o.mayStay(task.job, p.bucket) {
			p.leavingTasks = append(p.leavingTasks, task)
		}
	}
}

// mayStay reports whether the job of a task in this bucket may keep any record.
func (o *ownerTidier) mayStay(job, bucket uint32) bool {
	if o.unsure || o.stays[job] {
		return true
	}
	if bucketOf(job) >= bucket {
		return false
	}
	// Slurm's ids wrapped around within the array. If the job is pruned after this, its name goes the next time.
	has := mayExist(filepath.Join(o.folder, jobPath(api.JobName{ID: job})))
	err := withPack(o.folder, bucketOf(job), func(p *pack) error {
		files, err := p.files(bucketOf(job))
		has = has || slices.ContainsFunc(files, func(file packedFile) bool { return file.job == job })
		return err
	})
	return has || err != nil
}

// pruneNodeFiles removes what nodes that have long been silent have left, and the months of history that are over.
// The nodes' totals stay, as they cover all time.
func (t *tidier) pruneNodeFiles() {
	t.pruneIn(filepath.Join(t.dir, nodesDir), t.isOfSilentNode)
	for owner := range t.secrets {
		t.pruneIn(filepath.Join(t.folderOf(owner), runningDir), t.isOfSilentNode)
	}
	t.pruneIn(filepath.Join(t.dir, adminRunningDir), t.isOfSilentNode)
	months, err := namesIn(filepath.Join(t.dir, historyDir))
	t.check(ignoreMissing(err))
	for _, name := range months {
		month, err := time.Parse(monthLayout, name)
		if err != nil || month.AddDate(0, 1, 0).After(t.Before) {
			continue
		}
		dir := filepath.Join(t.dir, historyDir, name)
		t.pruneIn(dir, func(string) bool { return true })
		if !t.DryRun {
			t.check(t.removeIfEmpty(dir))
		}
	}
}

func (t *tidier) pruneIn(dir string, goes func(path string) bool) {
	names, err := namesIn(dir)
	t.check(ignoreMissing(err))
	for _, name := range names {
		path := filepath.Join(dir, name)
		if goes(path) && (t.DryRun || t.check(t.remove(path))) {
			t.outcome.NodeFiles++
		}
	}
}
