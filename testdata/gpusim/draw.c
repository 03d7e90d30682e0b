/* Changes what a GPU draws. */
#include <err.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "sim.h"

int lock_file(const char *path)
{
	const int fd = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0666);

	if (fd < 0 || flock(fd, LOCK_EX) != 0)
		err(1, "%s", path);
	return fd;
}

/* Starts a segment now, with what its limits let it draw of those milliwatts. The caller has locked SIM_PATH. */
struct point begin_segment(struct gpu *gpu, int64_t milliwatts, struct wave wave)
{
	struct point steady;

	gpu->changing = true;
	steady.from_ns = sim_now();
	steady.milliwatts = throttle(gpu, milliwatts, steady.from_ns);
	steady.microjoules = true_microjoules(gpu, steady.from_ns);
	if (!wave.start_ns)
		wave.start_ns = steady.from_ns;
	gpu->history[gpu->segments % HISTORY] = (struct segment){ steady, wave };
	gpu->segments++;
	gpu->changing = false;
	if (gpu->vendor == AMD)
		firmware_wake();
	return steady;
}

void set_watts(struct gpu *gpu, double watts)
{
	const int lock = lock_file(SIM_PATH);

	begin_segment(gpu, watts * 1000, (struct wave){ 0 });
	close(lock);
}

struct point add_milliwatts_locked(struct gpu *gpu, int64_t milliwatts)
{
	const struct segment *last = last_segment(gpu);

	return begin_segment(gpu, last->steady.milliwatts + gpu->withheld + milliwatts, last->wave);
}

/* Returns the instant of the change, and the true energy then. */
struct point add_milliwatts(struct gpu *gpu, int64_t milliwatts)
{
	const int lock = lock_file(SIM_PATH);
	const struct point change = add_milliwatts_locked(gpu, milliwatts);

	close(lock);
	return change;
}
