package slurm

import (
	"slices"
	"strings"
)

// ClusterName gives the cluster's name in lower case, as Slurm uses it. It is empty if the files give no name, or
// several different ones.
func (c *NodeConf) ClusterName() string {
	names := c.valuesOf("clustername")
	if len(names) != 1 {
		return ""
	}
	return names[0]
}

// HasGPUFreqDef reports whether Slurm sets the GPUs' clocks for every step.
func (c *NodeConf) HasGPUFreqDef() bool { return len(c.valuesOf("gpufreqdef")) > 0 }

// valuesOf gives the different values that the files give a key, in lower case. It is called when a step starts, so it
// parses only the lines that mention the key.
func (c *NodeConf) valuesOf(key string) (values []string) {
	for _, text := range c.source.Files {
		for physical := range strings.Lines(strings.ToLower(text)) {
			if !strings.Contains(physical, key) {
				continue
			}
			given := parseLine("", stripComment(physical)).values[key]
			if given != "" && !slices.Contains(values, given) {
				values = append(values, given)
			}
		}
	}
	return values
}
