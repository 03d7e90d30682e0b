package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/render"
	"github.com/stepwatt/stepwatt/sidecar/internal/daemon/config"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/archive"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

// finder looks for records in this node's sidecar and in the archive.
type finder struct {
	command    *cobra.Command
	sidecar    *client
	loadConfig func() (config.Config, error)
	config     config.Config

	// These last for one call of find.
	sources    []source // the archive, if it can be read, comes last
	archiveErr error    // why the archive cannot be read

	// expectedSteps are two steps of one job that will both be asked for. The first search reads both, and
	// cachedRuns keeps its result for the second.
	expectedSteps api.Steps
	cachedRuns    map[api.JobName][]render.Run
}

func newFinder(command *cobra.Command) *finder {
	f := &finder{command: command, sidecar: newClient(command), loadConfig: configFlag(command)}
	command.ValidArgsFunction = f.sidecar.completeJobs
	return f
}

// detail is how much of a whole job a view needs.
type detail int

const (
	everyStep detail = iota
	firstSteps
	firstStepsAndCount
	latestSteps // which are the likeliest to be running
)

// find gives the runs of JOB[.STEP] or of a file, oldest first.
func (f *finder) find(argument string, needs detail) (runs []render.Run, err error) {
	if f.config, err = f.loadConfig(); err != nil {
		return nil, err
	}
	if namesFile(argument) {
		return readRunFile(argument)
	}
	job, step, hasStep := strings.Cut(strings.TrimSpace(argument), ".")
	step = slurm.WholeStep(step)
	name, err := resolve(job)
	if err != nil {
		return nil, err
	}
	closeSources := f.openSources()
	defer closeSources()
	fetch := func(name api.JobName) ([]render.Run, error) {
		if hasStep {
			return f.stepRuns(name, step)
		}
		return f.wholeRuns(name, needs)
	}
	found, err := fetch(name)
	if err != nil && name.ArrayTask != "" {
		// Only the node that ran its batch step knows a task by that name, so try the task's own id.
		own, sacctErr := ownID(name.ArrayTask)
		if sacctErr == nil {
			found, err = fetch(own)
		}
	}
	if err != nil {
		return nil, err
	}
	for _, run := range found {
		one, ok := run.Step(step)
		if ok {
			runs = append(runs, one)
		} else if !hasStep && len(run.Records) > 0 {
			runs = append(runs, run)
		}
	}
	switch {
	case len(runs) > 0:
		return runs, nil
	case hasStep:
		const format = "job %s has no record of a step %.40q: `stepwatt show %s` lists its steps"
		return nil, fmt.Errorf(format, name, step, name)
	default:
		return nil, fmt.Errorf("job %s has records only of steps so far: name one, as in %s, or ask on its node",
			name, found[0].Steps[0].ID())
	}
}

func (f *finder) openSources() (closeThem func()) {
	f.sources = []source{f.sidecar}
	f.archiveErr = nil
	if f.config.ArchiveDir == "" {
		return func() {}
	}
	reader, err := archive.Open(f.config.ArchiveDir)
	if err != nil {
		f.archiveErr = err
		return func() {}
	}
	// Running records are read before finished ones, so that a step that ends meanwhile is in one or the other.
	f.sources = append(f.sources, published{reader, map[api.JobName][]api.Usage{}}, reader)
	return reader.Close
}

// expect says that these two names are about to be found. If they are steps of one job, it is listed only once.
func (f *finder) expect(a, b string) {
	jobA, stepA, _ := strings.Cut(strings.TrimSpace(a), ".")
	jobB, stepB, _ := strings.Cut(strings.TrimSpace(b), ".")
	if jobA == jobB {
		f.expectedSteps = api.Steps{slurm.WholeStep(stepA), slurm.WholeStep(stepB)}
		f.cachedRuns = map[api.JobName][]render.Run{}
	}
}

// stepRuns finds the runs of one step. It also reads the batch step, which tells which job, or which array task,
// the others belong to.
func (f *finder) stepRuns(name api.JobName, step string) ([]render.Run, error) {
	cached := f.cachedRuns[name]
	if cached != nil {
		return cached, nil
	}
	steps := slices.Concat(f.expectedSteps, api.Steps{step, "batch"})
	steps = slices.DeleteFunc(steps, namesNoStep)
	slices.Sort(steps)
	runs, err := f.runs(name, slices.Compact(steps))
	if f.cachedRuns != nil {
		f.cachedRuns[name] = runs
	}
	return runs, err
}

// namesNoStep reports whether the text cannot be a step's name. The longest that Slurm has is "interactive".
func namesNoStep(text string) bool {
	return text == "" || text == api.JobItself || len(text) > len("interactive")
}

// wholeRuns finds the runs of a whole job. It reads every step only if it must.
func (f *finder) wholeRuns(name api.JobName, needs detail) ([]render.Run, error) {
	if needs == everyStep {
		return f.runs(name, nil)
	}
	picked, leftOut := f.outline(name, needs)
	runs, err := f.runs(name, picked)
	switch {
	case err != nil || leftOut == 0 || needs != firstStepsAndCount:
		return runs, err
	case len(runs) == 1:
		return []render.Run{padSteps(runs[0], leftOut)}, nil
	default:
		return f.runs(name, nil) // names do not tell how many steps each run has
	}
}

// runs gives at least one run, or an error. The runs have these steps, or if the job has none of them, some other.
func (f *finder) runs(name api.JobName, steps api.Steps) ([]render.Run, error) {
	records, err := f.records(name, steps)
	if err != nil {
		return nil, err
	}
	return ofTask(render.Join(records), name.ArrayTask), nil
}

// ofTask keeps the runs of an array's task. Other jobs may have had its id, and so share its directory in the archive.
func ofTask(runs []render.Run, task string) []render.Run {
	if task == "" || len(runs) == 1 {
		return runs
	}
	namesIt := func(record api.Usage) bool { return record.JobLabel() == task }
	own := slices.DeleteFunc(slices.Clone(runs), func(run render.Run) bool {
		return !slices.ContainsFunc(render.Records([]render.Run{run}), namesIt)
	})
	if len(own) == 0 {
		return runs
	}
	return own
}

// gather asks each source, and gives all the records that they have. If both fail, the error is the archive's.
func (f *finder) gather(ask func(source) ([]api.Usage, error)) (records []api.Usage, failure error) {
	for _, from := range f.sources {
		found, err := ask(from)
		records = append(records, found...)
		onLoginNode := f.config.ArchiveDir != "" && errors.Is(err, errNoSidecar)
		if !onLoginNode {
			failure = cmp.Or(err, failure)
		}
	}
	return records, cmp.Or(f.archiveErr, failure)
}

// records gives at least one record, or an error.
func (f *finder) records(name api.JobName, steps api.Steps) ([]api.Usage, error) {
	records, err := f.gather(func(from source) ([]api.Usage, error) { return from.Steps(name, steps) })
	if len(records) == 0 && len(steps) > 0 && err == nil {
		records, err = f.gather(func(from source) ([]api.Usage, error) { return from.Any(name) })
	}
	if len(records) == 0 {
		return nil, f.whyNoRecord(name, err)
	}
	if err != nil {
		warn(f.command, "some records may be missing: %v", err)
	}
	return records, nil
}

// whyNoRecord says where else to look for a job. The search's own error may be nil.
func (f *finder) whyNoRecord(name api.JobName, err error) error {
	const unmetered = "; a job that ran while the sidecar was down has no record, and 0 in sacct"
	switch {
	case errors.Is(err, errNoSidecar):
		const format = "%w; on a login node, set archive.dir in %s, or once the job has ended, " +
			"use `stepwatt report -j %s`"
		return fmt.Errorf(format, err, config.DefaultPath, name)
	case err != nil:
		return err
	case f.config.ArchiveDir != "":
		const format = "no record of job %s that you may see: check `sacct -j %s`; " +
			"one that has just begun takes a few seconds to show%s"
		return fmt.Errorf(format, name, name, unmetered)
	default:
		const format = "this node has no record of job %s that you may see: " +
			"ask on a node that `sacct -j %s -o NodeList` names%s"
		return fmt.Errorf(format, name, name, unmetered)
	}
}
