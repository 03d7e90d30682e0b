package archive

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// lockFile is held while the archive is packed or pruned. Only the archive's user can open it.
const lockFile = adminDir + "/lock"

// Outcome is what was packed or pruned.
type Outcome struct {
	Jobs, Records int
	// NodeFiles counts the other files that were pruned: those of silent nodes, and of months of history.
	NodeFiles int
	// Problems counts what had to be left as it was.
	Problems int
}

// Options say what to pack or prune.
type Options struct {
	Before time.Time // jobs that ended before it
	DryRun bool      // change nothing, and only count
	Warn   func(problem string)
}

// Pack moves the records of old jobs from their files into packs. It may run beside sidecars and readers, and be
// killed at any time.
func Pack(dir string, options Options) (Outcome, error) {
	return (&tidier{dir: dir, Options: options}).run()
}

// Prune deletes the records of old jobs, packed or not. It is as safe as Pack.
func Prune(dir string, options Options) (Outcome, error) {
	return (&tidier{dir: dir, Options: options, prunes: true}).run()
}

// tidier packs or prunes an archive.
type tidier struct {
	Options
	disk
	dir     string
	prunes  bool
	secrets map[string]string // by owner
	changed map[uint32]bool   // the numbers of the packs whose owners the admins' packs must learn
	outcome Outcome
}

// asOwner runs f as the archive's user. Root takes on that identity, since the file system may squash root.
func asOwner(dir string, f func() error) error {
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	stat := info.Sys().(*syscall.Stat_t)
	if os.Geteuid() == int(stat.Uid) {
		return f()
	}
	if os.Geteuid() != 0 {
		return fmt.Errorf("%s belongs to uid %d: run this as that user, or as root", dir, stat.Uid)
	}
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // the thread ends with the goroutine, and the identity with it
		err := identity{int(stat.Uid), int(stat.Gid)}.assume()
		if err == nil {
			err = f()
		}
		done <- err
	}()
	return <-done
}

// readSecrets gives the name of each owner's folder.
func readSecrets(dir string) (map[string]string, error) {
	owners, err := namesIn(filepath.Join(dir, usersDir))
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%s has no %s: it is not mounted, or no sidecar has written to it", dir, usersDir)
	}
	secrets := map[string]string{}
	for _, owner := range owners {
		secret, linkErr := os.Readlink(filepath.Join(dir, usersDir, owner))
		if linkErr == nil && secret == filepath.Base(secret) && !strings.HasPrefix(secret, ".") {
			secrets[owner] = secret
		}
	}
	return secrets, err
}

func (t *tidier) run() (Outcome, error) {
	err := asOwner(t.dir, t.tidy)
	return t.outcome, err
}

func (t *tidier) tidy() (err error) {
	if t.secrets, err = readSecrets(t.dir); err != nil {
		return err
	}
	if !t.DryRun {
		lock, err := t.lock()
		if err != nil {
			return err
		}
		defer unlock(lock)
		if t.secrets, err = readSecrets(t.dir); err != nil { // whoever had the lock may have known more owners
			return err
		}
	}
	t.changed = map[uint32]bool{}
	for _, owner := range slices.Sorted(maps.Keys(t.secrets)) {
		t.tidyOwner(owner)
	}
	if t.prunes {
		t.pruneNodeFiles()
	}
	if !t.DryRun {
		t.tidyAdmins()
	}
	return nil
}

// lock lasts until unlock, or until the process dies.
func (t *tidier) lock() (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(t.dir, lockFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if err == nil {
		return file, nil
	}
	_ = file.Close()
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, fmt.Errorf("%s is being packed or pruned already", t.dir)
	}
	return nil, fmt.Errorf("cannot lock %s, so mount its file system with flock: %w", file.Name(), err)
}

// unlock does not leave it to Close, since a child that is being started has a copy of the file for a moment.
func unlock(lock *os.File) {
	_ = unix.Flock(int(lock.Fd()), unix.LOCK_UN)
	_ = lock.Close()
}

func (t *tidier) folderOf(owner string) string {
	return filepath.Join(t.dir, recordsDir, t.secrets[owner])
}

// check reports a problem, if there is one, and says whether all is well.
func (t *tidier) check(err error) bool {
	if err == nil {
		return true
	}
	t.outcome.Problems++
	t.Warn(withoutSecrets(err, t.secrets))
	return false
}

// withoutSecrets names each folder by its owner, since the text may end up in a log.
func withoutSecrets(err error, secrets map[string]string) string {
	text := strings.ReplaceAll(err.Error(), "\n", "; ")
	for owner, secret := range secrets {
		text = strings.ReplaceAll(text, secret, "[folder of uid "+owner+"]")
	}
	return text
}

// packsIn gives the buckets that have a folder here, under the number of their pack. Each pack that is here has an
// entry too.
func (t *tidier) packsIn(dir string) map[uint32][]uint32 {
	names, err := namesIn(dir)
	t.check(ignoreMissing(err))
	t.clear(dir, names)
	packs := map[uint32][]uint32{}
	for _, name := range names {
		bucket, isBucket := parseID(name)
		number, isPack := packNumber(name)
		if isBucket {
			packs[packOf(bucket)] = append(packs[packOf(bucket)], bucket)
		} else if isPack && packs[number] == nil {
			packs[number] = []uint32{}
		}
	}
	return packs
}

func (t *tidier) clear(dir string, names []string) {
	if !t.DryRun {
		t.check(t.removeLeftovers(dir, names))
	}
}

// union gives the distinct numbers in order.
func union(lists ...[]uint32) []uint32 {
	all := slices.Concat(lists...)
	slices.Sort(all)
	return slices.Compact(all)
}

func keysOf[V any](m map[uint32]V) []uint32 { return slices.Sorted(maps.Keys(m)) }

func sortedPairs(pairs []pair) []pair {
	slices.SortFunc(pairs, func(a, b pair) int {
		return slices.Compare([]string{a.name, a.value}, []string{b.name, b.value})
	})
	return slices.Compact(pairs)
}
