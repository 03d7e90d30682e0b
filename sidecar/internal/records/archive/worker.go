package archive

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// WorkerCommand is the subcommand that runs Work.
//
// Only a worker, which is a process of its own, ever touches the archive. A thread that is stuck on a mount cannot
// always be killed, and would keep its process's locks, sockets and pipes open after the other threads had ended.
const WorkerCommand = "archive-worker"

// task is what a worker is asked to do. At most one field is set. The first task has the settings, and those name a
// user only if the worker is to write.
type task struct {
	Settings *Settings  `json:",omitempty"`
	Record   *api.Usage `json:",omitempty"`
	Totals   *Totals    `json:",omitempty"`
	Search   *search    `json:",omitempty"`
	Now      *nowTask   `json:",omitempty"`
}

// answer is a record that was found, the names of some steps, summaries, or what a node has published. An answer with
// none ends the task.
type answer struct {
	Record *api.Usage `json:",omitempty"`
	Steps  []string   `json:",omitempty"`
	Block  *block     `json:",omitempty"`
	Now    *nowAnswer `json:",omitempty"`
	Error  string     `json:",omitempty"`
}

// Work does tasks until its input ends.
func Work(in io.Reader, out io.Writer) error {
	runtime.LockOSThread() // identity.assume changes only one thread
	tasks := json.NewDecoder(in)
	answers := json.NewEncoder(out)
	w := &writer{}
	r := &reader{secrets: map[string]string{}}
	for {
		var t task
		err := tasks.Decode(&t)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case t.Settings != nil && t.Settings.User != "":
			err = w.prepare(*t.Settings)
		case t.Settings != nil:
			err = r.prepare(t.Settings.Dir)
		case t.Record != nil:
			err = w.add(*t.Record)
		case t.Totals != nil:
			err = w.addTotals(*t.Totals)
		case t.Search != nil:
			err = r.find(*t.Search, func(found answer) error { return answers.Encode(found) })
		case t.Now != nil:
			err = doNow(*t.Now, w, r, func(found answer) error { return answers.Encode(found) })
		}
		if err := answers.Encode(answer{Error: publicText(err)}); err != nil {
			return err
		}
	}
}

// publicText is an error's text without its path, or "" for nil. Anyone may come to see the error, and a path can
// hold a secret name.
func publicText(err error) string {
	if err == nil {
		return ""
	}
	errno, isErrno := errors.AsType[syscall.Errno](err)
	if isErrno {
		return errno.Error()
	}
	return err.Error()
}

// worker is the connection to a process that runs Work. Its calls must not overlap.
type worker struct {
	process *exec.Cmd
	tasks   io.WriteCloser
	output  *os.File
	answers *json.Decoder
	limit   time.Duration // how long to wait for each answer, or 0 for ever
	broken  error         // once it is set, every task fails with it
}

func startWorker(settings Settings, limit time.Duration) (*worker, error) {
	w := &worker{process: exec.Command("/proc/self/exe", WorkerCommand), limit: limit}
	w.process.Args[0] = "stepwatt"
	tasks, tasksErr := w.process.StdinPipe()
	output, outputErr := w.process.StdoutPipe()
	startErr := w.process.Start()
	if err := errors.Join(tasksErr, outputErr, startErr); err != nil {
		return nil, err
	}
	w.tasks = tasks
	w.output = output.(*os.File)
	w.answers = json.NewDecoder(output)
	if _, err := w.do(task{Settings: &settings}); err != nil {
		w.stop()
		return nil, err
	}
	return w, nil
}

// findings are what a search has found.
type findings struct {
	records []api.Usage
	steps   []string
	block   *block
	now     []nowAnswer
}

// do sends a task, and collects its answers.
func (w *worker) do(t task) (found findings, _ error) {
	if w.broken == nil {
		w.broken = json.NewEncoder(w.tasks).Encode(t)
	}
	for w.broken == nil {
		if w.limit > 0 {
			_ = w.output.SetReadDeadline(time.Now().Add(w.limit))
		}
		var a answer
		w.broken = w.answers.Decode(&a)
		switch {
		case errors.Is(w.broken, os.ErrDeadlineExceeded):
			w.broken = fmt.Errorf("it has not answered in %s", w.limit)
		case a.Record != nil:
			found.records = append(found.records, *a.Record)
		case a.Steps != nil:
			found.steps = append(found.steps, a.Steps...)
		case a.Block != nil:
			found.block = a.Block
		case a.Now != nil:
			found.now = append(found.now, *a.Now)
		case a.Error != "":
			return found, errors.New(a.Error)
		case w.broken == nil:
			return found, nil
		}
	}
	return found, w.broken
}

// stop kills the process. It does not wait for it, since one that is stuck on a mount may never end.
func (w *worker) stop() {
	_ = w.process.Process.Kill()
	go func() { _ = w.process.Wait() }()
}
