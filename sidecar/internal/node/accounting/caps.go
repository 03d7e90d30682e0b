package accounting

import (
	"github.com/stepwatt/stepwatt/cgo/claim"
	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/ledger"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

const (
	// jobOptionVariable, among the prolog's, is the job option of the command that made the job.
	jobOptionVariable = "SLURM_STEPWATT_JOB_OPTION"
	// The plugin sets this in a command that has --gpu-freq, and the prolog gets it with a prefix.
	gpuFreqVariable    = "SLURM_STEPWATT_GPU_FREQ"
	jobGPUFreqVariable = "SPANK_" + gpuFreqVariable
)

// takeCapRequests reads what a new step asks of the GPUs' limits, and from an extern step, what its job does. Users
// choose both, but neither says which GPUs are meant.
func takeCapRequests(step *ledger.Step, r *Registration) {
	spank := r.Step.Spank
	if spank == nil {
		return
	}
	step.Request = r.capRequest(r.Option, spank.Variables[gpuFreqVariable] != "")
	step.RunsJob = step.ID == slurm.Batch || (step.ID == 0 && !r.StartedByScript())

	// Without an extern step, a node's prolog may run for the job's first srun there, and be told that srun's options.
	if step.ID == slurm.Extern {
		option, _ := claim.ParseOption(spank.Prolog[jobOptionVariable]) // the command has refused any mistake
		step.Job().Request = r.capRequest(option, spank.Prolog[jobGPUFreqVariable] != "")
	}
}

func (r *Registration) capRequest(option claim.Option, hasGPUFreq bool) ledger.CapRequest {
	return ledger.CapRequest{
		Cap: option.PowerCap, SlowdownPercent: option.SlowdownPercent,
		OwnClocks: hasGPUFreq || (option.SlowdownPercent > 0 && r.Conf.HasGPUFreqDef()),
	}
}

// NoteCaps says which caps a job has from now on, on any of its sensors.
func (a *Accountant) NoteCaps(job *ledger.Job, caps []api.Cap) {
	now := a.now()
	for _, holder := range job.Holders() {
		if holder.NoteCaps(caps, now) {
			a.changed = true
		}
	}
}
