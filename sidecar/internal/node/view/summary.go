package view

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/render"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/ledger"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
	"github.com/stepwatt/stepwatt/sidecar/wire"
)

// summaryVariable holds the id of a job whose script prints its summary, so that its sruns do not.
const summaryVariable = "SLURM_STEPWATT_SUMMARY"

// WantsSummary reports whether the step is to print a summary. The site's default counts only if the job
// option says nothing.
func (v *View) WantsSummary(step *ledger.Step, byDefault bool) bool {
	verdict := v.admission.Verdict(step)
	refused := verdict != nil && verdict.Refused
	return !refused && v.isSummaryStep(step, byDefault)
}

// isSummaryStep reports whether the job wants a summary, and this is the one of its steps to print it.
func (v *View) isSummaryStep(step *ledger.Step, byDefault bool) bool {
	r := v.accountant.Registration(step)
	if r == nil || r.Step.Spank == nil || step.ID == slurm.Extern {
		return false
	}
	leftToScript := step.ID.Numbered() && r.Step.Spank.Variables[summaryVariable] == fmt.Sprint(r.ID.Job)
	leftToLeader := r.Snapshot.Leader != 0 && r.Snapshot.Leader != r.ID.Job
	if leftToScript || leftToLeader {
		return false
	}
	if r.Option.Summary != nil {
		return *r.Option.Summary
	}
	job := step.Job()
	billedForHost := job.Basis == api.NodeBasis && job.Host != nil
	return byDefault && (len(job.Charges)+job.Unmetered > 0 || billedForHost)
}

// Summary is the lines that a registered step prints as it ends. They are about the job if the step is its
// script. Archived says whether the records will also be kept away from the node.
func (v *View) Summary(step *ledger.Step, rates tariff.Tariff, archived bool) []string {
	where := render.Location{OnlyOnNode: !archived}
	record := v.ledger.Running(step, v.now())
	v.ledger.AddPhases(&record, step)
	if step.ID.Numbered() {
		where.JobGoesOn = v.accountant.Registration(step).StartedByScript()
		return where.Summary(record.Usage(), rates)
	}
	ofJob := v.ledger.RunningJob(step.Job(), v.now())
	ofJob.Phases = record.Phases
	return where.Summary(ofJob.Usage(), rates)
}

// GateReply adds to a verdict the variables and the warnings that the job option calls for. The verdict may be nil,
// and the result is nil if there is nothing to tell.
func (v *View) GateReply(step *ledger.Step, verdict *wire.Gate, summaryByDefault bool) *wire.Gate {
	r := v.accountant.Registration(step)
	if r == nil {
		return verdict
	}
	reply := *cmp.Or(verdict, &wire.Gate{})
	reply.Environment = slices.Clone(r.TraceVariables)
	// A script that wants no summary wants none from its sruns either.
	if !step.ID.Numbered() && (v.isSummaryStep(step, summaryByDefault) || r.Option.Summary != nil) {
		reply.Environment = append(reply.Environment, fmt.Sprint(summaryVariable, "=", r.ID.Job))
	}
	if r.TraceErr != nil && reply.Message == "" {
		reply.Message = "this step cannot be traced: " + r.TraceErr.Error()
	}
	reply.TookLimits = r.Step.Spank != nil && r.Step.Spank.Limits != ""
	if !reply.Refused {
		reply.Warnings = capWarnings(step)
	}
	saysNothing := reply.Environment == nil && reply.Message == "" && !reply.TookLimits && reply.Warnings == nil
	if verdict == nil && saysNothing {
		return nil
	}
	return &reply
}
