// Package confcache keeps Slurm's configuration as slurmd last read it.
package confcache

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
	"github.com/stepwatt/stepwatt/sidecar/wire"
)

// These limits are on the real clock, and count from the start of the read.
const (
	freshWait      = 500 * time.Millisecond // for a step that has an earlier copy to go on with
	hungAfter      = 3 * time.Second
	retryConfEvery = 5 * time.Second
)

const copiesKept = 8 // for steps that are older than the running slurmd

// Cache keeps Slurm's configuration as slurmd has it: edits count only once slurmd has read them.
// Slurm's files may be on a mount that hangs, so only goroutines of their own touch them.
type Cache struct {
	slurmdStamp string // a file that the plugin writes whenever slurmd loads it
	log         *zap.Logger

	watch     stampWatch
	restoring sync.Once
	storing   sync.Mutex // held while the copies are written, and taken before mu

	// mu guards the fields below, and all that they point to. None of Slurm's files is read under it.
	mu       sync.Mutex
	looked   bool // at the stamp, at least once
	slurmd   slurmdStart
	search   *Task                  // the search for GPUs, since slurmd's start
	guess    *Task                  // the search for slurm.conf, if its path was not given
	sources  map[string]*confSource // by path
	reported string                 // the problem that was logged last
}

// slurmdStart is one start or reconfiguration of slurmd. It is the zero value if there is no stamp.
type slurmdStart struct {
	id    string
	at    time.Duration // by wire.Now
	stamp fs.FileInfo
}

// confSource is one slurm.conf. Its exported fields are stored.
type confSource struct {
	Named  bool        `json:"named"`  // by a step or the administrator, so it is no guess
	Copies []*confCopy `json:"copies"` // oldest first

	read    *Task
	readFor string // the id of slurmd's start
	err     error
}

// confCopy is the text of the files at one time.
type confCopy struct {
	*slurm.ConfFiles
	Since  time.Duration `json:"since"`  // slurmd's first start with it, by wire.Now
	Slurmd string        `json:"slurmd"` // the id of the latest

	nodes map[string]parser             // by node name
	names func() (cluster, node string) // set once, before any call; only the first does any work
}

// parser gives one node's part of a copy. Only its first call does any work.
type parser func() (*slurm.NodeConf, error)

// Task is work that may never end.
type Task struct {
	began time.Time
	done  chan struct{}
}

func startTask(work func()) *Task {
	t := &Task{began: time.Now(), done: make(chan struct{})}
	go func() {
		defer close(t.done)
		work()
	}()
	return t
}

func (t *Task) running() bool {
	if t == nil {
		return false
	}
	select {
	case <-t.done:
		return false
	default:
		return true
	}
}

// Wait returns once the task is done, or is this old. The task may be nil.
func (t *Task) Wait(age time.Duration) {
	if t.running() {
		select {
		case <-t.done:
		case <-time.After(age - time.Since(t.began)):
		}
	}
}

// New makes a cache that goes by this stamp, or by none if the path is empty. It reads nothing yet.
func New(slurmdStamp string, log *zap.Logger) *Cache {
	return &Cache{slurmdStamp: slurmdStamp, log: log}
}

// WatchStamp has the function called whenever slurmd writes its stamp. Call it regularly: a watch ends when
// the stamp's directory is removed, and only then does another call start a new one.
func (c *Cache) WatchStamp(written func()) { c.watch.keep(c.slurmdStamp, written) }

// Problem says why Slurm's configuration may not be as slurmd has it, or is "". It reads none of Slurm's files.
func (c *Cache) Problem() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.problemLocked()
}

// CheckStamp looks at slurmd's stamp, which is on a file system in memory. If slurmd has started anew since the
// last call, it starts the search. It gives the latest search, or nil. It must come before Refresh and Load.
func (c *Cache) CheckStamp(search func()) *Task {
	c.restoring.Do(func() { c.restore() })
	c.mu.Lock()
	defer c.mu.Unlock()
	var slurmd slurmdStart
	if stamp, err := os.Stat(c.slurmdStamp); err == nil {
		// The size tells a stamp that is still being written from the whole one.
		id := fmt.Sprint(stamp.ModTime().UnixNano(), " ", stamp.Size())
		slurmd = slurmdStart{id: id, at: wire.Now() - max(0, time.Since(stamp.ModTime())), stamp: stamp}
	}
	if slurmd.id != c.slurmd.id {
		c.slurmd = slurmd
		c.guess = nil
		if c.looked {
			c.search = startTask(search)
		}
	}
	c.looked = true
	return c.search
}

// Refresh starts to read whatever slurmd has read since we did. Until a step names slurm.conf, that is
// the given one, or else each that it may be.
func (c *Cache) Refresh(given string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.slurmd.id == "" {
		return
	}
	if given != "" {
		c.sourceLocked(given).Named = true
	} else if c.guess == nil {
		c.guess = startTask(func() { c.addGuesses() })
	}
	for path, s := range c.sources {
		retry := s.Named && s.err != nil && time.Since(s.read.began) >= retryConfEvery
		if s.readFor != c.slurmd.id || retry {
			c.startReadLocked(path, s)
		}
	}
}

func (c *Cache) addGuesses() {
	paths := slurm.LikelyConfs("/proc", slurm.ReadBuild(c.slurmdStamp))
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, path := range paths {
		c.startReadLocked(path, c.sourceLocked(path))
	}
}

func (c *Cache) sourceLocked(path string) *confSource {
	if c.sources[path] == nil {
		c.sources[path] = &confSource{}
	}
	return c.sources[path]
}

func (s *confSource) latest() *confCopy {
	if len(s.Copies) == 0 {
		return nil
	}
	return s.Copies[len(s.Copies)-1]
}

// startReadLocked does nothing if slurmd's copy is at hand or being read. With no stamp to go by, it takes the
// files as they are now.
func (c *Cache) startReadLocked(path string, s *confSource) {
	slurmd := c.slurmd
	last := s.latest()
	atHand := slurmd.id != "" && last != nil && last.Slurmd == slurmd.id
	if atHand || (s.readFor == slurmd.id && s.read.running()) {
		return
	}
	s.readFor = slurmd.id
	s.read = startTask(func() {
		if slurmd.id == "" && last != nil && !last.Stale() {
			return
		}
		files, err := slurm.ReadConfFiles(path, slurm.ReadBuild(c.slurmdStamp))
		if err == nil && slurmd.id != "" {
			files.NoteEdits(slurmd.stamp)
			files.NoteSlurmds(c.slurmdStamp)
		}
		c.finishRead(s, slurmd, files, err)
		if err == nil && slurmd.id != "" {
			c.store()
		}
	})
}

// finishRead keeps what a read has found, or its error.
func (c *Cache) finishRead(s *confSource, slurmd slurmdStart, files *slurm.ConfFiles, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if slurmd.id != s.readFor {
		return // it hung, and a later read has taken its place
	}
	s.err = err
	last := s.latest()
	switch {
	case err != nil:
	case slurmd.id != "" && last != nil && last.Same(files):
		last.Slurmd = slurmd.id
	default:
		s.Copies = append(s.Copies, &confCopy{ConfFiles: files, Since: slurmd.at, Slurmd: slurmd.id})
		s.Copies = s.Copies[max(0, len(s.Copies)-copiesKept):]
	}
}

// Load gives a node's configuration as slurmd had it when a step began, by wire.Now. It falls back on the last
// good copy if a read fails or is slow.
func (c *Cache) Load(path, node string, began time.Duration) (*slurm.NodeConf, error) {
	c.mu.Lock()
	s := c.sourceLocked(path)
	s.Named = true
	c.startReadLocked(path, s)
	read := s.read
	limit := freshWait
	if len(s.Copies) == 0 {
		limit = hungAfter
	}
	c.mu.Unlock()
	read.Wait(limit)

	parsers, readErr := c.parsers(s, node, began)
	var firstErr error
	for _, parse := range parsers {
		conf, err := parse()
		if err == nil {
			if firstErr != nil {
				c.log.Warn("keeping the last good copy of Slurm's configuration", zap.Error(firstErr))
			}
			return conf, nil
		}
		firstErr = cmp.Or(firstErr, err)
	}
	return nil, cmp.Or(firstErr, readErr, errHungRead(path))
}

func errHungRead(path string) error {
	return fmt.Errorf("a read of %s, or of a file that goes with it, has not returned", path)
}

// parsers stand for the copies that were not made after this time, newest first, and always for the oldest.
func (c *Cache) parsers(s *confSource, node string, at time.Duration) ([]parser, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var parsers []parser
	for i, files := range slices.Backward(s.Copies) {
		if i > 0 && files.Since > at {
			continue
		}
		if files.nodes == nil {
			files.nodes = map[string]parser{}
		}
		if files.nodes[node] == nil {
			files.nodes[node] = sync.OnceValues(func() (*slurm.NodeConf, error) { return files.Node(node) })
		}
		parsers = append(parsers, files.nodes[node])
	}
	return parsers, s.err
}

func (c *Cache) problemLocked() string {
	for _, path := range slices.Sorted(maps.Keys(c.sources)) {
		s := c.sources[path]
		last := s.latest()
		err := s.err
		if s.read.running() && time.Since(s.read.began) >= freshWait {
			err = errHungRead(path)
		}
		switch {
		case !s.Named:
		case err != nil && last == nil:
			return fmt.Sprintf("%v, so no step is metered", err)
		case err != nil:
			return fmt.Sprintf("%v, so steps go by the last good copy", err)
		case last != nil && last.Edited != "" && last.Slurmd == c.slurmd.id:
			return last.Edited + " was changed after slurmd read it, so only GPUs that the kernel vouches for " +
				"are metered until slurmd is reconfigured or restarted"
		}
	}
	return ""
}

// LogProblem logs each problem once.
func (c *Cache) LogProblem() {
	c.mu.Lock()
	problem := c.problemLocked()
	reported := c.reported
	c.reported = problem
	c.mu.Unlock()
	switch problem {
	case reported:
	case "":
		c.log.Info("Slurm's configuration has been read again")
	default:
		c.log.Warn("Slurm's configuration", zap.String("problem", problem))
	}
}
