package archive

import (
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/store"
)

const (
	// A node publishes once in busyPeriod while it has jobs or its state changes, and otherwise once in quietPeriod.
	busyPeriod  = 30 * time.Second
	quietPeriod = 5 * time.Minute
	// leastSpacing is how soon it publishes again when a step has begun or ended.
	leastSpacing = 4 * time.Second
	lookEvery    = 2 * time.Second
	// headStart is how early it begins, so that the files are there within the period.
	headStart = 2 * lookEvery

	// A node with no jobs has changed once its power has moved by both of these.
	notableWatts    = 20
	notableFraction = 0.1
)

// Node is what a sidecar publishes from.
type Node interface {
	// Name is the node's in Slurm. It has no Node while that is unknown.
	Name() api.NodeName
	Status(api.Viewer) api.Status
	// RunningRecords gives the whole record of every running step and job.
	RunningRecords() []api.Usage
	// CountSteps also says whether every step that has ended has been handed to the store.
	CountSteps() (running int, handedOver bool)
	// Mark is not ready until the node has taken up its accounts after a restart.
	Mark() (mark api.Mark, ready bool)
}

// turnover changes whenever a step begins or ends.
type turnover struct {
	running int
	stored  uint64
}

// present decides when a node publishes, and what. Only the archiver's goroutine uses it.
type present struct {
	node  Node
	kept  *keptMarks
	store *store.Store

	published   api.NodeNow
	publishedAt time.Time // zero until this sidecar has published
	lookedAt    time.Time
	turnover    turnover // at that look
}

// hasJobs is by what was last published. The receiver may be nil.
func (p *present) hasJobs() bool { return p != nil && p.published.JobCount > 0 }

// currentTurnover is not settled while the record of a step that has ended is on its way to the state file.
func (p *present) currentTurnover() (t turnover, settled bool) {
	running, handedOver := p.node.CountSteps()
	status := p.store.Status()
	return turnover{running, status.Stored}, handedOver && status.Waiting == 0
}

// isDue reports whether it is time to look at the node.
func (p *present) isDue() bool {
	marks, begun := p.kept.waiting()
	name := p.kept.name()
	if !begun || name.Node == "" {
		return false
	}
	since := time.Since(p.lookedAt)
	if len(marks) > 0 || name != p.published.NodeName || since >= busyPeriod-headStart || p.isOverdue() {
		return true
	}
	current, settled := p.currentTurnover()
	return settled && current != p.turnover && since >= leastSpacing
}

func (p *present) isOverdue() bool { return time.Since(p.publishedAt) >= quietPeriod-headStart }

// publish looks at the node, and calls write unless there is nothing new to say.
func (p *present) publish(write func(publication) error) error {
	lookedAt := time.Now()
	current, _ := p.currentTurnover()
	next := publication{First: p.publishedAt.IsZero(), Records: p.node.RunningRecords()}
	next.Marks, _ = p.kept.waiting()
	next.Latest, _ = p.node.Mark()
	next.Node = api.NodeNowOf(p.node.Status(api.Nobody), next.Records)
	next.Node.NodeName = p.kept.name()
	next.Node.AsOf = lookedAt.UTC()
	next.Node.PeriodSeconds = quietPeriod.Seconds()
	if next.Node.JobCount > 0 {
		next.Node.PeriodSeconds = busyPeriod.Seconds()
	}
	next.Node.NoteIdleness(p.published)

	if len(next.Marks) > 0 || current != p.turnover || p.isOverdue() || differs(p.published, next.Node) {
		if err := write(next); err != nil {
			return err
		}
		p.kept.forget(next.Marks)
		p.published = next.Node
		p.publishedAt = lookedAt
	}
	p.lookedAt = lookedAt
	p.turnover = current
	return nil
}

// differs reports whether a node has changed by more than the wavering of its power. A job's energy always changes.
func differs(a, b api.NodeNow) bool {
	stateA, wattsA := splitWatts(a)
	stateB, wattsB := splitWatts(b)
	moved := math.Abs(wattsA-wattsB) > max(notableWatts, notableFraction*wattsA)
	return b.JobCount > 0 || moved || !reflect.DeepEqual(stateA, stateB)
}

// splitWatts takes the time and the readings out of a node's present, and leaves only whether each power is known.
func splitWatts(node api.NodeNow) (state api.NodeNow, total float64) {
	takeOut := func(watts *float64) *float64 {
		if watts == nil {
			return nil
		}
		total += *watts
		return new(0.0)
	}
	node.AsOf = time.Time{}
	node.HostWatts = takeOut(node.HostWatts)
	node.NodeWatts = takeOut(node.NodeWatts)
	node.GPUs = slices.Clone(node.GPUs)
	for i := range node.GPUs {
		node.GPUs[i].Watts = takeOut(node.GPUs[i].Watts)
		node.GPUs[i].BusyPercent = nil
	}
	return node, total
}
