package archive

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/store"
)

const (
	recordsInBatch  = 200
	retryEvery      = 5 * time.Second
	workerIdleLimit = 10 * time.Second
	hungAfter       = 10 * time.Second
)

// Settings are the [archive] section, and the group that may see every job.
type Settings struct{ Dir, User, Group string }

// Totals are what everyone may know of a node.
type Totals struct {
	Cluster           string    `json:"cluster,omitempty"`
	Node              string    `json:"node"`
	Updated           time.Time `json:"updated"`
	JobJoules         float64   `json:"job_joules"`
	UnallocatedJoules float64   `json:"unallocated_joules"`
}

// Archiver copies the store's records to the archive, in order. Nothing waits for it, and the store remembers how far
// it has got.
type Archiver struct {
	settings Settings
	store    *store.Store
	log      *zap.Logger

	worker          *worker // nil while there is nothing to do
	lastWriteAt     time.Time
	lastWriteWorked bool
	present         *present // nil unless Publish was called

	// mu guards the fields below. It is never held during I/O or logging, as the node waits for Status.
	mu        sync.Mutex
	through   uint64    // the sequence number of the last record copied
	busySince time.Time // when the write in progress began, or zero if there is none
	problem   string
}

// New prepares an archiver.
func New(settings Settings, from *store.Store, log *zap.Logger) *Archiver {
	return &Archiver{settings: settings, store: from, log: log}
}

// Status says how many records have yet to be copied, and what is wrong, if anything.
func (a *Archiver) Status() *api.Archive {
	stored := a.store.Status().Stored
	a.mu.Lock()
	defer a.mu.Unlock()
	status := &api.Archive{Dir: a.settings.Dir, Backlog: stored - min(stored, a.through), Problem: a.problem}
	waited := time.Since(a.busySince)
	if !a.busySince.IsZero() && waited > hungAfter {
		status.Problem = fmt.Sprintf("it has not answered for %s", waited.Round(time.Second))
	}
	return status
}

// Publish has Run publish the node's present and its history too, and must come before it. The marks of the history
// are taken until the context ends, and wait for the archive in a file in the state directory.
func (a *Archiver) Publish(ctx context.Context, node Node, stateDir string) {
	kept := newKeptMarks(node, stateDir, a.log)
	a.present = &present{node: node, kept: kept, store: a.store}
	go kept.run(ctx)
}

// Run copies records until the context ends. If the mount hangs, it may never return. It calls gpus for the
// node's totals, which it archives too.
func (a *Archiver) Run(ctx context.Context, gpus func() []api.GPU) {
	for ctx.Err() == nil {
		var err error
		for more := true; more && ctx.Err() == nil; {
			more, err = a.copyBatch(gpus)
			if err == nil {
				err = a.publishIfDue() // if it fails, the records still go on
			}
		}
		a.report(err)
		if err == nil {
			a.waitForWork(ctx)
			continue
		}
		a.stopWorker()
		select { // new records wait for the retry too
		case <-ctx.Done():
		case <-time.After(retryEvery):
		}
	}
}

// waitForWork returns once there are new records, or it is time to publish. It stops a worker that has nothing to do.
func (a *Archiver) waitForWork(ctx context.Context) {
	for {
		var look, idle <-chan time.Time
		if a.present != nil {
			look = time.After(lookEvery)
		}
		if a.worker != nil && !a.present.hasJobs() {
			idle = time.After(workerIdleLimit - time.Since(a.lastWriteAt))
		}
		select {
		case <-ctx.Done():
			return
		case <-a.store.Written():
			return
		case <-idle:
			a.stopWorker()
		case <-look:
			if a.present.isDue() {
				return
			}
		}
	}
}

func (a *Archiver) publishIfDue() error {
	if a.present == nil || !a.present.isDue() {
		return nil
	}
	a.mu.Lock()
	through := a.through
	a.mu.Unlock()
	return a.present.publish(func(p publication) error { return a.write(through, task{Now: &nowTask{Publish: &p}}) })
}

func (a *Archiver) stopWorker() {
	if a.worker != nil {
		a.worker.stop()
	}
	a.worker = nil
}

// copyBatch copies some of the records that the archive lacks, and then the node's totals.
func (a *Archiver) copyBatch(gpus func() []api.GPU) (more bool, err error) {
	var totals Totals
	copied, err := a.store.Copy(a.settings.Dir, recordsInBatch, func(sequence uint64, record api.Usage) error {
		totals.Cluster = record.Cluster
		totals.Node = record.Node
		return a.write(sequence-1, task{Record: &record})
	})
	// The store's count is the one to show, since it also passes damaged records, for which nothing is written.
	through, throughErr := a.store.Copied(a.settings.Dir)
	if throughErr == nil {
		a.mu.Lock()
		a.through = through
		a.mu.Unlock()
	}
	if copied == 0 && err == nil && !a.lastWriteWorked {
		// An empty task tries the archive out, so that a bad setting shows before the first job ends.
		err = a.write(through, task{})
	}
	if copied == 0 || err != nil {
		return false, err
	}
	totals.Updated = time.Now().UTC()
	for _, g := range gpus() {
		totals.JobJoules += g.JobJoules
		totals.UnallocatedJoules += g.UnallocatedJoules
	}
	err = a.write(through, task{Totals: &totals})
	return err == nil, err
}

// write has the worker do a task, and starts one if there is none. Meanwhile Status can see how far the copying has
// got, and whether the write hangs.
func (a *Archiver) write(through uint64, t task) (err error) {
	setProgress := func(busySince time.Time) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.through = through
		a.busySince = busySince
	}
	setProgress(time.Now())
	defer setProgress(time.Time{})
	if a.worker == nil {
		a.worker, err = startWorker(a.settings, 0)
	}
	if err == nil {
		_, err = a.worker.do(t)
	}
	a.lastWriteWorked = err == nil
	a.lastWriteAt = time.Now()
	return err
}

// report sets the problem that Status shows, and logs when one begins or ends.
func (a *Archiver) report(err error) {
	var problem string
	if err != nil {
		problem = err.Error()
	}
	a.mu.Lock()
	before := a.problem
	a.problem = problem
	a.mu.Unlock()
	if err != nil && before == "" {
		a.log.Error("cannot archive; will catch up later", zap.String("dir", a.settings.Dir), zap.Error(err))
	} else if err == nil && before != "" {
		a.log.Info("archiving again", zap.String("dir", a.settings.Dir))
	}
}
