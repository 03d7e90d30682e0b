package archive

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

const (
	adminRunningDir = adminDir + "/" + runningDir
	linesSuffix     = ".jsonl"

	// readsAtOnce hides the round trips of a network file system, when there is a file for each node.
	readsAtOnce = 16
)

// nowTask is about what nodes publish. One field is set.
type nowTask struct {
	Publish    *publication `json:",omitempty"`
	Fleet      bool         `json:",omitempty"`
	Running    *api.JobName `json:",omitempty"`
	AllRunning bool         `json:",omitempty"`
	History    *api.Span    `json:",omitempty"`
}

// nowAnswer is about one node. With no field set, it only shows that the archive still answers.
type nowAnswer struct {
	Node    *api.NodeNow     `json:",omitempty"`
	Records []api.Usage      `json:",omitempty"`
	History *api.NodeHistory `json:",omitempty"`
	Lacking *api.NodeName    `json:",omitempty"` // it has nothing of what was asked for
}

// nodeFile is what everyone may read of a node.
type nodeFile struct {
	api.NodeNow
	Mark string `json:"mark"` // its accounts at that time, as a line of its history
}

// jobList has a node's running jobs in brief. One owner's are the first line of their file, before the records.
type jobList struct {
	api.Freshness
	Jobs []api.JobNow `json:"jobs"`
}

func doNow(t nowTask, w *writer, r *reader, send func(answer) error) error {
	var mu sync.Mutex
	found := func(a nowAnswer) {
		mu.Lock()
		defer mu.Unlock()
		_ = send(answer{Now: &a}) // the task's last answer will fail too
	}
	switch {
	case t.Publish != nil:
		return w.publish(*t.Publish)
	case t.AllRunning:
		return r.readAllRunning(found)
	case t.Running != nil:
		return r.readRunning(*t.Running, found)
	case t.History != nil:
		return r.readHistory(*t.History, found)
	default:
		return r.readFleet(found)
	}
}

func (c *Client) askNow(t nowTask) ([]nowAnswer, error) {
	found, err := c.worker.do(task{Now: &t})
	if err != nil {
		err = fmt.Errorf("the archive in %s: %w", c.dir, err)
	}
	return found.now, err
}

// stemOf is the name of a node's files, without their suffix.
func stemOf(name api.NodeName) string {
	return url.QueryEscape(name.Node) + "@" + url.QueryEscape(name.Cluster)
}

func nameOfStem(stem string) api.NodeName {
	node, cluster, _ := strings.Cut(stem, "@")
	var name api.NodeName
	name.Node, _ = url.QueryUnescape(node) // stemOf escaped both
	name.Cluster, _ = url.QueryUnescape(cluster)
	return name
}

// stemsIn lists the files that have a suffix, without it. A folder that is missing or hidden has none.
func stemsIn(dir, suffix string) (stems []string, _ error) {
	names, err := namesIn(dir)
	for _, name := range names {
		stem, hasSuffix := strings.CutSuffix(name, suffix)
		if hasSuffix {
			stems = append(stems, stem)
		}
	}
	return stems, ignoreGone(err)
}

// readPublished reads a file that its node keeps replacing, and gives its time. On NFS, a file that is replaced during
// a read is lost, so the read starts over.
func readPublished(path string, read func(io.Reader) error) (written time.Time, err error) {
	const tries = 3
	for range tries {
		written, err = readOnce(path, read)
		if !errors.Is(err, syscall.ESTALE) {
			break
		}
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", filepath.Base(path), err)
	}
	return written, err
}

func readOnce(path string, read func(io.Reader) error) (written time.Time, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return written, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return written, err
	}
	err = read(file)
	if errors.Is(err, io.EOF) {
		err = errors.New("it is empty")
	}
	return info.ModTime(), err
}

func decodeInto(value any) func(io.Reader) error {
	return func(file io.Reader) error { return json.NewDecoder(file).Decode(value) }
}

func readNodeFile(dir, stem string) (node nodeFile, _ error) {
	path := filepath.Join(dir, nodesDir, stem+fileSuffix)
	written, err := readPublished(path, decodeInto(&node))
	node.SetAge(time.Since(written))
	node.ClockAheadSeconds = node.AsOf.Sub(written).Round(time.Millisecond).Seconds()
	return node, err
}

func readJobList(path string) (list jobList, _ error) {
	_, err := readPublished(path, decodeInto(&list))
	return list, err
}

// forEachNode calls read for each name, several at a time. It goes on after an error, and returns the first.
func (r *reader) forEachNode(names []string, read func(name string) error) error {
	failures := make([]error, len(names))
	threads := min(readsAtOnce, len(names))
	var running sync.WaitGroup
	for first := range threads {
		running.Go(func() {
			runtime.LockOSThread() // the thread ends with the goroutine, and its identity with it
			if failures[first] = new(reader).prepare(r.dir); failures[first] != nil {
				return
			}
			for i := first; i < len(names); i += threads {
				failures[i] = read(names[i])
			}
		})
	}
	running.Wait()
	return cmp.Or(failures...)
}
