package archive

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

type search struct {
	Name   api.JobName
	Owner  string // "" for any
	Prefix string // of the files' names
}

// reader runs in a worker.
type reader struct {
	dir     string
	secrets map[string]string // by owner; "" for one whose records are closed to us
}

// prepare has root, who may be squashed, read as the archive's owner.
func (r *reader) prepare(dir string) error {
	info, err := os.Stat(dir)
	if r.dir = dir; err != nil || os.Geteuid() != 0 {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	return identity{int(owner.Uid), int(owner.Gid)}.assume()
}

// unlessClosed takes what is missing, or not ours to see, for empty.
func unlessClosed(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return err
}

func (r *reader) secret(owner string) (string, error) {
	if secret, ok := r.secrets[owner]; ok {
		return secret, nil
	}
	secret, err := os.Readlink(filepath.Join(r.dir, usersDir, owner))
	if err != nil && owner == fmt.Sprint(os.Geteuid()) {
		var key []byte
		key, err = os.ReadFile(filepath.Join(r.dir, keysDir, owner))
		secret = strings.TrimSpace(string(key))
	}
	if err = unlessClosed(err); err == nil {
		r.secrets[owner] = secret
	}
	return secret, err
}

func (r *reader) find(s search, found func(api.Usage) error) error {
	if s.Owner != "" {
		return r.read(s.Owner, s, found)
	}
	indexed, err := os.ReadDir(filepath.Dir(filepath.Join(r.dir, jobsDir, jobPath(s.Name))))
	owners := map[string]bool{fmt.Sprint(os.Geteuid()): true}
	for _, entry := range indexed {
		if owner, ok := strings.CutPrefix(entry.Name(), s.Name.String()+"."); ok {
			owners[owner] = true
		}
	}
	err = unlessClosed(err)
	for owner := range owners {
		err = cmp.Or(err, r.read(owner, s, found))
	}
	return err
}

// read goes on past a file that is damaged.
func (r *reader) read(owner string, s search, found func(api.Usage) error) error {
	secret, err := r.secret(owner)
	if secret == "" {
		return err
	}
	dir := filepath.Join(r.dir, recordsDir, secret, jobPath(s.Name))
	files, failure := os.ReadDir(dir)
	for _, file := range files {
		if !strings.HasPrefix(file.Name(), s.Prefix) || !strings.HasSuffix(file.Name(), ".json") {
			continue
		}
		var record api.Usage
		content, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if err == nil {
			err = json.Unmarshal(content, &record)
		}
		if err == nil {
			err = found(record)
		}
		if err != nil {
			failure = fmt.Errorf("%s: %w", file.Name(), err)
		}
	}
	return unlessClosed(failure)
}
