package archive

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// fakeNode has one GPU.
type fakeNode struct {
	mu      sync.Mutex
	name    api.NodeName
	watts   float64
	running []api.Usage
}

func (n *fakeNode) change(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
}

func (n *fakeNode) Name() (name api.NodeName) {
	n.change(func() { name = n.name })
	return name
}

func (n *fakeNode) Status(api.Viewer) api.Status {
	g := api.GPU{ID: "a", Watts: new(n.watts), Allocated: len(n.running) > 0, BusyPercent: new(0.0)}
	return api.Status{GPUs: []api.GPU{g}}
}

func (n *fakeNode) RunningRecords() []api.Usage { return n.running }
func (n *fakeNode) CountSteps() (int, bool)     { return len(n.running), true }
func (n *fakeNode) Mark() (api.Mark, bool)      { return api.Mark{Time: time.Now().UTC()}, true }

// publisher drives a present as the archiver does, and keeps what it publishes.
type publisher struct {
	*present
	stop      func()
	away      bool
	published []publication
}

func newPublisher(t *testing.T, node Node, stateDir string) *publisher {
	ctx, stop := context.WithCancel(t.Context())
	kept := newKeptMarks(node, stateDir, zap.NewNop())
	go kept.run(ctx)
	return &publisher{present: &present{node: node, kept: kept, store: storeWith(t)}, stop: stop}
}

// during gives the seconds into the time at which it published.
func (p *publisher) during(length time.Duration) (seconds []int) {
	for began := time.Now(); time.Since(began) < length; time.Sleep(lookEvery) {
		synctest.Wait()
		if !p.isDue() {
			continue
		}
		_ = p.publish(func(next publication) error {
			if p.away {
				return errors.New("away")
			}
			p.published = append(p.published, next)
			seconds = append(seconds, int(time.Since(began).Seconds()))
			return nil
		})
	}
	return seconds
}

func (p *publisher) last() publication { return p.published[len(p.published)-1] }

func TestANodePublishesOftenOnlyWhileItChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := &fakeNode{watts: 60}
		p := newPublisher(t, node, t.TempDir())
		defer p.stop()
		expect := func(what string, length time.Duration, want ...int) {
			got := p.during(length)
			if !slices.Equal(got, want) {
				t.Errorf("%s, it published at %v s, and not at %v s", what, got, want)
			}
		}
		expect("with no name", 10*time.Second)
		node.change(func() { node.name = nodeOne })
		expect("once it has one", 10*time.Second, 0)
		node.watts = 65
		expect("idle", 10*time.Minute, 286, 582)
		node.watts = 200
		expect("once its power has moved", time.Minute, 8)

		node.running = []api.Usage{recordOf(1, 7, "")}
		expect("with a job", time.Minute, 0, 26, 52)
		now := p.last().Node
		idleFor := now.AsOf.Sub(now.GPUs[0].IdleSince)
		if now.PeriodSeconds != 30 || idleFor != 52*time.Second {
			t.Errorf("it has a period of %v s, and its GPU has been idle for %v", now.PeriodSeconds, idleFor)
		}
		node.running = nil
		expect("after the job", time.Minute, 0)
	})
}

func TestMarksOutlastARestartWhileTheArchiveIsAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		midnight := time.Now()
		time.Sleep(time.Minute)
		first := newPublisher(t, &fakeNode{name: nodeOne}, dir)
		first.away = true
		first.during(40 * time.Minute)
		first.stop()

		second := newPublisher(t, &fakeNode{}, dir) // slurmd has not started
		defer second.stop()
		second.during(10 * time.Minute)
		var got []float64
		for _, p := range second.published {
			for _, mark := range p.Marks {
				got = append(got, mark.Time.Sub(midnight).Minutes())
			}
		}
		if !slices.Equal(got, []float64{1, 15, 30, 41, 45}) || second.last().Node.NodeName != nodeOne {
			t.Errorf("%v published the marks of minutes %v", second.last().Node.NodeName, got)
		}
	})
}

func TestAVeryLongOutageThinsTheMarksAndKeepsBothEnds(t *testing.T) {
	kept := newKeptMarks(&fakeNode{}, t.TempDir(), zap.NewNop())
	for i := range mostKeptMarks {
		kept.Marks = append(kept.Marks, markAt(i, i))
	}
	kept.add(markAt(9999, 9999))
	marks, _ := kept.waiting()
	if len(marks) != mostKeptMarks/2+1 || marks[0] != markAt(0, 0) || marks[len(marks)-1] != markAt(9999, 9999) {
		t.Errorf("it kept %d, from %v to %v", len(marks), marks[0].Time, marks[len(marks)-1].Time)
	}
}
