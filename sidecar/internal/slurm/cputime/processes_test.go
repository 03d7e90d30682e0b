package cputime

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/seeded"
	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

func TestATaskThatEndedBetweenTwoReadsCounts(t *testing.T) {
	m := newMachine(t)
	stepd := m.startTracked(100, "0")
	m.expect(stepd, 0, Processes)
	stepd.reaped = 2 * time.Second
	m.show(stepd)
	m.expect(stepd, 2, Processes)
}

func TestTimeAfterAnOrphansEndIsNotFree(t *testing.T) {
	m := newMachine(t)
	stepd := m.startTracked(100, "0")
	task, orphan := m.fork(101, 100, 0), m.fork(102, 1, 50*time.Second)
	m.track("step_0", task, orphan)
	m.expect(stepd, 50, Processes)
	m.exit(orphan)
	task.own = time.Second
	m.show(task)
	m.expect(stepd, 51, Processes)
}

func TestAChildThatNobodyWaitedForBuysNoLaterTime(t *testing.T) {
	m := newMachine(t)
	stepd := m.startTracked(100, "0")
	task, child := m.fork(101, 100, 0), m.fork(102, 101, 50*time.Second)
	m.track("step_0", task, child)
	m.expect(stepd, 50, Processes)
	m.exit(child)
	m.expect(stepd, 50, Processes)
	m.expect(stepd, 50, Processes)
	task.reaped = time.Second
	m.show(task)
	m.expect(stepd, 51, Processes)
}

func TestAChildThatIsReapedDuringAReadCountsOnce(t *testing.T) {
	m := newMachine(t)
	stepd := m.startTracked(100, "0")
	task := m.fork(101, 100, 50*time.Second)
	m.track("step_0", task)
	m.expect(stepd, 50, Processes)
	m.exit(task)
	m.expect(stepd, 50, Processes)
	stepd.reaped = 51 * time.Second
	m.show(stepd)
	m.expect(stepd, 51, Processes)
}

func TestAnAdoptedProcessCountsFromItsAdoption(t *testing.T) {
	m := newMachine(t)
	stepd := m.startTracked(100, "extern")
	m.pass()
	sshd := m.fork(500, 400, 9*time.Second)
	m.pass()
	m.expect(stepd, 0, Processes)
	m.track("step_extern", sshd, m.fork(501, 500, time.Second))
	m.expect(stepd, 1, Processes)
	sshd.own += 2 * time.Second
	m.show(sshd)
	m.expect(stepd, 3, Processes)
}

func TestAProcessThatMovesStaysWithItsFirstStep(t *testing.T) {
	m := newMachine(t)
	first, second := m.startTracked(100, "0"), m.startTracked(200, "1")
	task := m.fork(101, 100, time.Second)
	m.track("step_0/made/by/the/user", task)
	m.expect(first, 1, Processes)
	m.remove("cgroup")
	m.track("step_1/made", task)
	m.expect(second, 0, Processes)
	task.own = 3 * time.Second
	m.show(task)
	m.expect(second, 0, Processes)
	m.expect(first, 3, Processes)
}

func TestWithoutCgroupsAStepIsItsDescendants(t *testing.T) {
	m := newMachine(t)
	stepd, other := m.startStepd(100, "7.0"), m.startStepd(200, "8.0")
	m.fork(201, 200, 20*time.Second)
	task := m.fork(901, 100, time.Second)
	m.pass()
	daemon := m.fork(50, 901, 2*time.Second) // pids have wrapped
	m.expect(stepd, 3, Processes)
	m.expect(other, 20, Processes)

	m.exit(task)
	stepd.reaped = time.Second
	m.show(stepd)
	daemon.parent = 1
	daemon.own = 4 * time.Second
	m.show(daemon)
	m.expect(stepd, 5, Processes)
}

func TestARestartNeitherRepeatsTimeNorHidesLaterTime(t *testing.T) {
	for name, c := range map[string]struct{ orphan, atRestart, later time.Duration }{
		"the time meanwhile is found": {0, 15, 16},
		"an orphan has gone":          {50, 60, 61},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			stepd := m.startTracked(100, "0")
			task, orphan := m.fork(101, 100, 10*time.Second), m.fork(102, 1, c.orphan*time.Second)
			m.track("step_0", task, orphan)
			before := m.read(stepd)
			m.exit(orphan)
			task.own += 5 * time.Second
			m.show(task)
			m.restart()
			m.reader.Resume(stepdOf(stepd), before.Used)
			m.expect(stepd, c.atRestart, Processes)
			task.own += time.Second
			m.show(task)
			m.expect(stepd, c.later, Processes)
		})
	}
}

func TestAProcessWhoseFileBlocksHoldsUpNoOther(t *testing.T) {
	m := newMachine(t)
	m.reader.wait = 20 * time.Millisecond
	await := func(stepd process, want time.Duration) {
		for m.read(stepd).Used < want {
			time.Sleep(time.Millisecond)
		}
		if m.read(stepd).Used != want {
			t.Fatalf("got %v, want %v", m.read(stepd), want)
		}
	}
	stepd := m.startTracked(100, "0")
	stuck, busy := m.fork(101, 100, 5*time.Second), m.fork(102, 100, time.Second)
	m.track("step_0", stuck, busy)
	await(stepd, 6*time.Second)

	// Each file is replaced whole, since a reading may be under way.
	replace := func(name string) { m.must(os.Rename(filepath.Join(m.dir, "next"), filepath.Join(m.dir, name))) }
	m.must(syscall.Mkfifo(filepath.Join(m.dir, "next"), 0o600))
	pipe, err := os.OpenFile(filepath.Join(m.dir, "next"), os.O_RDWR, 0)
	m.must(err)
	replace("proc/101/stat")
	busy.own = 2 * time.Second
	m.write("next", statLine(busy))
	replace("proc/102/stat")
	await(stepd, 7*time.Second)

	stuck.own = 8 * time.Second
	m.write("next", statLine(stuck))
	replace("proc/101/stat")
	m.must(pipe.Close())
	await(stepd, 10*time.Second)
}

// The kernel's own files, and its own way of handing a child's time to its parent.
func TestRealProcessesAgreeWithTheKernelsTotal(t *testing.T) {
	const script = `spin() { i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done; }
		( (spin); (spin) & (spin); wait ); echo done; read -r _`
	shell := exec.Command("sh", "-c", script)
	stdin, _ := shell.StdinPipe()
	stdout, _ := shell.StdoutPipe()
	if err := shell.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = stdin.Close(), shell.Wait() }()
	done := make(chan struct{})
	go func() {
		_, _ = io.CopyN(io.Discard, bufio.NewReader(stdout), 1)
		close(done)
	}()

	reader := New("/proc", t.TempDir())
	reader.wait = time.Minute
	look := &reading{Reader: reader}
	stepd, err := look.process(shell.Process.Pid)
	if err != nil {
		t.Fatal(err)
	}
	var got Time
	for finished := false; !finished; {
		select {
		case <-done:
			finished = true
		case <-time.After(5 * time.Millisecond):
		}
		got = reader.Steps([]slurm.Stepd{stepdOf(stepd)})[stepdOf(stepd)]
	}
	stepd, err = look.process(shell.Process.Pid)
	const rounding = 2 * tick
	if err != nil || stepd.reaped == 0 || (got.Used-stepd.reaped).Abs() > rounding {
		t.Errorf("got %v, but the kernel has %v (%v)", got, stepd.reaped, err)
	}
}

// Processes fork, work, end and lose their parents in any order. What a census has seen is counted once. So is all
// else, as long as every process is waited for.
func TestAFamilyCountsEachMomentAtMostOnce(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		const stepd = 100
		alive := map[int]process{stepd: {processID: processID{stepd, 1}}}
		f := newFamily(slurm.Stepd{PID: stepd, Started: 1})
		pids := []int{stepd}
		var truth, unseen, lost time.Duration
		allWait := rapid.Bool().Draw(t, "all wait")
		count := func(now uint64) {
			before := f.used
			f.count(census{at: now, processes: alive}, func(processID) bool { return true }, func(processID) {})
			if f.used < before || f.used > truth || f.used < truth-lost {
				t.Fatalf("%v became %v, of %v, of which %v may be lost", before, f.used, truth, lost)
			}
			unseen = 0
		}
		for now := range uint64(80) {
			p, exists := alive[rapid.SampledFrom(pids).Draw(t, "pid")]
			hasChildren := false
			for _, other := range alive {
				hasChildren = hasChildren || other.parent == p.pid
			}
			action := rapid.IntRange(0, 3).Draw(t, "action")
			switch {
			case !exists:
			case action == 0:
				child := process{processID: processID{stepd + len(pids), now + 1}, parent: p.pid}
				pids = append(pids, child.pid)
				alive[child.pid] = child
			case action == 1:
				count(now + 1)
			case p.pid == stepd:
			case action == 2:
				p.own += time.Second
				alive[p.pid] = p
				truth += time.Second
				unseen += time.Second
			case allWait && hasChildren:
			default:
				delete(alive, p.pid)
				parent, hasParent := alive[p.parent]
				if hasParent && (allWait || rapid.Bool().Draw(t, "waits")) {
					parent.reaped += p.own + p.reaped
					alive[p.parent] = parent
				} else {
					lost += unseen + p.own + p.reaped
				}
			}
		}
		count(81)
	})
}

func TestAProcessThatIsBornAfterASharedListingCountsWhole(t *testing.T) {
	m := newMachine(t)
	stepd := m.startStepd(100, "7.0")
	shared, err := m.reader.listPIDs()
	m.must(err)
	m.fork(101, 100, 3*time.Second)
	m.pass()
	step := m.reader.find([]slurm.Stepd{stepdOf(stepd)})[0]
	<-step.startReading(func() (listing, error) { return shared, nil }).done
	m.expect(stepd, 3, Processes)
}
