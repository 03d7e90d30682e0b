package archive

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// writer adds to an archive, as the writers of other nodes may at the same time. It runs in a worker, which acts as
// the service user.
type writer struct {
	dir     string
	service identity
	admins  int               // the gid that may read every record, or -1 for none
	secrets map[string]string // by owner, once their key is in place
}

func (w *writer) path(elements ...string) string {
	return filepath.Join(w.dir, filepath.Join(elements...))
}

func (w *writer) lookUp(settings Settings) error {
	service, err := user.Lookup(settings.User)
	if err != nil {
		return fmt.Errorf("archive.user: %w", err)
	}
	w.dir = settings.Dir
	w.admins = -1
	w.service.uid, _ = strconv.Atoi(service.Uid)
	w.service.gid, _ = strconv.Atoi(service.Gid)
	if settings.Group != "" {
		group, err := user.LookupGroup(settings.Group)
		if err != nil {
			return fmt.Errorf("access.group: %w", err)
		}
		w.admins, _ = strconv.Atoi(group.Gid)
	}
	return nil
}

// prepare takes on the service user's identity, checks the archive's directory, and makes the folders in it. It never
// makes that directory itself, whose absence may mean that it is not mounted.
func (w *writer) prepare(settings Settings) error {
	if err := w.lookUp(settings); err != nil {
		return err
	}
	if err := w.service.assume(); err != nil {
		return err
	}
	return w.makeFolders()
}

func (w *writer) makeFolders() error {
	info, err := os.Stat(w.dir)
	if err != nil {
		return err
	}
	owner := int(info.Sys().(*syscall.Stat_t).Uid)
	othersCanWrite := info.Mode()&0o022 != 0
	if owner != w.service.uid || othersCanWrite {
		return fmt.Errorf("it must belong to uid %d, with mode 755", w.service.uid)
	}
	adminMode := fs.FileMode(0o700)
	if w.admins >= 0 {
		adminMode = 0o750
	}
	folders := []struct {
		name string
		mode fs.FileMode
	}{
		{keysDir, 0o771},    // the group can write, for giveKey
		{recordsDir, 0o711}, // no user can list the secret names
		{totalsDir, 0o755},
		{adminDir, adminMode},
		{usersDir, 0o755},
		{jobsDir, 0o755},
	}
	for _, folder := range folders {
		if err := makeDir(w.path(folder.name), folder.mode); err != nil {
			return err
		}
	}
	w.secrets = map[string]string{}
	if w.admins < 0 {
		return nil
	}
	// A folder's owner can give it only to a group that the owner is in.
	inAdminGroup := identity{w.service.uid, w.admins}
	return w.service.runAs(inAdminGroup, func() error { return os.Chown(w.path(adminDir), -1, w.admins) })
}

// makeDir makes a directory unless it is there. It then sets the mode, so that the umask has no effect.
func makeDir(path string, mode fs.FileMode) error {
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return os.Chmod(path, mode)
}

// link makes a symbolic link, unless something is at the path already.
func link(target, path string) error {
	if err := os.Symlink(target, path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// writeDraft writes a file under a temporary name, for the caller to rename.
func writeDraft(dir string, content []byte, mode fs.FileMode) (path string, err error) {
	file, err := os.CreateTemp(dir, ".draft-")
	if err != nil {
		return "", err
	}
	_, writeErr := file.Write(content)
	chmodErr := file.Chmod(mode)
	syncErr := file.Sync()
	closeErr := file.Close()
	err = errors.Join(writeErr, chmodErr, syncErr, closeErr)
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return file.Name(), err
}

func writeJSON(path string, value any) error {
	content, err := json.Marshal(value)
	if err != nil {
		return err
	}
	drafted, err := writeDraft(filepath.Dir(path), append(content, '\n'), 0o444)
	if err != nil {
		return err
	}
	return os.Rename(drafted, path)
}

// secret gives the name of a user's folder, and makes sure of the folder and the user's key. The first node to link a
// name for the user decides it for all.
func (w *writer) secret(uid *uint32) (string, error) {
	owner := ownerName(uid)
	secret, known := w.secrets[owner]
	if known {
		return secret, nil
	}
	if err := link(rand.Text(), w.path(usersDir, owner)); err != nil {
		return "", err
	}
	secret, err := os.Readlink(w.path(usersDir, owner))
	if err != nil {
		return "", err
	}
	if err := makeDir(w.path(recordsDir, secret), 0o755); err != nil {
		return "", err
	}
	// A user who is over their quota must not hold up the archive. If the key fails, their next record tries again.
	var keyErr error
	if uid != nil && *uid != 0 {
		keyErr = w.giveKey(int(*uid), secret)
	}
	if keyErr == nil {
		w.secrets[owner] = secret
	}
	return secret, nil
}

// giveKey writes a user's key file. It acts as that user, since only root could give a file away. It never reads the
// old key, which the user may have changed.
func (w *writer) giveKey(uid int, secret string) error {
	var drafted string
	err := w.service.runAs(identity{uid, w.service.gid}, func() (err error) {
		drafted, err = writeDraft(w.path(keysDir), []byte(secret+"\n"), 0o400)
		return err
	})
	if err != nil {
		return err
	}
	return os.Rename(drafted, w.path(keysDir, fmt.Sprint(uid)))
}

// add writes a record into its owner's folder. Adding it again changes nothing. It starts over if a folder that it
// needs is removed meanwhile, as packing and pruning do to empty ones.
func (w *writer) add(record api.Usage) (err error) {
	const tries = 8 // more than the folders of one record, each of which a run removes at most once
	for range tries {
		err = w.tryToAdd(record)
		if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ESTALE) {
			break
		}
	}
	return err
}

func (w *writer) tryToAdd(record api.Usage) error {
	secret, err := w.secret(record.UID)
	if err != nil {
		return err
	}
	job := api.JobName{ID: record.Job}
	names := []api.JobName{job}
	// Only a batch step has its array task from Slurm itself.
	arrayTask, err := api.ParseJobName(record.Ran().ArrayTask)
	if err == nil && record.Step == "batch" {
		names = append(names, arrayTask)
	}
	for _, name := range names {
		if err := w.addName(name, job, ownerName(record.UID), secret); err != nil {
			return err
		}
	}
	jobDir := w.path(recordsDir, secret, jobPath(job))
	if err := writeJSON(filepath.Join(jobDir, fileName(record)), record); err != nil {
		return err
	}
	return addToIndex(jobDir, fileName(record))
}

// addName makes one of a job's names lead to the job's directory, both in its owner's folder and in the admins'.
func (w *writer) addName(name, job api.JobName, owner, secret string) error {
	forOwner := w.path(recordsDir, secret, jobPath(name))
	forAdmins := w.path(jobsDir, jobPath(name)+"."+owner)
	ownerErr := makeDir(filepath.Dir(forOwner), 0o755)
	adminErr := makeDir(filepath.Dir(forAdmins), 0o755)
	if err := errors.Join(ownerErr, adminErr); err != nil {
		return err
	}
	if name == job {
		ownerErr = makeJobDir(forOwner)
	} else {
		ownerErr = linkTask(forOwner, job)
	}
	adminErr = link(filepath.Join("../../..", recordsDir, secret, jobPath(job)), forAdmins)
	return errors.Join(ownerErr, adminErr)
}

// linkTask links an array task's name to its job. Ids are reused, so the name may lead to another job already. The
// link then goes into the name's ".more" directory.
func linkTask(path string, job api.JobName) error {
	target := filepath.Join("..", jobPath(job))
	if err := link(target, path); err != nil {
		return err
	}
	first, err := os.Readlink(path)
	if err != nil || first == target {
		return err
	}
	if err := makeDir(path+moreSuffix, 0o755); err != nil {
		return err
	}
	return link(filepath.Join("..", target), filepath.Join(path+moreSuffix, job.String()))
}

// addTotals writes a node's totals. The first cluster to use a node's name gets NODE.json, and any other gets
// NODE@CLUSTER.json.
func (w *writer) addTotals(totals Totals) error {
	plain := w.path(totalsDir, url.PathEscape(totals.Node))
	var there Totals
	content, _ := os.ReadFile(plain + fileSuffix) // a file that cannot be read belongs to no cluster
	_ = json.Unmarshal(content, &there)
	if there.Cluster != "" && totals.Cluster != "" && there.Cluster != totals.Cluster {
		return writeJSON(plain+"@"+url.PathEscape(totals.Cluster)+fileSuffix, totals)
	}
	return writeJSON(plain+fileSuffix, totals)
}
