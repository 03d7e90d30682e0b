/* Keeps AMD's power and Intel's energy in sysfs moving. It is one process for the node, and sleeps when it can. */
#include <err.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "sim.h"

#define RUNNING_PATH SIM_PATH ".firmware"

/* How soon its reading needs writing again, or 0 if it has settled. */
static int64_t refresh_ns(const struct gpu *gpu)
{
	const struct segment *last = last_segment(gpu);
	const int64_t smoothing = profile_of(gpu)->smoothing;

	if (!last->wave.count && sim_now() - last->steady.from_ns > 10 * smoothing + SECOND)
		return 0;
	return smoothing < SECOND ? SECOND / 200 : SECOND / 50;
}

static void run(struct sim *sim)
{
	int64_t due_ns[MAX_GPUS] = { 0 }; /* 0 for a GPU that has settled */

	for (uint32_t seen = sim->changes - 1;;) {
		const uint32_t changes = sim->changes;
		const int64_t now = sim_now();
		int64_t wait_ns = 3600 * SECOND;

		for (int i = 0; i < sim->count; i++) {
			const struct gpu *gpu = &sim->gpus[i];

			if (gpu->vendor == AMD && (changes != seen || (due_ns[i] && due_ns[i] <= now))) {
				const int64_t period = refresh_ns(gpu);

				devices_show_power(gpu);
				due_ns[i] = period ? now - now % period + period : 0; /* all GPUs on the same wake-ups */
			}
			if (gpu->vendor == INTEL && profile_of(gpu)->driver && due_ns[i] <= now) {
				devices_show_energy(gpu);
				due_ns[i] = last_tick(gpu->counter_ticker, now) + gpu->counter_ticker.period_ns;
			}
			if (due_ns[i] && due_ns[i] - now < wait_ns)
				wait_ns = due_ns[i] - now;
		}
		seen = changes;
		syscall(SYS_futex, &sim->changes, FUTEX_WAIT, seen, &(struct timespec){ wait_ns / SECOND, wait_ns % SECOND },
			NULL, 0);
	}
}

void firmware_start(void)
{
	const int running = open(RUNNING_PATH, O_RDONLY | O_CREAT, 0666);
	pid_t child;

	if (running < 0)
		err(1, RUNNING_PATH);
	if (flock(running, LOCK_EX | LOCK_NB) != 0)
		return;
	child = fork();
	if (child < 0)
		err(1, "fork");
	if (child > 0)
		return;
	prctl(PR_SET_NAME, "firmware"); /* scenarios find burns by the command's name */
	setpriority(PRIO_PROCESS, 0, -10); /* hardware does not wait for the CPU */
	if (daemon(0, 0) != 0)
		err(1, "daemon");
	run(sim_open());
}
