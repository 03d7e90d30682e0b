package sampler

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu"
)

// tenanted is a GPU whose memory and processes the test sets, while no call is in progress.
type tenanted struct {
	*fakeSensor
	memory    gpu.Memory
	processes []gpu.ProcessMemory
}

func (g *tenanted) Memory() []gpu.Memory { return []gpu.Memory{g.memory} }

func (g *tenanted) ProcessMemory() []gpu.ProcessMemory {
	g.called("ProcessMemory")
	return g.processes
}

func TestTheGateListsProcessesUnlessTheGPUIsAsVacantAsItWas(t *testing.T) {
	const total, drivers = 40 << 30, 1 << 20
	tenant := []gpu.ProcessMemory{{PID: 7, Bytes: 4096}}
	gates := []struct {
		what      string
		memory    gpu.Memory
		processes []gpu.ProcessMemory
		lists     int
	}{
		{"the first", gpu.Memory{Total: total, Used: drivers}, nil, 1},
		{"no change", gpu.Memory{Total: total, Used: drivers}, nil, 0},
		{"a tiny process", gpu.Memory{Total: total, Used: drivers + 4096}, tenant, 1},
		{"it stays", gpu.Memory{Total: total, Used: drivers + 4096}, tenant, 1},
		{"it has gone", gpu.Memory{Total: total, Used: drivers}, nil, 1},
		{"no change again", gpu.Memory{Total: total, Used: drivers}, nil, 0},
		{"a process that ends before the list", gpu.Memory{Total: total, Used: 1 << 30}, nil, 1},
		{"another of its size", gpu.Memory{Total: total, Used: 1 << 30}, tenant, 1},
		{"memory that cannot be read", gpu.Memory{}, nil, 1},
		{"a process behind that", gpu.Memory{}, tenant, 1},
	}
	synctest.Test(t, func(t *testing.T) {
		device := &tenanted{fakeSensor: newFake("gpu0", 100)}
		n := newFakeNode(t, nil, backendOf(device))
		for _, gate := range gates {
			time.Sleep(time.Second)
			device.memory, device.processes = gate.memory, gate.processes
			n.ReadForGate(gpu0)
			lists := len(device.takeCalls()["ProcessMemory"])
			found := n.ReportsOf(gpu0)[0].ProcessMemory
			if lists != gate.lists || len(found) != len(gate.processes) {
				t.Errorf("%s: %d lists gave %v, want %d and %v", gate.what, lists, found, gate.lists, gate.processes)
			}
		}
	})
}
