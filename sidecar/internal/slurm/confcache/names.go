package confcache

import (
	"maps"
	"slices"
	"sync"
)

// Names gives those of the cluster and of this host's node, or "" for each while the node's is unknown. The name that
// a step has given comes first. It reads none of Slurm's files.
func (c *Cache) Names(hostname string) (cluster, node string) {
	files, node := c.latestAndAsked(hostname)
	if files == nil {
		return "", ""
	}
	cluster, own := files.names()
	if node == "" {
		node = own
	}
	if node == "" {
		return "", ""
	}
	return cluster, node
}

// latestAndAsked gives the latest copy of the likeliest slurm.conf, and a node that a step has asked for, if any.
func (c *Cache) latestAndAsked(hostname string) (latest *confCopy, asked string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var best *confSource
	for _, path := range slices.Sorted(maps.Keys(c.sources)) {
		s := c.sources[path]
		if s.latest() != nil && (best == nil || (s.Named && !best.Named)) {
			best = s
		}
	}
	if best == nil {
		return nil, ""
	}
	for _, files := range best.Copies {
		if len(files.nodes) > 0 {
			asked = slices.Min(slices.Collect(maps.Keys(files.nodes)))
		}
	}
	latest = best.latest()
	if latest.names == nil {
		latest.names = sync.OnceValues(func() (string, string) {
			return latest.ClusterName(), latest.OwnNode(hostname)
		})
	}
	return latest, asked
}
