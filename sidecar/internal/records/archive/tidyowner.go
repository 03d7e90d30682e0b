package archive

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"path/filepath"
	"slices"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// ownerTidier packs or prunes one owner's folder.
type ownerTidier struct {
	*tidier
	folder  string
	running map[uint32][]span // by job; only when pruning
	// stays has the jobs that keep a folder, or when pruning, any record. It is of the buckets so far, which go
	// downwards, since a task's job has a higher id than its array.
	stays  map[uint32]bool
	unsure bool // something could not be read, so more jobs may stay
}

// plan is what is to become of one bucket.
type plan struct {
	bucket uint32
	loose  looseBucket
	// leaving has the files that leave each job's folder, and leavingTasks the links that go.
	leaving      map[uint32][]looseFile
	leavingTasks []looseTask
	// If rewrite is set, the pack is to have these, and when packing, the files that leave.
	rewrite bool
	packed  []packedFile
	tasks   []pair

	jobs, records int // how many are packed or pruned
}

func (t *tidier) tidyOwner(owner string) {
	o := ownerTidier{tidier: t, folder: t.folderOf(owner), stays: map[uint32]bool{}}
	if t.prunes {
		var err error
		if o.running, err = t.runningJobs(o.folder); err != nil {
			t.check(fmt.Errorf("%s is not pruned, as any of its jobs may still run: %w", o.folder, err))
			return
		}
	}
	packs := t.packsIn(o.folder)
	for _, number := range slices.Backward(keysOf(packs)) {
		if !t.prunes && len(packs[number]) == 0 {
			continue
		}
		t.changed[number] = true
		if err := o.tidyPack(number, packs[number]); err != nil {
			t.check(fmt.Errorf("%s: %w", o.folder, err))
			o.unsure = true
		}
	}
}

// tidyPack deals with a pack and with the folders of its buckets. Those change only once the pack has.
func (o *ownerTidier) tidyPack(number uint32, buckets []uint32) error {
	old, err := openPack(o.folder, number)
	if err != nil {
		return err
	}
	defer old.close()
	if o.prunes {
		buckets = append(buckets, keysOf(old.members)...)
	}
	plans := map[uint32]*plan{}
	rewrite := false
	for _, bucket := range slices.Backward(union(buckets)) {
		plans[bucket], err = o.plan(old, bucket)
		if err != nil {
			return err
		}
		rewrite = rewrite || plans[bucket].rewrite
	}
	if rewrite && !o.DryRun {
		err := o.replacePack(o.folder, old, func(w *packWriter) error { return o.writePack(w, old, plans) })
		if err != nil {
			return err
		}
	}
	for _, bucket := range slices.Backward(keysOf(plans)) {
		o.outcome.Jobs += plans[bucket].jobs
		o.outcome.Records += plans[bucket].records
		if !o.DryRun {
			o.clearBucket(plans[bucket])
		}
	}
	return nil
}

func (o *ownerTidier) plan(old *pack, bucket uint32) (*plan, error) {
	p := &plan{bucket: bucket, leaving: map[uint32][]looseFile{}}
	var looseErr, filesErr, tasksErr error
	p.loose, looseErr = o.readBucket(filepath.Join(o.folder, fmt.Sprint(bucket)))
	p.packed, filesErr = old.files(bucket)
	p.tasks, tasksErr = old.pairs(bucket, tasksMember)
	if err := errors.Join(looseErr, filesErr, tasksErr); err != nil {
		return nil, err
	}
	if o.prunes {
		o.planToPrune(p)
	} else {
		o.planToPack(p)
	}
	if !p.rewrite {
		p.packed, p.tasks = nil, nil
	}
	return p, nil
}

func (o *ownerTidier) planToPack(p *plan) {
	isRecent := func(file looseFile) bool { return file.end > o.Before.Unix() }
	for id, job := range p.loose.jobs {
		if slices.ContainsFunc(job.files, isRecent) {
			o.stays[id] = true
			continue
		}
		p.leaving[id] = job.files
		p.records += len(job.files)
		p.jobs += min(1, len(job.files))
	}
	for _, task := range p.loose.tasks {
		if !o.stays[task.job] {
			p.leavingTasks = append(p.leavingTasks, task)
			p.tasks = append(p.tasks, task.pair())
		}
	}
	p.rewrite = p.records > 0 || len(p.leavingTasks) > 0
}

func (o *ownerTidier) writePack(w *packWriter, old *pack, plans map[uint32]*plan) error {
	for _, bucket := range union(keysOf(old.members), keysOf(plans)) {
		var err error
		if plans[bucket] != nil && plans[bucket].rewrite {
			err = o.writeBucket(w, old, plans[bucket])
		} else {
			err = w.copyBucket(old, bucket)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// origin is where a record of the new pack is now. One of the two is set.
type origin struct {
	packed *packedFile
	loose  *looseFile
}

func (o *ownerTidier) writeBucket(w *packWriter, old *pack, p *plan) error {
	origins := map[recordKey]origin{}
	for i, file := range p.packed {
		origins[recordKey{file.job, file.name}] = origin{packed: &p.packed[i]}
	}
	if !o.prunes {
		for job, files := range p.leaving {
			for i, file := range files {
				origins[recordKey{job, file.name}] = origin{loose: &files[i]}
			}
		}
	}
	inOrder := func(a, b recordKey) int { return cmp.Or(cmp.Compare(a.job, b.job), cmp.Compare(a.name, b.name)) }
	records := recordReader{pack: old}
	for _, key := range slices.SortedFunc(maps.Keys(origins), inOrder) {
		var content []byte
		var record *api.Usage
		var err error
		from := origins[key]
		if from.loose != nil {
			content, record, err = readRecord(filepath.Join(p.loose.jobs[key.job].dir, key.name))
			from.loose.checksum = crc32.ChecksumIEEE(content)
		} else {
			content, record, err = records.readForSummary(*from.packed)
		}
		if err == nil {
			err = w.add(key.job, key.name, content, record)
		}
		if err != nil {
			return err
		}
	}
	return w.endBucket(p.bucket, sortedPairs(p.tasks))
}

// clearBucket removes what leaves a bucket's folder, and then the folders that are empty.
func (o *ownerTidier) clearBucket(p *plan) {
	for _, id := range keysOf(p.leaving) {
		o.check(o.removeFiles(p.loose.jobs[id], p.leaving[id]))
	}
	for _, task := range p.leavingTasks {
		jobDir := filepath.Join(o.folder, jobPath(api.JobName{ID: task.job}))
		o.check(o.removeLink(task.path, func() bool { return o.prunes && mayExist(jobDir) }))
	}
	for _, dir := range p.loose.moreDirs {
		o.check(o.removeIfEmpty(dir))
	}
	if p.loose.exists {
		o.check(o.removeIfEmpty(filepath.Join(o.folder, fmt.Sprint(p.bucket))))
	}
}
