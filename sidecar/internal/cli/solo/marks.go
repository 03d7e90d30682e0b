package solo

import (
	"context"
	"crypto/rand"
	"math"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/daemon/server"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/phases"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

// checkSendersEvery is how often the processes that have marked are looked for.
const checkSendersEvery = time.Second

var errOtherUser = api.Refusal{Status: http.StatusForbidden, Reason: "this `stepwatt run` is another user's"}

// marker takes the command's marks, as the sidecar does a step's.
type marker struct {
	*Meter
	processes slurm.Processes
	sensors   []string
	stop      context.CancelFunc
	checkedAt time.Duration

	mu    sync.Mutex // guards the step's log of phases, and ended
	ended bool
}

// TakeMarks listens for the command's marks, and gives the value for api.SocketVariable. The socket is an abstract
// one, so nothing is left behind.
func (m *Meter) TakeMarks() (socket string, err error) {
	processes, err := slurm.OpenProcesses("/proc")
	if err != nil {
		return "", err
	}
	socket = "@stepwatt-run-" + rand.Text()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket, Net: "unix"})
	if err != nil {
		return "", err
	}
	ctx, stop := context.WithCancel(context.Background())
	m.ledger.Courses = m.sampler.Course
	m.marker = &marker{Meter: m, processes: processes, sensors: m.step.Sensors(), stop: stop}
	go func() { _ = server.ServeMarks(ctx, listener, m.marker) }() // if it fails, those who mark say so
	return socket, nil
}

func (m *marker) MarkPhases(uid uint32, pid int, marks []api.PhaseMark) (taken api.MarksTaken, err error) {
	err = m.withLog(uid, pid, func(process phases.Process) {
		taken.Refused = m.step.PhaseLog().Add(process, marks, m.now(), time.Now())
		m.sampler.NoteMark(m.sensors)
	})
	return taken, err
}

func (m *marker) Marked(uid uint32, pid int, id string) (result api.Marked, found bool, err error) {
	err = m.withLog(uid, pid, func(process phases.Process) {
		if m.step.Phases != nil {
			result, found = m.step.Phases.Result(process, id)
		}
	})
	return result, found, err
}

func (m *marker) withLog(uid uint32, pid int, use func(phases.Process)) error {
	if uid != 0 && int(uid) != os.Getuid() {
		return errOtherUser
	}
	process, err := m.processes.Stepd(pid)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ended {
		return net.ErrClosed
	}
	use(process)
	return nil
}

// settle enters the marks whose energy has been booked. Like close, it does nothing if there is no marker.
func (m *marker) settle() {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.step.Phases == nil {
		return
	}
	if m.now()-m.checkedAt >= checkSendersEvery {
		m.checkedAt = m.now()
		for _, process := range m.step.Phases.Processes() {
			if m.processes.Gone(process) {
				m.step.Phases.Exited(process, m.now())
			}
		}
	}
	m.ledger.SettlePhases(m.step, m.now(), math.MaxInt)
}

// close takes no more marks.
func (m *marker) close() {
	if m == nil {
		return
	}
	m.stop()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ended = true
}
