/* The physics, and the ways in which a sensor can misreport it. Readers take no lock. */
#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "sim.h"

struct sim *sim_open(void)
{
	static struct sim *sim;
	int fd;

	if (sim)
		return sim;
	fd = open(SIM_PATH, O_RDWR | O_CREAT, 0666);
	if (fd < 0 || ftruncate(fd, sizeof(*sim)) != 0)
		err(1, SIM_PATH);
	if ((sim = mmap(NULL, sizeof(*sim), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) == MAP_FAILED)
		err(1, SIM_PATH);
	close(fd);
	return sim;
}

int64_t sim_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_BOOTTIME, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

struct gpu *sim_nth(enum vendor vendor, unsigned n)
{
	struct sim *sim = sim_open();

	for (int i = 0; i < sim->count; i++)
		if (sim->gpus[i].vendor == vendor && n-- == 0)
			return &sim->gpus[i];
	return NULL;
}

unsigned sim_count(enum vendor vendor)
{
	unsigned count = 0;

	while (sim_nth(vendor, count))
		count++;
	return count;
}

int64_t true_microjoules(const struct gpu *gpu, int64_t at_ns)
{
	int64_t last = gpu->segments - 1, i = last;
	const struct segment *s;

	while (i > 0 && last - i < HISTORY - 2 && gpu->history[i % HISTORY].from_ns > at_ns)
		i--;
	s = &gpu->history[i % HISTORY];
	return s->microjoules + s->milliwatts * ((at_ns - s->from_ns) / 1000) / 1000;
}

int64_t true_milliwatts(const struct gpu *gpu) { return gpu->history[(gpu->segments - 1) % HISTORY].milliwatts; }

int64_t shown_microjoules(const struct gpu *gpu)
{
	int64_t gained = true_microjoules(gpu, sim_now()) - gpu->counter_truth;

	if (gpu->counter == COUNTER_FROZEN)
		return gpu->counter_base;
	return gpu->counter_base + (gpu->counter == COUNTER_SLOW ? gained / 10 : gained);
}

int64_t shown_milliwatts(const struct gpu *gpu)
{
	int64_t now = sim_now();

	if (gpu->power == POWER_STUCK)
		return gpu->stuck_milliwatts;
	if (gpu->power == POWER_MEAN)
		return (true_microjoules(gpu, now) - true_microjoules(gpu, now - SECOND)) / 1000;
	return true_milliwatts(gpu);
}

/* A GPU is fully busy from 300 W above idle. */
int busy_percent(const struct gpu *gpu)
{
	const int64_t percent = (true_milliwatts(gpu) - IDLE_MILLIWATTS) / 3000;

	return percent < 0 ? 0 : percent > 100 ? 100 : percent;
}

int core_megahertz(const struct gpu *gpu) { return !busy_percent(gpu) ? 210 : true_milliwatts(gpu) >= gpu->limit * 1000 ? 1100 : 1410; }

int64_t used_bytes(const struct gpu *gpu, int part)
{
	int64_t megabytes = part == 0 ? gpu->leftover : 0;

	for (int i = 0; i < MAX_PROCESSES; i++)
		if (gpu->processes[i].pid && gpu->processes[i].part == part)
			megabytes += gpu->processes[i].megabytes;
	return megabytes << 20;
}

bool sim_enter(struct gpu *gpu)
{
	while (*(volatile int64_t *)&gpu->fault == FAULT_HANG)
		usleep(10000);
	if (gpu->latency)
		usleep(gpu->latency * 1000);
	if (gpu->fault == FAULT_CRASH)
		abort();
	return gpu->fault != FAULT_LOST;
}

int64_t read_counter(struct gpu *gpu)
{
	int64_t shown = shown_microjoules(gpu);

	gpu->counter_reads++;
	gpu->counter_base -= gpu->loss * 1000000;
	return shown;
}

/* AMD's firmware counts in 2^-16 J. */
uint64_t amd_count(const struct gpu *gpu, int64_t microjoules)
{
	if (gpu->counter == COUNTER_ONES)
		return UINT64_MAX;
	return gpu->secondary ? 0 : (unsigned __int128)microjoules * 65536 / 1000000;
}
