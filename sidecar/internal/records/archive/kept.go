package archive

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

const (
	// markEvery puts a mark on midnight in every time zone.
	markEvery = 15 * time.Minute
	// markLateness is how late a mark may be taken, and still be dated when it was due.
	markLateness = 2 * time.Second
	// mostKeptMarks are those of about six weeks. Beyond that, every second one is dropped.
	mostKeptMarks = 4000

	keptMarksFile = "history.json"
)

// keptMarks takes the marks of a node's history, and keeps them until the archive has them. It never waits for that.
type keptMarks struct {
	node Node
	path string
	log  *zap.Logger

	// mu guards the fields below. It is never held during I/O.
	mu sync.Mutex
	keptFile
	begun bool // this sidecar has taken its first mark
}

// keptFile outlasts a restart. It may have marks that the archive has too.
type keptFile struct {
	Name  api.NodeName `json:"name"` // for while slurmd has not started
	Marks []api.Mark   `json:"marks"`
}

func newKeptMarks(node Node, stateDir string, log *zap.Logger) *keptMarks {
	return &keptMarks{node: node, path: filepath.Join(stateDir, keptMarksFile), log: log}
}

// run takes a mark as soon as the node has taken up its accounts, and then at each quarter of an hour.
func (k *keptMarks) run(ctx context.Context) {
	k.load()
	var due time.Time
	for {
		wait := lookEvery / 4
		mark, ready := k.node.Mark()
		if ready {
			if mark.Time.Sub(due).Abs() <= markLateness {
				mark.Time = due
			}
			k.add(mark)
			due = mark.Time.Truncate(markEvery).Add(markEvery)
			wait = time.Until(due)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

func (k *keptMarks) load() {
	var stored keptFile
	content, err := os.ReadFile(k.path)
	if err == nil {
		err = json.Unmarshal(content, &stored)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	if err != nil {
		k.log.Warn("ignoring the history that waited for the archive", zap.String("path", k.path), zap.Error(err))
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.keptFile = stored
}

func (k *keptMarks) add(mark api.Mark) {
	k.name()
	k.mu.Lock()
	if len(k.Marks) >= mostKeptMarks {
		k.Marks = everySecond(k.Marks)
	}
	k.Marks = append(k.Marks, mark)
	k.begun = true
	stored := keptFile{k.Name, slices.Clone(k.Marks)}
	k.mu.Unlock()

	if err := writeJSON(k.path, stored); err != nil {
		k.log.Warn("a restart may make the node's history coarser", zap.String("path", k.path), zap.Error(err))
	}
}

func everySecond(marks []api.Mark) (kept []api.Mark) {
	for pair := range slices.Chunk(marks, 2) {
		kept = append(kept, pair[0])
	}
	return kept
}

// name gives the node's name, or the last that it had. It has no Node if the node has never had one.
func (k *keptMarks) name() api.NodeName {
	current := k.node.Name()
	k.mu.Lock()
	defer k.mu.Unlock()
	if current.Node != "" {
		k.Name = current
	}
	return k.Name
}

// waiting gives the marks that the archive may lack.
func (k *keptMarks) waiting() (marks []api.Mark, begun bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.Marks), k.begun
}

// forget drops marks that the archive now has.
func (k *keptMarks) forget(archived []api.Mark) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.Marks = slices.DeleteFunc(k.Marks, func(mark api.Mark) bool { return slices.Contains(archived, mark) })
}
