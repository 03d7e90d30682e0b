package archive

import (
	"cmp"
	"fmt"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// answerLimit is how long a client waits for each file. Once one has taken longer, all later calls fail at once.
const answerLimit = 5 * time.Second

// Client reads as much of an archive as this user may. Its calls must not overlap.
type Client struct {
	dir    string
	worker *worker
	blocks blockCache
}

// Open starts a client.
func Open(dir string) (*Client, error) {
	w, err := startWorker(Settings{Dir: dir}, answerLimit)
	if err != nil {
		return nil, fmt.Errorf("the archive in %s: %w", dir, err)
	}
	return &Client{dir: dir, worker: w}, nil
}

// Close ends the client's worker.
func (c *Client) Close() { c.worker.stop() }

// Job gives the records of a job and its steps. The caller need not know who owns the job.
func (c *Client) Job(name api.JobName) ([]api.Usage, error) { return c.Steps(name, nil) }

// Steps is Job for only some of its steps.
func (c *Client) Steps(name api.JobName, steps api.Steps) ([]api.Usage, error) {
	found, err := c.find(search{Name: name, Steps: steps})
	return found.records, err
}

// Any gives a few of a job's records, if it has any.
func (c *Client) Any(name api.JobName) ([]api.Usage, error) {
	found, err := c.find(search{Name: name, Any: true})
	return found.records, err
}

// StepNames lists the steps that a job has records of, without reading the records. A name may come twice.
func (c *Client) StepNames(name api.JobName) ([]string, error) {
	found, err := c.find(search{Name: name, Names: true})
	return found.steps, err
}

// One gives the records of one step of a job whose owner is known. With "" for the step, it gives the job's own.
// Calls in a row for one job list its files only once, and so miss any that are added meanwhile.
func (c *Client) One(uid, job uint32, step string) ([]api.Usage, error) {
	steps := api.Steps{cmp.Or(step, api.JobItself)}
	found, err := c.find(search{Name: api.JobName{ID: job}, Owner: ownerName(&uid), Steps: steps, Again: true})
	return found.records, err
}

func (c *Client) find(s search) (findings, error) {
	found, err := c.worker.do(task{Search: &s})
	if err != nil {
		err = fmt.Errorf("job %s in the archive in %s: %w", s.Name, c.dir, err)
	}
	return found, err
}
