/* Loads that a job or a scenario puts on a GPU. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "sim.h"

#define TRUTH_PATH "/run/lab/truth"
#define BEGUN_PATH "/run/lab/begun"

/* SIGTERM then waits to be asked for. */
static sigset_t block_sigterm(void)
{
	sigset_t term;

	sigemptyset(&term);
	sigaddset(&term, SIGTERM);
	sigprocmask(SIG_BLOCK, &term, NULL);
	return term;
}

static const char *variable(const char *name, const char *otherwise) { return getenv(name) ? getenv(name) : otherwise; }

/*
 * With BUSY=PERCENT, MEGABYTES=N or GRAPHICS=1 in the environment, the driver lists this process.
 * PART is its MIG instance.
 */
static void show_process(struct gpu *gpu, int old_pid, int new_pid)
{
	const int megabytes = new_pid ? atoi(variable("MEGABYTES", "0")) : 0;
	int lock;

	if (!getenv("BUSY") && !getenv("MEGABYTES") && !getenv("GRAPHICS"))
		return;
	lock = lock_file(SIM_PATH);
	for (int i = 0; i < MAX_PROCESSES; i++) {
		if (gpu->processes[i].pid == old_pid) {
			gpu->processes[i].percent = atoi(variable("BUSY", "0"));
			gpu->processes[i].part = atoi(variable("PART", "0"));
			gpu->processes[i].graphics = atoi(variable("GRAPHICS", "0"));
			gpu->processes[i].megabytes = megabytes;
			gpu->processes[i].pid = new_pid;
			break;
		}
	}
	devices_show_memory(gpu, getpid(), megabytes);
	close(lock);
}

static const char *step_name(void)
{
	const char *step = variable("SLURM_STEP_ID", "-"); /* negative in a batch script, from 26.05 */

	return *step == '-' ? "batch" : step;
}

/* A line of JOB.STEP tells a scenario that a burn is under way, and can be ended by SIGTERM. */
static void note_beginning(void)
{
	const int begun = open(BEGUN_PATH, O_WRONLY | O_APPEND | O_CREAT, 0666);

	if (begun < 0)
		err(1, BEGUN_PATH);
	dprintf(begun, "%s.%s\n", variable("SLURM_JOB_ID", "0"), step_name());
	close(begun);
}

/*
 * A line of the truth is: JOB.STEP RESTARTS NODE/GPU JOULES_BEFORE JOULES_AFTER BEGAN ENDED WATTS_BEFORE TICK
 * Its times are Unix seconds, and the last is the counter's period.
 */
static void note_truth(int truth, const struct gpu *gpu, struct point before, struct point after)
{
	const int64_t boot_ns = unix_ns_at_boot();

	dprintf(truth, "%s.%s %s %s/%s %.3f %.3f %.6f %.6f %.3f %.6f\n", variable("SLURM_JOB_ID", "0"),
		step_name(), variable("SLURM_RESTART_COUNT", "0"), variable("SLURMD_NODENAME", "-"),
		gpu->name, before.microjoules / 1e6, after.microjoules / 1e6, (boot_ns + before.from_ns) / 1e9,
		(boot_ns + after.from_ns) / 1e9, true_milliwatts(gpu, before.from_ns - 1) / 1e3,
		gpu->counter_ticker.period_ns / 1e9);
}

/* Says whether SIGTERM came first. */
static bool terminated_within(const sigset_t *term, int64_t wait_ns)
{
	const struct timespec length = { wait_ns / SECOND, wait_ns % SECOND };
	int received;

	while ((received = sigtimedwait(term, NULL, &length)) < 0 && errno == EINTR)
		;
	return received > 0;
}

/* How long the slowest GPU needs to reach its goal, at its present speed. */
static int64_t time_left_ns(struct gpu **gpus, const int64_t *goals_ns, int count)
{
	const int lock = lock_file(SIM_PATH);
	int64_t longest = 0;

	for (int i = 0; i < count; i++) {
		const int64_t left = (goals_ns[i] - work_done_ns(gpus[i], sim_now())) / speed_of(gpus[i]);

		longest = left > longest ? left : longest;
	}
	close(lock);
	return longest;
}

/* Waits until each GPU has done what takes so long at its top clock. A limit can change meanwhile. */
static void finish_work(const sigset_t *term, int64_t work_ns, struct gpu **gpus, int count)
{
	const int lock = lock_file(SIM_PATH);
	int64_t goals_ns[MAX_GPUS], left_ns;

	for (int i = 0; i < count; i++)
		goals_ns[i] = work_done_ns(gpus[i], sim_now()) + work_ns;
	close(lock);
	while ((left_ns = time_left_ns(gpus, goals_ns, count)) > 0)
		if (terminated_within(term, left_ns < SECOND / 10 ? left_ns : SECOND / 10))
			return;
}

/* It lasts for those seconds, or with fixed_work, for longer under a limit. SIGTERM ends it early. */
void burn(double watts, double seconds, bool fixed_work, struct gpu **gpus, int count)
{
	const int64_t milliwatts = watts * 1000;
	const int truth = open(TRUTH_PATH, O_WRONLY | O_APPEND | O_CREAT, 0666);
	const sigset_t term = block_sigterm();
	struct point before[MAX_GPUS], after;

	if (count == 0 || truth < 0)
		errx(1, "no GPU to load, or no " TRUTH_PATH);
	for (int i = 0; i < count; i++) {
		gpus[i]->burning += milliwatts;
		before[i] = add_milliwatts(gpus[i], milliwatts);
		show_process(gpus[i], 0, getpid());
	}
	note_beginning();
	if (fixed_work)
		finish_work(&term, seconds * SECOND, gpus, count);
	else
		terminated_within(&term, seconds * SECOND);
	for (int i = 0; i < count; i++) {
		show_process(gpus[i], getpid(), 0);
		gpus[i]->burning -= milliwatts;
		after = add_milliwatts(gpus[i], -milliwatts);
		note_truth(truth, gpus[i], before[i], after);
	}
}

/* Appends a file's lines to the GPU's points. The first line's power holds from the start. */
static struct wave read_wave(struct gpu *gpu, const char *path)
{
	struct wave wave = { .first = gpu->points_used };
	FILE *file = fopen(path, "r");
	struct point last = { 0 };
	double seconds, watts;

	if (!file)
		err(1, "%s", path);
	for (; fscanf(file, "%lf %lf", &seconds, &watts) == 2; wave.count++) {
		const int64_t at_ns = wave.count ? seconds * SECOND : 0;

		if (at_ns < last.from_ns || gpu->points_used == MAX_POINTS)
			errx(1, "%s goes back in time, or is too long", path);
		last.microjoules += (__int128)last.milliwatts * (at_ns - last.from_ns) / 1000000;
		last.from_ns = at_ns;
		last.milliwatts = watts * 1000;
		gpu->points[gpu->points_used++] = last;
	}
	fclose(file);
	if (last.from_ns == 0)
		errx(1, "%s has no length", path);
	return wave;
}

/*
 * The file takes the place of the GPU's idle power, and burns add to it. Readers work out its power from the clock,
 * so it keeps time however busy the machine is. After SIGTERM the GPU stays at the power that it had reached.
 */
void play(struct gpu *gpu, const char *path)
{
	const sigset_t term = block_sigterm();
	const int lock = lock_file(SIM_PATH);
	const struct wave wave = read_wave(gpu, path);

	begin_segment(gpu, gpu->burning, wave);
	close(lock);
	while (sigwaitinfo(&term, NULL) < 0)
		;
	if (last_segment(gpu)->wave.count && last_segment(gpu)->wave.first == wave.first)
		set_watts(gpu, true_milliwatts(gpu, sim_now()) / 1e3);
}
