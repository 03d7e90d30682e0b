// Package store keeps the running state and the finished records in one bbolt file.
//
// Accounting never waits for it. Writes happen in the background, and while the disk fails, records
// wait in memory.
package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/governor"
	"github.com/stepwatt/stepwatt/sidecar/internal/ledger"
	"github.com/stepwatt/stepwatt/sidecar/internal/meter"
)

const (
	fileName   = "state.db"
	retryEvery = 2 * time.Second
	closeWait  = 3 * time.Second // for a disk that hangs
	maxWaiting = 100_000         // records; beyond it the oldest are dropped
)

// State is all that a sidecar needs to go on where the last one stopped.
type State struct {
	BootID  string                `json:"boot_id"` // times and marks mean nothing in another boot
	Ledger  *ledger.Ledger        `json:"ledger"`
	Marks   map[string]meter.Mark `json:"marks"`
	History governor.History      `json:"history,omitempty"`
}

func emptyState() State { return State{Ledger: ledger.New()} }

// Retention limits the finished records. The oldest go first.
type Retention struct {
	Age   time.Duration
	Bytes int64
}

// Store is safe for concurrent use.
type Store struct {
	path    string
	log     *zap.Logger
	initial State
	wake    chan struct{}
	written chan struct{}
	closing chan struct{}
	closed  chan struct{}

	mu      sync.Mutex
	file    *file // nil while it cannot be opened; only the writer changes it
	keep    Retention
	state   []byte // not yet written, if not nil
	waiting []ledger.Record
	writing []ledger.Record
	damage  error // found by a reader, for the writer to deal with
	status  api.Store
}

// Open never fails: a problem shows in Status, and the file is tried again at each write.
func Open(dir string, keep Retention, log *zap.Logger) *Store {
	return OpenDamaged(dir, keep, log, nil)
}

// OpenDamaged is Open, after setting aside a file that is known to have this damage.
func OpenDamaged(dir string, keep Retention, log *zap.Logger, damage error) *Store {
	s := &Store{
		path: filepath.Join(dir, fileName), log: log, keep: keep, initial: emptyState(),
		wake: make(chan struct{}, 1), written: make(chan struct{}, 1), closing: make(chan struct{}), closed: make(chan struct{}),
	}
	s.status.Path = s.path
	var err error
	if damage != nil {
		if err = s.setAside(damage); err != nil {
			s.damage = fmt.Errorf("%w: %w", errCorrupt, damage)
		}
	}
	if err == nil {
		if s.initial, err = s.open(); err != nil {
			s.initial = s.salvage()
		}
	}
	s.report(err)
	go s.run()
	return s
}

// State is what the file held when it was opened.
func (s *Store) State() State { return s.initial }

// Configure changes the retention, from the next write on.
func (s *Store) Configure(keep Retention) { s.locked(func() { s.keep = keep }) }

// Put queues the state, as it is now, and the records that have been finished since the last Put.
func (s *Store) Put(state State, records []ledger.Record) {
	encoded, err := seal(state)
	if err != nil {
		s.report(err)
		return
	}
	s.locked(func() {
		s.state = encoded
		s.queue(append(s.waiting, records...))
	})
	notify(s.wake)
}

func (s *Store) queue(records []ledger.Record) {
	s.waiting = records
	if excess := len(s.waiting) - maxWaiting; excess > 0 {
		s.waiting, s.status.Dropped = s.waiting[excess:], s.status.Dropped+excess
	}
}

func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Records hands over those of a job that are safely on disk, oldest first. No transaction is open while
// they are taken, and a job can have tens of thousands.
func (s *Store) Records(name api.JobName, take func(ledger.Record)) error {
	f, err := s.opened()
	for next := indexPrefix(name); err == nil && next != nil; {
		var records []ledger.Record
		records, next, err = f.records(name, next)
		for _, record := range records {
			take(record)
		}
	}
	s.suspect(err)
	return err
}

// Waiting returns those of a job that are not known to be on disk yet.
func (s *Store) Waiting(name api.JobName) (records []ledger.Record) {
	var queues [2][]ledger.Record // only ever appended to
	s.locked(func() { queues = [2][]ledger.Record{s.writing, s.waiting} })
	for _, queue := range queues {
		for _, record := range queue {
			if record.Is(name) {
				records = append(records, record)
			}
		}
	}
	return records
}

func (s *Store) opened() (f *file, err error) {
	s.locked(func() {
		if f = s.file; f == nil {
			err = fmt.Errorf("%s: %s", s.path, s.status.Problem)
		}
	})
	return f, err
}

// suspect passes any damage that a reader has found to the writer.
func (s *Store) suspect(err error) {
	if errors.Is(err, errCorrupt) {
		s.locked(func() { s.damage = err })
		notify(s.wake)
	}
}

// Status says how the store is doing.
func (s *Store) Status() (status api.Store) {
	s.locked(func() { status, status.Waiting = s.status, len(s.waiting) })
	return status
}

// Close writes what is queued, if it can.
func (s *Store) Close() {
	close(s.closing)
	select {
	case <-s.closed:
	case <-time.After(closeWait):
		s.log.Error("the state file was still being written at exit", zap.String("path", s.path))
	}
}

func (s *Store) run() {
	defer close(s.closed)
	defer s.closeFile()
	var retry <-chan time.Time
	for stopping := false; !stopping; {
		select {
		case <-s.wake:
			if retry != nil {
				continue
			}
		case <-retry:
		case <-s.closing:
			stopping = true
		}
		err := s.flush()
		if errors.Is(err, errCorrupt) {
			if err = s.setAside(err); err == nil {
				err = s.flush()
			}
		}
		if retry = nil; err != nil {
			retry = time.After(retryEvery)
		}
		s.report(err)
	}
}

func (s *Store) flush() error {
	var damage error
	if s.locked(func() { damage = s.damage }); damage != nil {
		return damage
	}
	if s.file == nil {
		if _, err := s.open(); err != nil {
			return err
		}
	}
	var state []byte
	var records []ledger.Record
	var keep Retention
	s.locked(func() {
		state, records, keep = s.state, s.waiting, s.keep
		s.state, s.waiting, s.writing = nil, nil, records
	})
	if state == nil {
		return nil
	}

	stored, err := s.file.write(state, records, keep)
	s.locked(func() {
		if s.writing = nil; err == nil {
			s.status.Stored = stored
			notify(s.written)
			return
		}
		if s.queue(append(records, s.waiting...)); s.state == nil {
			s.state = state
		}
	})
	return err
}

// open opens the file, or a new one in place of a corrupt one. A newer release's is left as it is.
func (s *Store) open() (State, error) {
	state, err := s.openOnce()
	if errors.Is(err, errCorrupt) {
		if err = s.setAside(err); err == nil {
			return s.openOnce()
		}
	}
	return state, err
}

func (s *Store) openOnce() (State, error) {
	if err := os.MkdirAll(filepath.Dir(s.path), 0o700); err != nil {
		return State{}, err
	}
	f, err := openFile(s.path)
	if err != nil {
		return State{}, err
	}
	state, stored, err := f.load()
	if err != nil {
		_ = f.db.Close()
		return State{}, err
	}
	s.locked(func() { s.file, s.status.Stored = f, stored })
	return state, nil
}

// salvage reads the state from a file that cannot be written.
func (s *Store) salvage() State {
	if f, err := openExisting(s.path, true); err == nil {
		defer func() { _ = f.db.Close() }()
		if state, _, err := f.load(); err == nil {
			return state
		}
	}
	return emptyState()
}

func (s *Store) setAside(cause error) error {
	s.closeFile()
	aside := fmt.Sprintf("%s.corrupt-%s", s.path, time.Now().UTC().Format("20060102T150405.000Z"))
	if err := os.Rename(s.path, aside); err != nil {
		return fmt.Errorf("%w, and it cannot be set aside: %w", cause, err)
	}
	s.log.Error("set the state file aside", zap.String("path", aside), zap.Error(cause))
	s.locked(func() { s.status.SetAside, s.damage = aside, nil })
	return nil
}

func (s *Store) closeFile() {
	var f *file
	if s.locked(func() { f, s.file = s.file, nil }); f != nil {
		closed := make(chan struct{})
		go func() { _ = f.db.Close(); close(closed) }()
		select {
		case <-closed:
		case <-time.After(time.Second): // after a panic, bbolt may never give up its lock
		}
	}
}

func (s *Store) report(err error) {
	var problem string
	if err != nil {
		problem = err.Error()
	}
	var size int64
	if info, err := os.Stat(s.path); err == nil {
		size = info.Size()
	}
	s.locked(func() {
		if problem != "" && s.status.Problem == "" {
			s.log.Error("cannot store; accounting goes on in memory", zap.String("path", s.path), zap.Error(err))
		} else if problem == "" && s.status.Problem != "" {
			s.log.Info("storing again", zap.String("path", s.path))
		}
		s.status.Problem, s.status.Bytes = problem, size
	})
}

func (s *Store) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}
