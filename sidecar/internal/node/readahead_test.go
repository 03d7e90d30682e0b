package node

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
	"github.com/stepwatt/stepwatt/sidecar/wire"
)

func TestAStepsSettingsAreReadWhenItConnectsAndNotAgainAtItsLaunch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, t.TempDir())
		defer r.kill()
		r.launch(1, slurm.Extern, "0", "")
		r.run(time.Second)
		own, other := r.gpus[0], r.gpus[1]
		own.settings, other.settings = 0, 0

		step := r.spawn(1, 0, "0", "0")
		step.step.Title = "slurmstepd: [1.0]"
		defer r.Connect(step.pid)()
		synctest.Wait()
		if own.settings != 1 || other.settings != 0 {
			t.Errorf("the job's GPU was read %d times, and another %d times", own.settings, other.settings)
		}

		r.pass(20 * time.Millisecond)
		step.call(wire.OpBegin)
		step.call(wire.OpLaunch)
		if own.settings != 1 {
			t.Errorf("by the launch, the job's GPU was read %d times", own.settings)
		}
	})
}
