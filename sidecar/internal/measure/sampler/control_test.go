package sampler

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu"
	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/sensor"
)

// withLimiter runs a test on a node whose one GPU, gpu0, is a gpu.Limiter.
func withLimiter(t *testing.T, test func(*testing.T, *fakeNode, *fakeSensor)) {
	synctest.Test(t, func(t *testing.T) {
		device := struct {
			*fakeSensor
			gpu.Limiter
		}{fakeSensor: newFake("gpu0", 100)}
		n := newFakeNode(t, nil, backendOf(device))
		device.takeCalls()
		test(t, n, device.fakeSensor)
	})
}

func mustNotRun(t *testing.T) func(gpu.Limiter) bool {
	return func(gpu.Limiter) bool {
		t.Error("the calls were made")
		return false
	}
}

func TestSettingsAreReadAgainOnlyAfterAWrite(t *testing.T) {
	withLimiter(t, func(t *testing.T, n *fakeNode, device *fakeSensor) {
		for reads, wrote := range []bool{false, true} {
			if err := n.Control("gpu0", time.Second, func(gpu.Limiter) bool { return wrote }); err != nil {
				t.Fatal(err)
			}
			wantCalls(t, device.takeCalls(), "Settings", reads, reads)
		}
	})
}

// A write that began late could undo one that followed it.
func TestNothingOverlapsOrQueuesBehindAWriteThatHangs(t *testing.T) {
	withLimiter(t, func(t *testing.T, n *fakeNode, device *fakeSensor) {
		hang := make(chan bool)
		err := n.Control("gpu0", time.Second, func(gpu.Limiter) bool { return <-hang })
		nextErr := n.Control("gpu0", time.Second, mustNotRun(t))
		if !errors.Is(err, errNoAnswer) || !errors.Is(nextErr, errNoAnswer) {
			t.Errorf("got %v and then %v", err, nextErr)
		}
		n.run(3 * time.Second)
		wantCalls(t, device.takeCalls(), "Power", 0, 0)
		if err := n.Pause(); !errors.Is(err, errStuck) {
			t.Errorf("the library was released during the write: %v", err)
		}
		close(hang)
		synctest.Wait()
	})
}

func TestAGPUThatIsPausedUnknownOrHasNoLimitGetsNoCall(t *testing.T) {
	withGPU(t, func(t *testing.T, n *fakeNode, _ *fakeSensor) {
		refused := func(id string, want error) {
			if err := n.Control(id, time.Second, mustNotRun(t)); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		}
		refused("gpu0", sensor.ErrAbsent)
		refused("gpu1", errNotFound)
		if err := n.Pause(); err != nil {
			t.Fatal(err)
		}
		refused("gpu0", gpu.ErrPaused)
	})
}
