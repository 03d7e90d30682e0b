package cputime

import (
	"sync"
	"testing"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

const scope = "/system.slice/slurmstepd.scope"

func TestEachLayoutOfCgroupsIsFound(t *testing.T) {
	const stat, usage = "usage_usec 5000000\nuser_usec 4000000\n", "5000000000\n"
	for _, c := range []struct{ name, title, cgroup, file, text string }{
		{"v2", "7.0", "0::" + scope + "/job_7/step_0/slurm", scope + "/job_7/step_0/user/cpu.stat", stat},
		{"v2 by SLUID", "7.batch", "0::" + scope + "/sEKNKTV3WPV500/step_batch/slurm",
			scope + "/sEKNKTV3WPV500/step_batch/user/cpu.stat", stat},
		{"v1", "7.batch", "6:freezer:" + job7, "/cpuacct" + job7 + "/step_batch/cpuacct.usage", usage},
		{"v1 with stepmgr", "7.extern stepmgr", "6:freezer:" + job7,
			"/cpuacct" + job7 + "/step_extern/cpuacct.usage", usage},
		{"v1, heterogeneous", "7.0+1", "6:freezer:" + job7, "/cpuacct" + job7 + "/step_0+1/cpuacct.usage", usage},
		{"v1 in a container", "7.0", "6:freezer:/docker/ab/slurm_n1/uid_5/job_7",
			"/cpuacct/slurm_n1/uid_5/job_7/step_0/cpuacct.usage", usage},
		{"v1 without the freezer", "7.0", "5:devices:" + job7 + "/step_0",
			"/cpuacct" + job7 + "/step_0/cpuacct.usage", usage},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := newMachine(t)
			stepd := m.startStepd(100, c.title, c.cgroup)
			m.write("cgroup"+c.file, c.text)
			m.expect(stepd, 5, Cgroup)
			m.remove("cgroup")
			m.expect(stepd, 5, Cgroup)
			m.exit(stepd)
			m.expect(stepd, 5, Cgroup)
		})
	}
}

func TestTheCgroupsOfAJobThatRunsThisClusterAreNotAStep(t *testing.T) {
	m := newMachine(t)
	m.write("cgroup/cpuacct"+job7+"/step_0/cpuacct.usage", "5000000000")
	m.write("cgroup"+scope+"/job_7/step_0/user/cpu.stat", "usage_usec 5000000")
	m.expect(m.startStepd(100, "1.0", "6:freezer:"+job7+"/step_0"), 0, Processes)
	m.expect(m.startStepd(200, "1.0", "0::"+scope+"/job_7/step_0/user/task_0"), 0, Processes)
}

func TestCgroupsThatAreMadeAfterTheFirstReadAreFound(t *testing.T) {
	m := newMachine(t)
	stepd := m.startStepd(100, "7.0", "6:freezer:/")
	m.expect(stepd, 0, Processes)
	m.write("proc/100/cgroup", "6:freezer:"+job7)
	m.track("step_0", m.fork(101, 100, time.Second))
	m.expect(stepd, 1, Processes)
	m.write("cgroup/cpuacct"+job7+"/step_0/cpuacct.usage", "3000000000")
	m.expect(stepd, 3, Cgroup)
}

func TestATaskEpilogCountsThoughItIsOutsideCpuacct(t *testing.T) {
	m := newMachine(t)
	stepd := m.startTracked(100, "0")
	m.write("cgroup/cpuacct"+job7+"/step_0/cpuacct.usage", "3000000000")
	m.expect(stepd, 3, Cgroup)
	stepd.reaped = 3 * time.Second
	m.show(stepd)
	m.track("step_0", m.fork(102, 100, time.Second))
	m.expect(stepd, 4, Cgroup)
}

func TestARequeuedJobsTimeIsNotItsEarlierRuns(t *testing.T) {
	const cgroup, file = "0::" + scope + "/job_7/step_batch/slurm", "cgroup" + scope + "/job_7/step_batch/user/cpu.stat"
	m := newMachine(t)
	first := m.startStepd(100, "7.batch", cgroup)
	m.write(file, "usage_usec 2000000")
	m.expect(first, 2, Cgroup)
	second := m.startStepd(100, "7.batch", cgroup)
	m.write(file, "usage_usec 9000000")
	m.expect(first, 2, Cgroup)
	m.expect(second, 9, Cgroup)
}

func TestWhatCannotBeReadIsNone(t *testing.T) {
	m := newMachine(t)
	m.expect(process{processID: processID{100, 5}}, 0, None)

	missing := New(m.dir+"/nowhere", m.dir)
	stepd := slurm.Stepd{PID: 1}
	_, err := missing.Node()
	if missing.Steps([]slurm.Stepd{stepd})[stepd].From != None || err == nil {
		t.Error("something was read without /proc")
	}
}

func TestEndedStepsAreForgotten(t *testing.T) {
	m := newMachine(t)
	ended, running := m.startTracked(100, "0"), m.startTracked(200, "1")
	m.track("step_0", m.fork(101, 100, time.Second))
	m.expect(ended, 1, Processes)
	m.expect(running, 0, Processes)
	m.exit(ended)
	for range 2 {
		for _, s := range m.reader.steps {
			<-s.reading.done
			s.asked = s.asked.Add(-keepEnded)
			m.reader.sweptAt = s.asked
		}
		m.reader.Steps(nil)
	}
	_, owned := m.reader.owners.Load(processID{101, ended.started})
	if len(m.reader.steps) != 1 || m.reader.steps[stepdOf(running)] == nil || owned {
		t.Errorf("it remembers %v; the ended step's process is owned: %v", m.reader.steps, owned)
	}
	m.expect(running, 0, Processes)
}

func TestReadsAtOnceAgree(t *testing.T) {
	m := newMachine(t)
	stepd := m.startTracked(100, "0")
	m.track("step_0", m.fork(101, 100, time.Second))
	var readers sync.WaitGroup
	for range 8 {
		readers.Go(func() {
			for range 20 {
				got := m.read(stepd)
				if got.Used != time.Second {
					t.Errorf("got %v", got)
				}
			}
		})
	}
	readers.Wait()
}

func TestTheNodeIsBusyUnlessItIdlesWaitsOrIsRobbed(t *testing.T) {
	m := newMachine(t)
	const cpus = "cpu0 1 0 0 0 0 0 0 0 0 0\ncpu2 1 0 0 0 0 0 0 0 0 0\n"
	want := Node{Busy: 1234567890*tick + 310*time.Millisecond, CPUs: 2}
	for _, total := range []string{"1234567890 1 2 5000 6000 12 16 7000 99 1", "5 0 0 0 0 0 0 0 0 0"} {
		m.write("proc/stat", "cpu  "+total+"\n"+cpus)
		got, err := m.reader.Node()
		if got != want || err != nil {
			t.Errorf("%q gave %v, %v; want %v", total, got, err, want)
		}
	}
}

func TestLimitsAreKnownOnlyWhereSlurmSetsThem(t *testing.T) {
	const gibibyte = 1 << 30
	m := newMachine(t)
	v1 := m.startTracked(100, "0")
	m.write("cgroup/cpuset"+job7+"/cpuset.cpus", "0-3,32-35\n")
	m.write("cgroup/cpuset"+job7+"/step_0/cpuset.cpus", "0,32\n")
	m.write("cgroup/memory"+job7+"/memory.limit_in_bytes", "4724461568\n") // 110% of 4 GiB, in whole pages
	m.write("cgroup/memory"+job7+"/step_0/memory.limit_in_bytes", "9223372036854771712\n")
	v2 := m.startStepd(200, "8.0", "0::"+scope+"/job_8/step_0/slurm")
	m.write("cgroup"+scope+"/job_8/cpuset.cpus", "4-5,36-37\n")
	m.write("cgroup"+scope+"/job_8/step_0/user/cpuset.cpus", "\n")
	m.write("cgroup"+scope+"/job_8/memory.max", "99999999999\n") // a job that asked for all of it
	m.write("cgroup"+scope+"/job_8/step_0/user/memory.max", "max\n")

	constrained := slurm.Allocatable{
		MemoryBytes: 16 * gibibyte, CoresConstrained: true, MemoryConstrained: true,
		ThreadsPerCore: 2, MemoryLimitRatio: 1.1,
	}
	for _, c := range []struct {
		stepd process
		node  slurm.Allocatable
		want  Limits
	}{
		{v1, constrained, Limits{JobCores: 4, StepCores: 1, JobBytes: 4 * gibibyte}},
		{v2, constrained, Limits{JobCores: 2, JobBytes: 16 * gibibyte}},
		{v1, slurm.Allocatable{MemoryBytes: 16 * gibibyte, MemoryLimitRatio: 1}, Limits{}},
		{m.startStepd(300, "9.0"), constrained, Limits{}},
	} {
		got := m.reader.Limits(stepdOf(c.stepd), c.node)
		if got != c.want {
			t.Errorf("%d on %+v has %+v, want %+v", c.stepd.pid, c.node, got, c.want)
		}
	}
}
