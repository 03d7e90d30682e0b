/* What a GPU's sensors show of the truth: late and in part when they are healthy, and wrongly when told to. */
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "sim.h"

int64_t last_tick(struct ticker ticker, int64_t at_ns)
{
	return at_ns - (at_ns + ticker.phase_ns) % ticker.period_ns;
}

int64_t shown_microjoules(const struct gpu *gpu, int64_t at_ns)
{
	const int64_t gained = true_microjoules(gpu, last_tick(gpu->counter_ticker, at_ns)) - gpu->counter_truth;

	if (gpu->counter == COUNTER_FROZEN || gained < 0)
		return gpu->counter_base;
	return gpu->counter_base + (gpu->counter == COUNTER_SLOW ? gained / 10 : gained);
}

static double mean_milliwatts(const struct gpu *gpu, int64_t until_ns, int64_t span_ns)
{
	return (true_microjoules(gpu, until_ns) - true_microjoules(gpu, until_ns - span_ns)) * 1e6 / span_ns;
}

/* NVIDIA's sensor watches only a window before each tick. This is the mean of its latest readings. */
static int64_t windowed_milliwatts(const struct gpu *gpu, int64_t at_ns, int readings)
{
	const int64_t tick = last_tick(gpu->power_ticker, at_ns);
	double sum = 0;

	for (int i = 0; i < readings; i++)
		sum += mean_milliwatts(gpu, tick - i * gpu->power_ticker.period_ns, profile_of(gpu)->power_window);
	return (int64_t)(sum / readings / 10 + 0.5) * 10;
}

/* AMD's is an exponential mean in whole watts. It is summed in slices, over ten time constants. */
static int64_t smoothed_milliwatts(const struct gpu *gpu, int64_t at_ns)
{
	enum { SLICES_PER_CONSTANT = 16 };
	const double decay = 0.9394130628134758; /* exp(-1 / 16) */
	const int64_t slice_ns = profile_of(gpu)->smoothing / SLICES_PER_CONSTANT;
	double sum = 0, weights = 0, weight = 1;

	for (int i = 0; i < 10 * SLICES_PER_CONSTANT; i++) {
		sum += weight * mean_milliwatts(gpu, at_ns - i * slice_ns, slice_ns);
		weights += weight;
		weight *= decay;
	}
	return (int64_t)(sum / weights / 1000 + 0.5) * 1000;
}

/* The mean of a second's readings. */
int64_t shown_mean_milliwatts(const struct gpu *gpu, int64_t at_ns)
{
	if (gpu->power == POWER_STUCK)
		return gpu->stuck_milliwatts;
	if (gpu->vendor == AMD)
		return (int64_t)(mean_milliwatts(gpu, at_ns, SECOND) / 1000 + 0.5) * 1000;
	return windowed_milliwatts(gpu, at_ns, (SECOND + gpu->power_ticker.period_ns / 2) / gpu->power_ticker.period_ns);
}

/* The promptest reading that the GPU has. */
int64_t shown_milliwatts(const struct gpu *gpu, int64_t at_ns)
{
	if (gpu->power == POWER_STUCK || gpu->power == POWER_MEAN)
		return shown_mean_milliwatts(gpu, at_ns);
	return gpu->vendor == AMD ? smoothed_milliwatts(gpu, at_ns) : windowed_milliwatts(gpu, at_ns, 1);
}

int64_t read_counter(struct gpu *gpu, int64_t at_ns)
{
	const int64_t shown = shown_microjoules(gpu, at_ns);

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

bool answers(const struct gpu *gpu)
{
	const int64_t fault = gpu->fault;

	return fault != FAULT_LOST && fault != FAULT_UNKNOWN && fault != FAULT_RESET && fault != FAULT_SUSPENDED;
}

/* From 0 to 1. It leaves the host program's own generator alone. */
static double chance(void)
{
	static __thread unsigned seed;

	if (!seed)
		seed = sim_now();
	return rand_r(&seed) / (RAND_MAX + 1.0);
}

/* Most calls take within half of the model's usual time, and one in fifty takes up to its slowest. */
static int64_t call_ns(const struct gpu *gpu)
{
	const struct profile *profile = profile_of(gpu);

	if (gpu->latency)
		return gpu->latency * (SECOND / 1000);
	if (profile->slowest_call && chance() < 0.02)
		return profile->call + chance() * (profile->slowest_call - profile->call);
	return profile->call * (0.5 + chance());
}

static int64_t thread_cpu_ns(void)
{
	struct timespec used;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return used.tv_sec * SECOND + used.tv_nsec;
}

static void wait_for_driver(struct gpu *gpu)
{
	const int64_t before = thread_cpu_ns();

	usleep(call_ns(gpu) / 1000);
	gpu->waits++;
	gpu->waits_cpu_ns += thread_cpu_ns() - before;
}

int64_t sim_call(struct gpu *gpu)
{
	int64_t began, ended;

	while (*(volatile int64_t *)&gpu->fault == FAULT_HANG)
		usleep(10000);
	began = sim_now();
	if (gpu->latency >= 0)
		wait_for_driver(gpu);
	if (gpu->fault == FAULT_CRASH)
		abort();
	ended = sim_now();

	/* A counter read past a change that is still being written could later seem to run backwards. */
	while (gpu->changing && sim_now() - ended < SECOND)
		usleep(100);
	return began + chance() * (ended - began);
}
