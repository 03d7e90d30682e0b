package archive

import (
	"fmt"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// answerLimit is for each file. Once it is missed, nothing more is tried.
const answerLimit = 5 * time.Second

// Client reads as much of an archive as this user may. Its calls must not overlap.
type Client struct {
	dir    string
	worker *worker
}

// Open starts a client.
func Open(dir string) (*Client, error) {
	w, err := startWorker(Settings{Dir: dir}, answerLimit)
	if err != nil {
		return nil, fmt.Errorf("the archive in %s: %w", dir, err)
	}
	return &Client{dir, w}, nil
}

// Close ends it.
func (c *Client) Close() { c.worker.stop() }

// Job gives the records of a job and its steps, whoever's it is.
func (c *Client) Job(name api.JobName) ([]api.Usage, error) { return c.find(search{Name: name}) }

// One gives the records of one step, or with "", of the job itself, whose owner is known.
func (c *Client) One(uid, job uint32, step string) ([]api.Usage, error) {
	return c.find(search{Name: api.JobName{ID: job}, Owner: ownerName(&uid), Prefix: filePrefix(step)})
}

func (c *Client) find(s search) ([]api.Usage, error) {
	records, err := c.worker.do(task{Search: &s})
	if err != nil {
		err = fmt.Errorf("job %s in the archive in %s: %w", s.Name, c.dir, err)
	}
	return records, err
}
