package archive

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	// draftPrefix begins the name of a file that a sidecar is writing, and abandonedAfter is how long that may take.
	draftPrefix    = ".draft-"
	abandonedAfter = 24 * time.Hour
	// ownPrefix begins the name of what packing or pruning is working on. Any that is there at the start is left over.
	ownPrefix = ".packing-"
)

// disk makes all the changes that packing and pruning make. The archive reads rightly between any two of them.
type disk struct {
	beforeChange func() // may be nil
}

func (d disk) change(do func() error) error {
	if d.beforeChange != nil {
		d.beforeChange()
	}
	return do()
}

// remove removes a file or a link, if it is there.
func (d disk) remove(path string) error {
	return ignoreMissing(d.change(func() error { return os.Remove(path) }))
}

func (d disk) removeAll(path string) error {
	return d.change(func() error { return os.RemoveAll(path) })
}

// removeIfEmpty leaves a folder to which a sidecar has added.
func (d disk) removeIfEmpty(dir string) error {
	err := d.change(func() error { return syscall.Rmdir(dir) })
	if err == nil || errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrNotExist) { // ENOTEMPTY is an ErrExist
		return nil
	}
	return &fs.PathError{Op: "remove", Path: dir, Err: err}
}

// removeLink removes a link unless it is needed. A sidecar makes a job's folder and then the links to it that are
// missing, so the link is put back if it has become needed by the time that it is gone.
func (d disk) removeLink(path string, needed func() bool) error {
	target, err := os.Readlink(path)
	if err != nil || needed() {
		return ignoreMissing(err)
	}
	if err := d.remove(path); err != nil || !needed() {
		return err
	}
	return d.change(func() error { return link(target, path) })
}

// removeIndex takes a job's index away in one step, so that nobody sees a part of it.
func (d disk) removeIndex(jobDir string) error {
	aside := filepath.Join(jobDir, ownPrefix+indexDir)
	if err := d.change(func() error { return os.Chmod(jobDir, 0o755) }); err != nil {
		return err
	}
	if err := d.change(func() error { return os.Rename(filepath.Join(jobDir, indexDir), aside) }); err != nil {
		return ignoreMissing(err)
	}
	return d.removeAll(aside)
}

// removeLeftovers removes those of a folder's files that a process was working on when it died.
func (d disk) removeLeftovers(dir string, names []string) error {
	var failures []error
	for _, name := range names {
		path := filepath.Join(dir, name)
		abandoned := strings.HasPrefix(name, draftPrefix) && olderThan(path, time.Now().Add(-abandonedAfter))
		if abandoned || strings.HasPrefix(name, ownPrefix) {
			failures = append(failures, d.removeAll(path))
		}
	}
	return errors.Join(failures...)
}

// replacePack puts what fill writes in a pack's place, and returns once that would survive a loss of power. If fill
// writes nothing, the pack is removed.
func (d disk) replacePack(dir string, old *pack, fill func(*packWriter) error) error {
	var draft *os.File
	err := d.change(func() (err error) {
		draft, err = os.CreateTemp(dir, ownPrefix)
		return err
	})
	if err != nil {
		return err
	}
	defer func() { _ = d.remove(draft.Name()) }()
	members, err := d.fillDraft(draft, fill)
	path := filepath.Join(dir, old.name)
	switch {
	case err != nil:
		return err
	case !old.isAt(path):
		return fmt.Errorf("%s was replaced meanwhile: pack and prune on only one host", old.name)
	case members == 0:
		err = d.remove(path)
	default:
		err = d.change(func() error { return os.Rename(draft.Name(), path) })
	}
	if err != nil {
		return err
	}
	return d.change(func() error { return syncDir(dir) })
}

// fillDraft closes the draft, whether or not it fails.
func (d disk) fillDraft(draft *os.File, fill func(*packWriter) error) (members int, _ error) {
	buffered := bufio.NewWriterSize(draft, partBytes)
	w := newPackWriter(buffered)
	steps := []func() error{
		func() error { return fill(w) },
		w.zip.Close,
		buffered.Flush,
		func() error { return draft.Chmod(0o444) }, // as for a record, the folders above decide who may read it
		draft.Sync,
	}
	for _, step := range steps {
		if err := d.change(step); err != nil {
			_ = draft.Close()
			return 0, err
		}
	}
	return w.members, draft.Close()
}

// isAt reports whether the path still leads to the pack as it was opened, or to nothing if there was none.
func (p *pack) isAt(path string) bool {
	now, err := os.Stat(path)
	if p.file == nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	then, thenErr := p.file.Stat()
	return err == nil && thenErr == nil && os.SameFile(now, then)
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	err = dir.Sync()
	if errors.Is(err, syscall.EINVAL) { // some file systems have no need of it
		return nil
	}
	return err
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// mayExist is false only if the path is known to be missing.
func mayExist(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func olderThan(path string, cutoff time.Time) bool {
	info, err := os.Lstat(path)
	return err == nil && info.ModTime().Before(cutoff)
}
