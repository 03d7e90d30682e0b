package node

import (
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
	"github.com/stepwatt/stepwatt/sidecar/wire"
)

// readAhead reads the settings of a job's GPUs when a new slurmstepd of that job connects. Slurm then waits for the
// step's cgroups, so the calls are over by the time that the step registers, and its launch need not wait for them.
func (n *Node) readAhead(pid int) {
	id, err := slurm.Identify(&wire.Step{Title: n.Processes.Title(pid)})
	if err != nil {
		return // it is slurmd
	}
	n.sampler.ReadSettings(n.sensorsOfJob(id.Job))
}

func (n *Node) sensorsOfJob(id uint32) (sensors []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, job := range n.accounting.Ledger().Jobs {
		if job.ID == id {
			sensors = append(sensors, job.Sensors()...)
		}
	}
	return sensors
}
