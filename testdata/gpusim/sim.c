/* The GPUs, and what they truly draw. Readers take no lock. */
#include <err.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "sim.h"

/* Two vendors' threads can come here at once. Handles point into the mapping, so both must get the same one. */
struct sim *sim_open(void)
{
	static struct sim *_Atomic sim;
	struct sim *mapped, *none = NULL;
	int fd;

	if (sim)
		return sim;
	fd = open(SIM_PATH, O_RDWR | O_CREAT, 0666);
	if (fd < 0 || ftruncate(fd, sizeof(*mapped)) != 0)
		err(1, SIM_PATH);
	mapped = mmap(NULL, sizeof(*mapped), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (mapped == MAP_FAILED)
		err(1, SIM_PATH);
	close(fd);
	if (!atomic_compare_exchange_strong(&sim, &none, mapped))
		munmap(mapped, sizeof(*mapped));
	return sim;
}

void firmware_wake(void)
{
	struct sim *sim = sim_open();

	sim->changes++;
	syscall(SYS_futex, &sim->changes, FUTEX_WAKE, 1, NULL, NULL, 0);
}

int64_t sim_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_BOOTTIME, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

/* It tries again if the process was held up between the two clocks. */
int64_t unix_ns_at_boot(void)
{
	struct timespec now;
	int64_t before;

	do {
		before = sim_now();
		clock_gettime(CLOCK_REALTIME, &now);
	} while (sim_now() - before > SECOND / 5000);
	return now.tv_sec * SECOND + now.tv_nsec - before;
}

static unsigned pci_position(const struct gpu *gpu)
{
	const struct sim *sim = sim_open();
	unsigned position = 0;

	for (const struct gpu *other = sim->gpus; other < sim->gpus + sim->count; other++)
		if (other->vendor == gpu->vendor && (other->bus < gpu->bus || (other->bus == gpu->bus && other < gpu)))
			position++;
	return position;
}

struct gpu *sim_nth(enum vendor vendor, unsigned n)
{
	struct sim *sim = sim_open();

	for (int i = 0; i < sim->count; i++)
		if (sim->gpus[i].vendor == vendor && pci_position(&sim->gpus[i]) == n)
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

const struct segment *last_segment(const struct gpu *gpu) { return &gpu->history[(gpu->segments - 1) % HISTORY]; }

/* The oldest segment also stands for all the time before it. */
static const struct segment *segment_at(const struct gpu *gpu, int64_t at_ns)
{
	int64_t high = gpu->segments - 1, low = high < HISTORY - 2 ? 0 : high - (HISTORY - 2);

	while (low < high) {
		const int64_t middle = (low + high + 1) / 2;

		if (gpu->history[middle % HISTORY].steady.from_ns <= at_ns)
			low = middle;
		else
			high = middle - 1;
	}
	return &gpu->history[low % HISTORY];
}

static struct point carried_on(struct point p, int64_t at_ns)
{
	const int64_t gained = (__int128)p.milliwatts * (at_ns - p.from_ns) / 1000000;

	return (struct point){ at_ns, p.microjoules + gained, p.milliwatts };
}

/* The wave's power at an instant, and its energy since it started. */
static struct point wave_at(const struct gpu *gpu, struct wave wave, int64_t at_ns)
{
	const struct point *points = gpu->points + wave.first;
	int64_t low = 0, high = wave.count - 1, laps, within_ns;
	struct point p;

	if (wave.count == 0 || at_ns < wave.start_ns)
		return (struct point){ at_ns, 0, 0 };
	laps = (at_ns - wave.start_ns) / points[high].from_ns;
	within_ns = (at_ns - wave.start_ns) % points[high].from_ns;
	while (low < high) {
		const int64_t middle = (low + high + 1) / 2;

		if (points[middle].from_ns <= within_ns)
			low = middle;
		else
			high = middle - 1;
	}
	p = carried_on(points[low], within_ns);
	p.microjoules += laps * points[wave.count - 1].microjoules;
	return p;
}

int64_t true_microjoules(const struct gpu *gpu, int64_t at_ns)
{
	const struct segment *s = segment_at(gpu, at_ns);
	const int64_t played = wave_at(gpu, s->wave, at_ns).microjoules - wave_at(gpu, s->wave, s->steady.from_ns).microjoules;

	return carried_on(s->steady, at_ns).microjoules + played;
}

int64_t true_milliwatts(const struct gpu *gpu, int64_t at_ns)
{
	const struct segment *s = segment_at(gpu, at_ns);

	return s->steady.milliwatts + wave_at(gpu, s->wave, at_ns).milliwatts;
}

/* A GPU is fully busy from 300 W above idle, counting what its limits take away. */
int busy_percent(const struct gpu *gpu)
{
	const int64_t percent = (true_milliwatts(gpu, sim_now()) + gpu->withheld - profile_of(gpu)->idle_watts * 1000) / 3000;

	return percent < 0 ? 0 : percent > 100 ? 100 : percent;
}

int64_t enforced_milliwatts(const struct gpu *gpu)
{
	return gpu->bmc && gpu->bmc * 1000 < gpu->limit_milliwatts ? gpu->bmc * 1000 : gpu->limit_milliwatts;
}

/* The least limit that its driver takes. */
int64_t lowest_watts(const struct gpu *gpu) { return profile_of(gpu)->mi300 ? 0 : 100; }

bool is_throttled(const struct gpu *gpu) { return true_milliwatts(gpu, sim_now()) >= enforced_milliwatts(gpu); }

int core_megahertz(const struct gpu *gpu)
{
	if (!busy_percent(gpu))
		return LOWEST_MHZ;
	if (gpu->slowed)
		return TOP_MHZ * (1 - gpu->slowed) + 0.5;
	return is_throttled(gpu) ? 1100 : TOP_MHZ;
}

int64_t used_bytes(const struct gpu *gpu, int part)
{
	int64_t megabytes = part == 0 ? gpu->leftover : 0;

	for (int i = 0; i < MAX_PROCESSES; i++)
		if (gpu->processes[i].pid && gpu->processes[i].part == part)
			megabytes += gpu->processes[i].megabytes;
	return megabytes << 20;
}

void nvidia_uuid(const struct gpu *gpu, int instance, char *uuid, unsigned size)
{
	snprintf(uuid, size, "%s-%08x-0000-0000-0000-%012x", instance ? "MIG" : "GPU", instance, (unsigned)gpu->bus);
}

/* AMD's packed PCI id, which here is also the GPU's unique id. */
uint64_t amd_id(const struct gpu *gpu, int partition) { return (uint64_t)partition << 28 | gpu->bus << 8; }

int partitions_of(const struct gpu *gpu) { return gpu->partitions ? gpu->partitions : 1; }
