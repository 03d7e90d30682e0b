// Stepload speaks the plugin's protocol faster than Slurm could, to a sidecar on a node with eight GPUs.
//
//	stepload reads STEPS JOBS   prints the median and the 99th percentile of a read, in ms
//	stepload bare               prints the same of slurmd's request, which has no step and reads nothing
//	stepload round              prints the median time of a fresh read of all eight GPUs
//	stepload churn FIRST COUNT  runs jobs of one step each, one after another
//	stepload task JOB           runs a job that is task 7 of an array, with step 0 inside its batch step
//	stepload multiply FILE N    copies that step in a stopped sidecar's state file, until the job has N
//	stepload crowd STEPS JOBS   starts steps that all hold GPU 0, prints a line, and keeps them until it is killed
//	stepload cost COMMAND...    prints a command's ms and peak MiB, with its output on stderr, and fails if it does
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/wire"
)

const (
	gpus      = 8
	cores     = 64
	batchStep = 0xfffffffb
)

// arrayTask is the array task that every step says it belongs to, if any.
var arrayTask string

// inCgroups says whether holders are put where proctrack/cgroup puts a slurmstepd.
var inCgroups bool

type step struct {
	holder     *exec.Cmd // nil if this process stands for its slurmstepd
	socket     *os.File
	replies    wire.Reader
	step       wire.Step
	checkpoint json.RawMessage
}

// check ends the program if there is an error.
func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// must is check for a call that also returns a value.
func must[T any](value T, err error) T {
	check(err)
	return value
}

// start registers and launches a step that has these GRES indexes. If held is true, a holder process connects its
// socket, so that the sidecar sees a slurmstepd of the step's own.
func start(job, number int, indexes string, held bool) *step {
	fd := must(syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0))
	s := &step{socket: os.NewFile(uintptr(fd), "")}
	if held {
		holder := exec.Command("holder")
		holder.Args[0] = fmt.Sprintf("slurmstepd: [%d.%d]", job, number)
		holder.Stdin = s.socket
		connected := must(holder.StdoutPipe())
		check(holder.Start())
		s.holder = holder
		if inCgroups {
			joinCgroup(holder.Process.Pid, job, number)
		}
		must(io.ReadAll(connected))
		check(connected.Close())
	} else {
		check(syscall.Connect(fd, &syscall.SockaddrUnix{Name: wire.Socket}))
	}
	variables := map[string]string{
		"SLURM_JOB_NAME":       "train",
		"SLURM_JOB_NODELIST":   "n1",
		"CUDA_VISIBLE_DEVICES": "0",
		"OMP_NUM_THREADS":      "8",
	}
	prolog := map[string]string{"SLURM_JOB_GPUS": indexes, "SLURM_JOB_USER": "user1", "SLURM_JOB_PARTITION": "main"}
	spank := &wire.Spank{
		JobID:     uint32(job),
		StepID:    uint32(number),
		UID:       2001,
		GPUs:      indexes,
		Nodes:     1,
		JobCores:  fmt.Sprint(job % cores),
		StepCores: fmt.Sprint(job % cores),
		ArrayTask: arrayTask,
		Directory: "/home/user1/project",
		Command:   []string{"/usr/bin/python3", "train.py", "--epochs", "90"},
		Variables: variables,
		Prolog:    prolog,
	}
	s.replies = wire.NewReader(s.socket)
	s.step = wire.Step{Began: wire.Now(), NodeName: "n1", Spank: spank}
	s.call(wire.OpBegin)
	s.call(wire.OpLaunch)
	return s
}

// joinCgroup makes a step's cgroup in the lab's v1 freezer, and moves the process into its job's.
func joinCgroup(pid, job, number int) {
	jobDir := fmt.Sprint("/sys/fs/cgroup/freezer/slurm_n1/uid_2001/job_", job)
	check(os.MkdirAll(fmt.Sprint(jobDir, "/step_", number), 0o755))
	check(os.WriteFile(jobDir+"/cgroup.procs", []byte(strconv.Itoa(pid)), 0))
}

// call makes one request, and gives the time that its reply took.
func (s *step) call(op wire.Op) time.Duration {
	request := wire.Request{Version: wire.Version, Op: op, At: wire.Now(), Step: &s.step, Checkpoint: s.checkpoint}
	if op == wire.OpBegin {
		request.GateUntil = request.At + time.Second
	}
	var reply wire.Reply
	check(wire.Write(s.socket, request))
	check(s.replies.Read(&reply))
	if reply.Error != "" {
		log.Fatal(reply.Error)
	}
	s.checkpoint = reply.Checkpoint
	return wire.Now() - request.At
}

func (s *step) finish() {
	s.call(wire.OpRead)
	s.call(wire.OpEnd)
	check(s.socket.Close())
	if s.holder != nil {
		check(s.holder.Process.Kill())
		_ = s.holder.Wait() // which says that it was killed
	}
}

// printTimes prints the median and the 99th percentile, in milliseconds.
func printTimes(times []time.Duration) {
	slices.Sort(times)
	median := times[len(times)/2]
	percentile99 := times[len(times)*99/100]
	fmt.Printf("%.3f %.3f\n", 1000*median.Seconds(), 1000*percentile99.Seconds())
}

// timeReads starts steps, spread over the jobs, and times reads of steps that it picks at random.
func timeReads(count, jobs int) []time.Duration {
	var steps []*step
	for i := range count {
		job := i % jobs
		s := start(1+job, i/jobs, fmt.Sprint(job%gpus), true)
		steps = append(steps, s)
	}
	random := rand.New(rand.NewPCG(1, 1))
	var times []time.Duration
	for range 10_000 {
		s := steps[random.IntN(len(steps))]
		took := s.call(wire.OpRead)
		times = append(times, took)
		time.Sleep(time.Millisecond)
	}
	return times
}

// timeBareRequests times the least that the sidecar can be asked, at the pace of timeReads.
func timeBareRequests() []time.Duration {
	s := start(1, 0, "0", false)
	var times []time.Duration
	for range 10_000 {
		request := wire.Request{Version: wire.Version, Op: wire.OpNode, At: wire.Now()}
		check(wire.Write(s.socket, request))
		check(s.replies.Read(new(wire.Reply)))
		times = append(times, wire.Now()-request.At)
		time.Sleep(time.Millisecond)
	}
	return times
}

// timeRounds times reads of a step that holds every GPU. They are far enough apart that each needs fresh readings.
func timeRounds() []time.Duration {
	s := start(1, 0, "0,1,2,3,4,5,6,7", false)
	var times []time.Duration
	for range 15 {
		time.Sleep(1300 * time.Millisecond)
		took := s.call(wire.OpRead)
		times = append(times, took)
	}
	return times
}

// crowd starts steps that all hold GPU 0, and keeps them. It starts many at once, as each launch waits for a reading.
func crowd(count, jobs int) {
	const atOnce = 40
	steps := make([]*step, count)
	var starting sync.WaitGroup
	for first := range atOnce {
		starting.Add(1)
		go func() {
			runtime.LockOSThread() // a holder ends with the thread that started it
			for i := first; i < count; i += atOnce {
				steps[i] = start(1+i%jobs, i/jobs, "0", true)
			}
			starting.Done()
			select {}
		}()
	}
	starting.Wait()
	fmt.Println("started")
	time.Sleep(time.Hour)
	runtime.KeepAlive(steps)
}

func printCost(arguments []string) {
	command := exec.Command(arguments[0], arguments[1:]...)
	command.Stdout, command.Stderr = os.Stderr, os.Stderr
	began := time.Now()
	err := command.Run()
	if command.ProcessState != nil {
		kibibytes := command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
		fmt.Println(time.Since(began).Milliseconds()+1, kibibytes/1024+1)
	}
	check(err)
}

func main() {
	runtime.LockOSThread()   // a holder ends with the thread that started it
	debug.SetGCPercent(1000) // so that our own pauses are not taken for the sidecar's
	number := func(i int) int { return must(strconv.Atoi(os.Args[i])) }
	switch os.Args[1] {
	case "reads":
		inCgroups = true
		times := timeReads(number(2), number(3))
		printTimes(times)
	case "bare":
		times := timeBareRequests()
		printTimes(times)
	case "round":
		times := timeRounds()
		printTimes(times)
	case "churn":
		first := number(2)
		end := first + number(3)
		for job := first; job < end; job++ {
			s := start(job, 0, fmt.Sprint(job%gpus), true) // the sidecar takes only one step from each process
			s.finish()
		}
	case "task":
		job := number(2)
		arrayTask = taskOf(job)
		batch := start(job, batchStep, "0", true)
		inner := start(job, 0, "0", false)
		inner.finish()
		batch.finish()
	case "multiply":
		multiply(os.Args[2], number(3))
	case "cost":
		printCost(os.Args[2:])
	case "crowd":
		crowd(number(2), number(3))
	}
}
