package archive

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

const (
	// cachedBytes bounds the summaries that a client keeps.
	cachedBytes = 6 << 20
	// blockOverhead is about what a block takes when it is empty.
	blockOverhead = 256
)

// Summaries is One for a caller that asks about very many jobs, in roughly the order of their ids. It reads ahead, and
// so misses records that are added meanwhile. It leaves out the fields that totals do not need: coder.usage lists the
// rest. Unless curves are asked for, each has only its lowest point, and no period.
func (c *Client) Summaries(uid, job uint32, step string, curves bool) ([]api.Usage, error) {
	key := blockKey{uid, packOf(bucketOf(job)), summaryKind{Steps: step != "", Curves: curves}}
	var err error
	b := c.blocks.find(key, job)
	if b == nil {
		b, err = c.fetchBlock(key, job)
	}
	var records []api.Usage
	if err == nil {
		records, err = b.records(job, cmp.Or(step, api.JobItself))
	}
	if err != nil {
		err = fmt.Errorf("job %d in the archive in %s: %w", job, c.dir, err)
	}
	return records, err
}

func (c *Client) fetchBlock(key blockKey, job uint32) (*cachedBlock, error) {
	s := search{Name: api.JobName{ID: job}, Owner: ownerName(&key.uid), Summaries: &key.kind}
	found, err := c.worker.do(task{Search: &s})
	if err != nil {
		return nil, err
	}
	b := &cachedBlock{block: *found.block, key: key}
	if err := b.sort(); err != nil {
		b.Failure = err.Error()
	}
	c.blocks.add(b)
	return b, nil
}

type blockKey struct {
	uid, pack uint32
	kind      summaryKind
}

// cachedBlock is a block in which a summary can be looked up.
type cachedBlock struct {
	block
	key    blockKey
	places []place // in order of job and step
}

// place is where a summary begins in its block.
type place struct{ job, offset uint32 }

func (b *cachedBlock) size() int { return blockOverhead + cap(b.Series) + 8*cap(b.places) }

func (b *cachedBlock) at(p place) summary {
	s, _, _ := cutSummary(b.Series[p.offset:]) // sort has read it once
	return s
}

func (b *cachedBlock) compare(p place, job uint32, step []byte) int {
	if p.job != job {
		return cmp.Compare(p.job, job)
	}
	return bytes.Compare(b.at(p).step, step)
}

func (b *cachedBlock) sort() error {
	for series := b.Series; len(series) > 0; {
		s, rest, err := cutSummary(series)
		if err != nil {
			return err
		}
		b.places = append(b.places, place{s.job, uint32(len(b.Series) - len(series))})
		series = rest
	}
	slices.SortStableFunc(b.places, func(p, q place) int { return b.compare(p, q.job, b.at(q).step) })
	return nil
}

func (b *cachedBlock) records(job uint32, step string) ([]api.Usage, error) {
	failure := cmp.Or(b.Failure, b.Failures[job][""], b.Failures[job][step])
	if failure != "" {
		return nil, errors.New(failure)
	}
	name := []byte(step)
	first, _ := slices.BinarySearchFunc(b.places, job, func(p place, job uint32) int { return b.compare(p, job, name) })
	end := first
	for end < len(b.places) && b.compare(b.places[end], job, name) == 0 {
		end++
	}
	records := make([]api.Usage, end-first)
	for i := range records {
		if err := b.at(b.places[first+i]).decode(&records[i]); err != nil {
			return nil, err
		}
	}
	return records, nil
}

// blockCache keeps the blocks that were read last.
type blockCache struct {
	byKey map[blockKey][]*cachedBlock // oldest first
	all   []*cachedBlock              // oldest first
	bytes int
}

func (c *blockCache) find(key blockKey, job uint32) *cachedBlock {
	for _, b := range slices.Backward(c.byKey[key]) {
		if b.covers(job) {
			return b
		}
	}
	return nil
}

// add keeps the new block, even if it is larger than the limit.
func (c *blockCache) add(b *cachedBlock) {
	if c.byKey == nil {
		c.byKey = map[blockKey][]*cachedBlock{}
	}
	c.bytes += b.size()
	for c.bytes > cachedBytes && len(c.all) > 0 {
		oldest := c.all[0]
		c.all[0] = nil
		c.all = c.all[1:]
		c.bytes -= oldest.size()
		c.byKey[oldest.key] = slices.Delete(c.byKey[oldest.key], 0, 1)
		if len(c.byKey[oldest.key]) == 0 {
			delete(c.byKey, oldest.key)
		}
	}
	c.all = append(c.all, b)
	c.byKey[b.key] = append(c.byKey[b.key], b)
}
