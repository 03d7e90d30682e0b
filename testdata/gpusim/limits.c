/*
 * Power limits and clock ceilings, and how a GPU obeys them. With x its clock over the top clock, and D its free draw,
 * work takes 0.25 + 0.75 / x times as long, and it draws D * (0.25 + 0.75 * x * max(x, 0.75)^2).
 * That flatters deep caps, so no saving may be quoted from it.
 */
#include <unistd.h>

#include "sim.h"

#define LOWEST_PACE 0.1

static double part_of_draw(double x)
{
	const double voltage = x > 0.75 ? x : 0.75;

	return 0.25 + 0.75 * x * voltage * voltage;
}

/* The highest x that fits both the ceiling and the limit. At its rating, a GPU draws whatever it is told to. */
static double highest_pace(const struct gpu *gpu, int64_t free_milliwatts)
{
	const int64_t limit = enforced_milliwatts(gpu);
	double low = LOWEST_PACE, high = gpu->ceiling ? (double)gpu->ceiling / TOP_MHZ : 1;

	if (!gpu->written && !gpu->bmc)
		return 1;
	if (!limit || limit >= profile_of(gpu)->limit_watts * 1000 || free_milliwatts * part_of_draw(high) <= limit)
		return high;
	for (int i = 0; i < 30; i++) {
		const double middle = (low + high) / 2;

		*(free_milliwatts * part_of_draw(middle) <= limit ? &low : &high) = middle;
	}
	return low;
}

double speed_of(const struct gpu *gpu) { return 1 / (0.25 + 0.75 / (1 - gpu->slowed)); }

int64_t work_done_ns(const struct gpu *gpu, int64_t at_ns)
{
	return gpu->work_ns + (at_ns - gpu->work_at_ns) * speed_of(gpu);
}

/* Only burns are held back. The rest of a module is outside the GPU's limit, and nothing takes it below idle. */
int64_t throttle(struct gpu *gpu, int64_t milliwatts, int64_t at_ns)
{
	const int64_t own = milliwatts - (gpu->model == GH200 ? gpu->module * 1000 : 0);
	const double x = gpu->burning > 0 ? highest_pace(gpu, own) : 1;
	const int64_t excess = own * (1 - part_of_draw(x)) + 0.5;

	gpu->work_ns = work_done_ns(gpu, at_ns);
	gpu->work_at_ns = at_ns;
	gpu->slowed = 1 - x;
	gpu->withheld = excess < gpu->burning ? excess : gpu->burning;
	return milliwatts - gpu->withheld;
}

static int64_t sum_of_limits(const struct sim *sim)
{
	int64_t sum = 0;

	for (int i = 0; i < sim->count; i++)
		sum += sim->gpus[i].secondary ? 0 : sim->gpus[i].limit_milliwatts;
	return sum;
}

/* Every attempt is noted, whatever came of it. */
enum outcome write_control(struct gpu *gpu, enum control control, int64_t value, enum outcome outcome, bool by_admin)
{
	struct sim *sim = sim_open();
	const int lock = lock_file(SIM_PATH);

	if (outcome == WRITE_OK && !by_admin)
		outcome = gpu->writes;
	if (outcome == WRITE_OK) {
		*(control == LIMIT ? &gpu->limit_milliwatts : &gpu->ceiling) = value;
		gpu->written = true;
		add_milliwatts_locked(gpu, 0);
	}
	sim->writes[sim->write_count % MAX_WRITES] =
		(struct write){ sim_now(), gpu - sim->gpus, control, value, outcome, by_admin, sum_of_limits(sim) };
	sim->write_count++;
	close(lock);
	return outcome;
}
