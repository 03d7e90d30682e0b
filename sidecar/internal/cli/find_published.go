package cli

import (
	"cmp"
	"slices"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/archive"
)

// published is the source of what the nodes have published of their running jobs. It reads each job only once.
type published struct {
	reader *archive.Client
	read   map[api.JobName][]api.Usage
}

// Steps gives the records of some of a job's steps.
func (p published) Steps(name api.JobName, steps api.Steps) (_ []api.Usage, err error) {
	records, known := p.read[name]
	if !known {
		records, err = p.reader.Running(name)
	}
	if err == nil {
		p.read[name] = records
	}
	return slices.DeleteFunc(slices.Clone(records), func(u api.Usage) bool { return !steps.Has(u.Step) }), err
}

// Any gives all of a job's records, since they have been read.
func (p published) Any(name api.JobName) ([]api.Usage, error) { return p.Steps(name, nil) }

// StepNames lists a job's steps.
func (p published) StepNames(name api.JobName) (steps []string, _ error) {
	records, err := p.Steps(name, nil)
	for _, record := range records {
		steps = append(steps, cmp.Or(record.Step, api.JobItself))
	}
	return steps, err
}
