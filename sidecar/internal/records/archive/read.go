package archive

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// search asks for some of a job's records.
type search struct {
	Name  api.JobName
	Owner string // "" for any
	Steps api.Steps
	// Any asks for only one record, and Names for only the names of the steps.
	Any, Names bool
	// Again says that the job's other steps may be asked for next.
	Again bool
	// Summaries asks for a block of an owner's summaries that has the job.
	Summaries *summaryKind
}

// reader finds records in an archive. It runs in a worker.
type reader struct {
	dir     string
	secrets map[string]string // by owner; "" for one whose records this user may not see
	listed  listing
}

// listing is the files of a job that has no index, by step, as they were when it was listed.
type listing struct {
	jobDir string
	files  map[string][]string
}

// prepare makes root act as the archive's owner, since the file system may squash root.
func (r *reader) prepare(dir string) error {
	r.dir = dir
	info, err := os.Stat(dir)
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	return identity{int(owner.Uid), int(owner.Gid)}.assume()
}

// ignoreHidden drops the error for a file that is missing, or that this user may not see. Either counts as no records.
func ignoreHidden(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return err
}

// secret gives the name of an owner's folder, or "" if this user cannot learn it. An admin finds it in the admins'
// folder, and other users find only their own, in their key.
func (r *reader) secret(owner string) (string, error) {
	secret, known := r.secrets[owner]
	if known {
		return secret, nil
	}
	secret, err := os.Readlink(filepath.Join(r.dir, usersDir, owner))
	if err != nil && owner == fmt.Sprint(os.Geteuid()) {
		var key []byte
		key, err = os.ReadFile(filepath.Join(r.dir, keysDir, owner))
		secret = strings.TrimSpace(string(key))
	}
	err = ignoreHidden(err)
	if err == nil {
		r.secrets[owner] = secret
	}
	return secret, err
}

// find calls found with each answer to a search. With no owner given, it looks among this user's records, and among
// those of each owner that the admins' folder lists for the job. It goes on after an error, and returns the first.
func (r *reader) find(s search, found func(answer) error) error {
	if s.Summaries != nil {
		return r.readBlock(s.Owner, s.Name.ID, *s.Summaries, found)
	}
	if s.Owner != "" {
		return r.read(s.Owner, s, found)
	}
	bucket := filepath.Dir(filepath.Join(r.dir, jobsDir, jobPath(s.Name)))
	entries, err := os.ReadDir(bucket)
	owners := map[string]bool{fmt.Sprint(os.Geteuid()): true}
	for _, entry := range entries {
		owner, isOfJob := strings.CutPrefix(entry.Name(), s.Name.String()+".")
		if isOfJob {
			owners[owner] = true
		}
	}
	packed, packErr := packedValues(filepath.Join(r.dir, jobsDir), ownersMember, s.Name)
	for _, owner := range packed {
		owners[owner] = true
	}
	err = cmp.Or(ignoreGone(err), packErr)
	for owner := range owners {
		readErr := r.read(owner, s, found)
		err = cmp.Or(err, readErr)
	}
	return err
}

// read searches one owner's folder. An array task's name may lead to several jobs.
func (r *reader) read(owner string, s search, found func(answer) error) error {
	secret, err := r.secret(owner)
	if secret == "" {
		return err
	}
	folder := filepath.Join(r.dir, recordsDir, secret)
	if s.Name.ArrayTask == "" {
		return r.readJob(folder, s.Name.ID, s, found)
	}
	jobs, err := jobsOfTask(folder, s.Name)
	for _, job := range jobs {
		readErr := r.readJob(folder, job, s, found)
		err = cmp.Or(err, readErr)
	}
	return err
}

// jobsOfTask gives the jobs that have had a task's name.
func jobsOfTask(folder string, task api.JobName) (jobs []uint32, _ error) {
	first := filepath.Join(folder, jobPath(task))
	target, firstErr := os.Readlink(first)
	more, moreErr := namesIn(first + moreSuffix)
	packed, packErr := packedValues(folder, tasksMember, task)
	for _, name := range slices.Concat([]string{filepath.Base(target)}, more, packed) {
		job, ok := parseID(name)
		if ok && !slices.Contains(jobs, job) {
			jobs = append(jobs, job)
		}
	}
	return jobs, cmp.Or(ignoreGone(firstErr), ignoreGone(moreErr), packErr)
}

// readJob searches one job's directory, and then its pack. A record that is in both is read from the directory.
func (r *reader) readJob(folder string, job uint32, s search, found func(answer) error) error {
	seen := map[string]bool{}
	looseErr := r.readLoose(filepath.Join(folder, jobPath(api.JobName{ID: job})), s, seen, found)
	packErr := withPack(folder, bucketOf(job), func(p *pack) error { return readPacked(p, job, s, seen, found) })
	return cmp.Or(looseErr, packErr)
}

// readLoose notes each file that it reads as seen. It goes on past a file that is damaged, and reports it.
func (r *reader) readLoose(jobDir string, s search, seen map[string]bool, found func(answer) error) error {
	files, err := r.files(jobDir, s)
	failure := ignoreGone(err)
	if s.Names && len(files) > 0 {
		for i, file := range files {
			files[i] = stepOfFile(file)
		}
		sendErr := found(answer{Steps: slices.Compact(files)})
		return cmp.Or(failure, sendErr)
	}
	for _, file := range files {
		var record api.Usage
		content, err := os.ReadFile(filepath.Join(jobDir, file))
		if err == nil {
			err = json.Unmarshal(content, &record)
		}
		if err == nil {
			seen[file] = true
			err = found(answer{Record: &record})
		}
		if ignoreGone(err) != nil {
			failure = fmt.Errorf("%s: %w", file, err)
		}
	}
	return failure
}

// files names the files in a job's directory that a search wants, by the cheapest way that is open.
func (r *reader) files(jobDir string, s search) (files []string, err error) {
	switch {
	case s.Any:
		return anyFile(jobDir)
	case len(s.Steps) == 0:
		return listFiles(jobDir, func([]byte) bool { return true })
	case s.Again && r.listed.jobDir == jobDir:
		return r.listed.of(s.Steps), nil
	case indexIsWhole(jobDir):
		files, err = indexedFiles(jobDir, s.Steps)
		if indexIsWhole(jobDir) { // or else packing has removed it meanwhile
			return files, err
		}
	case s.Again:
		r.listed, err = list(jobDir)
		return r.listed.of(s.Steps), err
	}
	wanted := map[string]bool{}
	for _, step := range s.Steps {
		wanted[step] = true
	}
	return listFiles(jobDir, func(step []byte) bool { return wanted[string(step)] })
}

func list(jobDir string) (listing, error) {
	files, err := listFiles(jobDir, func([]byte) bool { return true })
	if err != nil {
		return listing{}, err
	}
	listed := listing{jobDir, map[string][]string{}}
	for _, file := range files {
		step := stepOfFile(file)
		listed.files[step] = append(listed.files[step], file)
	}
	return listed, nil
}

func (l listing) of(steps api.Steps) (files []string) {
	for _, step := range steps {
		files = append(files, l.files[step]...)
	}
	return files
}

// anyFile names one record's file, if there is any.
func anyFile(jobDir string) ([]string, error) {
	dir, err := os.Open(jobDir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Close() }()
	for {
		names, err := dir.Readdirnames(1)
		switch {
		case errors.Is(err, io.EOF):
			return nil, nil
		case err != nil || strings.HasSuffix(names[0], fileSuffix):
			return names, err
		}
	}
}
