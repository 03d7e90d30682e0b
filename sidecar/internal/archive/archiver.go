package archive

import (
	"context"
	"errors"
	"fmt"
	"os/user"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/store"
)

const (
	batch      = 200
	retryEvery = 5 * time.Second
	hungAfter  = 10 * time.Second
)

// Settings are the [archive] section, and the group that may see every job.
type Settings struct{ Dir, User, Group string }

// Totals are what everyone may know of a node.
type Totals struct {
	Node              string    `json:"node"`
	Updated           time.Time `json:"updated"`
	JobJoules         float64   `json:"job_joules"`
	UnallocatedJoules float64   `json:"unallocated_joules"`
}

// Archiver copies the store's records, in order. Nothing waits for it, and the store remembers how far
// it has got.
type Archiver struct {
	settings Settings
	store    *store.Store
	log      *zap.Logger

	mu        sync.Mutex
	through   uint64    // the sequence number of the last record copied
	busySince time.Time // of the write in progress
	problem   string
}

// New prepares an archiver.
func New(settings Settings, from *store.Store, log *zap.Logger) *Archiver {
	return &Archiver{settings: settings, store: from, log: log}
}

// Status says how it is doing.
func (a *Archiver) Status() *api.Archive {
	stored := a.store.Status().Stored
	a.mu.Lock()
	defer a.mu.Unlock()
	status := &api.Archive{Dir: a.settings.Dir, Backlog: stored - min(stored, a.through), Problem: a.problem}
	if waited := time.Since(a.busySince); !a.busySince.IsZero() && waited > hungAfter {
		status.Problem = fmt.Sprintf("it has not answered for %s", waited.Round(time.Second))
	}
	return status
}

// Run copies until the context ends, or for ever if the mount hangs.
func (a *Archiver) Run(ctx context.Context, gpus func() []api.GPU) {
	runtime.LockOSThread() // the thread ends with us, and its identity with it
	var w *writer
	for {
		var err error
		if w == nil {
			w, err = a.open()
		}
		for more := err == nil; more && ctx.Err() == nil; {
			more, err = a.copyBatch(w, gpus)
		}
		a.report(err)
		wake, retry := a.store.Written(), (<-chan time.Time)(nil)
		if err != nil {
			w, wake, retry = nil, nil, time.After(retryEvery)
		}
		select {
		case <-ctx.Done():
			return
		case <-wake:
		case <-retry:
		}
	}
}

func (a *Archiver) open() (*writer, error) {
	service, err := user.Lookup(a.settings.User)
	if err != nil {
		return nil, fmt.Errorf("archive.user: %w", err)
	}
	w := &writer{dir: a.settings.Dir, admins: -1}
	w.service.uid, _ = strconv.Atoi(service.Uid)
	w.service.gid, _ = strconv.Atoi(service.Gid)
	if a.settings.Group != "" {
		group, err := user.LookupGroup(a.settings.Group)
		if err != nil {
			return nil, fmt.Errorf("access.group: %w", err)
		}
		w.admins, _ = strconv.Atoi(group.Gid)
	}
	through, _ := a.store.Copied(w.dir)
	return w, a.watched(through, w.prepare)
}

func (a *Archiver) copyBatch(w *writer, gpus func() []api.GPU) (more bool, err error) {
	var totals Totals
	copied, err := a.store.Copy(w.dir, batch, func(sequence uint64, record api.Usage) error {
		totals.Node = record.Node
		return a.watched(sequence-1, func() error { return w.add(record) })
	})
	through, _ := a.store.Copied(w.dir)
	if copied == 0 || err != nil {
		return false, err
	}
	totals.Updated = time.Now().UTC()
	for _, g := range gpus() {
		totals.JobJoules, totals.UnallocatedJoules = totals.JobJoules+g.JobJoules, totals.UnallocatedJoules+g.UnallocatedJoules
	}
	err = a.watched(through, func() error { return w.addTotals(totals) })
	return err == nil, err
}

// watched lets Status see a write that hangs.
func (a *Archiver) watched(through uint64, write func() error) error {
	set := func(since time.Time) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.through, a.busySince = through, since
	}
	set(time.Now())
	defer set(time.Time{})
	return write()
}

// report names no path, which could hold a secret: every user can read the status.
func (a *Archiver) report(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err != nil && a.problem == "" {
		a.log.Error("cannot archive; will catch up later", zap.String("dir", a.settings.Dir), zap.Error(err))
	} else if err == nil && a.problem != "" {
		a.log.Info("archiving again", zap.String("dir", a.settings.Dir))
	}
	if a.problem = ""; err != nil {
		a.problem = cause(err).Error()
	}
}

func cause(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}
