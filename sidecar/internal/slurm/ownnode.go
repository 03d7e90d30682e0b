package slurm

// OwnNode gives the name under which slurmd runs on this host, or "" if only DNS or slurmctld could tell. It does no
// I/O.
func (c *ConfFiles) OwnNode(hostname string) string {
	if len(c.Slurmds) > 0 && c.Slurmds[0].Node != "" {
		return c.Slurmds[0].Node
	}
	if len(c.Slurmds) > 0 && c.Slurmds[0].Dynamic {
		return hostname
	}
	lines, _ := readNodeConfLines(c.Path, c.readCopy) // a file that cannot be parsed declares no node
	var setup Setup
	for _, line := range lines.slurm {
		if line.firstKey == "nodename" {
			setup.nodes = append(setup.nodes, line)
		}
	}
	nodes := setup.FindNodes(hostname, func(string) []string { return nil })
	if len(nodes) == 0 {
		return ""
	}
	return nodes[0]
}

// ClusterName is as any node's NodeConf gives it.
func (c *ConfFiles) ClusterName() string { return (&NodeConf{source: c}).ClusterName() }
