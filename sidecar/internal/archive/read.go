package archive

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// answerLimit is for each file.
const answerLimit = 5 * time.Second

// Reader reads as much of an archive as this user may. Its calls must not overlap.
type Reader struct {
	dir     string
	calls   chan func()
	hung    error
	secrets map[string]string // by owner; "" for one whose records are closed to us
}

// Open starts a reader. Root, who may be squashed, reads as the archive's owner.
func Open(dir string) (*Reader, error) {
	r := &Reader{dir: dir, calls: make(chan func()), secrets: map[string]string{}}
	go func() {
		runtime.LockOSThread()
		for call := range r.calls {
			call()
		}
	}()
	_, err := bounded(r, func() (none struct{}, err error) {
		info, err := os.Stat(dir)
		if err != nil || os.Geteuid() != 0 {
			return none, err
		}
		owner := info.Sys().(*syscall.Stat_t)
		return none, identity{int(owner.Uid), int(owner.Gid)}.assume()
	})
	if err != nil {
		r.Close()
		return nil, fmt.Errorf("the archive: %w", err)
	}
	return r, nil
}

// Close ends its thread.
func (r *Reader) Close() { close(r.calls) }

// bounded gives up on a mount that hangs, and does not try it again.
func bounded[T any](r *Reader, read func() (T, error)) (none T, _ error) {
	if r.hung != nil {
		return none, r.hung
	}
	var value T
	done := make(chan error, 1)
	r.calls <- func() { var err error; value, err = read(); done <- err }
	select {
	case err := <-done:
		return value, err
	case <-time.After(answerLimit):
		r.hung = fmt.Errorf("%s has not answered in %s", r.dir, answerLimit)
		return none, r.hung
	}
}

func closed(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)
}

// names lists a directory. One that is missing, or not ours to see, is empty.
func (r *Reader) names(dir string) ([]string, error) {
	entries, err := bounded(r, func() ([]fs.DirEntry, error) { return os.ReadDir(dir) })
	if closed(err) {
		return nil, nil
	}
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

func (r *Reader) secret(owner string) (string, error) {
	if secret, ok := r.secrets[owner]; ok {
		return secret, nil
	}
	secret, err := bounded(r, func() (string, error) {
		secret, err := os.Readlink(filepath.Join(r.dir, usersDir, owner))
		if err == nil || owner != fmt.Sprint(os.Geteuid()) {
			return secret, err
		}
		key, err := os.ReadFile(filepath.Join(r.dir, keysDir, owner))
		return strings.TrimSpace(string(key)), err
	})
	if err != nil && !closed(err) {
		return "", err
	}
	r.secrets[owner] = secret
	return secret, nil
}

// Job gives the records of a job and its steps, whoever's it is.
func (r *Reader) Job(name api.JobName) ([]api.Usage, error) {
	indexed, err := r.names(filepath.Dir(filepath.Join(r.dir, jobsDir, jobPath(name))))
	if err != nil {
		return nil, err
	}
	owners := map[string]bool{fmt.Sprint(os.Geteuid()): true}
	for _, entry := range indexed {
		if owner, ok := strings.CutPrefix(entry, name.String()+"."); ok {
			owners[owner] = true
		}
	}
	var all []api.Usage
	for owner := range owners {
		records, err := r.read(owner, name, "")
		if all = append(all, records...); err != nil {
			return all, err
		}
	}
	return all, nil
}

// One gives the records of one step, or with "", of the job itself, whose owner is known.
func (r *Reader) One(uid, job uint32, step string) ([]api.Usage, error) {
	return r.read(ownerName(&uid), api.JobName{ID: job}, filePrefix(step))
}

func (r *Reader) read(owner string, name api.JobName, prefix string) (records []api.Usage, _ error) {
	secret, err := r.secret(owner)
	if secret == "" {
		return nil, err
	}
	dir := filepath.Join(r.dir, recordsDir, secret, jobPath(name))
	files, err := r.names(dir)
	for _, file := range files {
		if !strings.HasPrefix(file, prefix) || !strings.HasSuffix(file, ".json") {
			continue
		}
		content, err := bounded(r, func() ([]byte, error) { return os.ReadFile(filepath.Join(dir, file)) })
		var record api.Usage
		if err == nil {
			err = json.Unmarshal(content, &record)
		}
		if err != nil { // a message can be passed around, so it leaves out the secret
			return records, fmt.Errorf("the archive's %s/%s: %w", name, file, cause(err))
		}
		records = append(records, record)
	}
	return records, cause(err)
}
