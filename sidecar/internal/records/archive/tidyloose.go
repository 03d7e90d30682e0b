package archive

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// looseJob is a job's folder, as it was when it was read.
type looseJob struct {
	dir      string
	files    []looseFile // in order; but for those that cannot be read
	damaged  bool        // some cannot
	hasIndex bool
}

type looseFile struct {
	name string
	span
	checksum uint32
}

// looseTask is a link from the name of an array's task to a job.
type looseTask struct {
	path, name string
	job        uint32
}

func (l looseTask) pair() pair { return pair{l.name, fmt.Sprint(l.job)} }

// looseBucket is one of an owner's buckets, as it was when it was read.
type looseBucket struct {
	exists   bool
	jobs     map[uint32]*looseJob
	tasks    []looseTask
	moreDirs []string
}

func (t *tidier) readBucket(dir string) (looseBucket, error) {
	names, err := namesIn(dir)
	slices.Sort(names)
	b := looseBucket{exists: err == nil, jobs: map[uint32]*looseJob{}}
	for _, name := range names {
		path := filepath.Join(dir, name)
		id, isJob := parseID(name)
		task, isMore := strings.CutSuffix(name, moreSuffix)
		switch {
		case isJob && fmt.Sprint(bucketOf(id)) == filepath.Base(dir):
			b.jobs[id] = t.readJob(path)
		case isMore:
			links, err := namesIn(path)
			t.check(err)
			for _, link := range links {
				b.addTask(task, filepath.Join(path, link))
			}
			b.moreDirs = append(b.moreDirs, path)
		default:
			b.addTask(task, path)
		}
	}
	return b, ignoreMissing(err)
}

// addTask passes over anything that is not a task's link.
func (b *looseBucket) addTask(name, path string) {
	task, nameErr := api.ParseJobName(name)
	target, linkErr := os.Readlink(path)
	job, isJob := parseID(filepath.Base(target))
	if nameErr == nil && task.ArrayTask == name && linkErr == nil && isJob {
		b.tasks = append(b.tasks, looseTask{path, name, job})
	}
}

func (t *tidier) readJob(dir string) *looseJob {
	names, err := namesIn(dir)
	job := &looseJob{dir: dir, damaged: !t.check(err), hasIndex: slices.Contains(names, indexDir)}
	t.clear(dir, names)
	slices.Sort(names)
	for _, name := range names {
		if !strings.HasSuffix(name, fileSuffix) {
			continue
		}
		content, record, err := readRecord(filepath.Join(dir, name))
		if t.check(err) {
			job.files = append(job.files, looseFile{name, spanOf(record), crc32.ChecksumIEEE(content)})
		} else {
			job.damaged = true
		}
	}
	return job
}

func readRecord(path string) ([]byte, *api.Usage, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	var record api.Usage
	err = json.Unmarshal(content, &record)
	if err == nil && record.Start.IsZero() {
		err = errors.New("it has no start, and so is not a record")
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	return content, &record, nil
}

// removeFiles removes some of a job's files, and then its folder if that is empty. A file stays if a sidecar has
// replaced it with another since it was read.
func (t *tidier) removeFiles(job *looseJob, files []looseFile) error {
	if job.hasIndex {
		if err := t.removeIndex(job.dir); err != nil {
			return err
		}
	}
	for _, file := range files {
		path := filepath.Join(job.dir, file.name)
		content, err := os.ReadFile(path)
		if err == nil && crc32.ChecksumIEEE(content) == file.checksum {
			err = t.remove(path)
		}
		if ignoreMissing(err) != nil {
			return err
		}
	}
	return t.removeIfEmpty(job.dir)
}
