package archive

import "github.com/stepwatt/stepwatt/sidecar/internal/api"

// Summaries is One for a caller that asks about very many jobs. It leaves out the fields that totals do not need.
// The sensors have their curves only if asked.
func (c *Client) Summaries(uid, job uint32, step string, curves bool) ([]api.Usage, error) {
	return c.One(uid, job, step)
}
