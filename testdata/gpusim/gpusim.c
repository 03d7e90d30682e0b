/* Makes, loads and breaks simulated GPUs. A GPU goes by the name of its device file. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "sim.h"

#define TRUTH_PATH "/run/lab/truth"

static const char usage[] =
	"usage: gpusim add GPU [KEY=VALUE...]        add nvidiaN or renderDN, next in the library's order\n"
	"       gpusim set GPU KEY=VALUE...          watts=N, reset=1, mig=3,4, or a setting in gpusim.c\n"
	"       gpusim get GPU KEY                   joules, holders, or a count of calls\n"
	"       gpusim burn WATTS SECONDS [GPU...]   add load, by default to the GPUs that we may open,\n"
	"                                            and note the true joules in " TRUTH_PATH "\n"
	"       gpusim play GPU FILE                 follow lines of SECONDS WATTS, over and over\n"
	"       gpusim firmware                      keep sysfs gpu_metrics up to date, for AMD's real libraries";

static const struct setting {
	const char *key;
	size_t offset;
	const char *words[6]; /* by value; none for a number */
} settings[] = {
#define SETTING(key, ...) { #key, offsetof(struct gpu, key), { __VA_ARGS__ } }
	SETTING(counter, "ok", "missing", "frozen", "slow", "ones"),
	SETTING(power, "ok", "missing", "stuck", "mean"),
	SETTING(fault, "none", "hang", "lost", "crash"),
	SETTING(model, "mi210", "mi250", "mi300x", "mi300a", "gb200"),
	SETTING(loss, NULL), SETTING(module, NULL), SETTING(partitions, NULL), SETTING(secondary, NULL), SETTING(bus, NULL),
	SETTING(power_reads, NULL), SETTING(counter_reads, NULL), SETTING(process_lists, NULL),
	SETTING(tenant_lists, NULL), SETTING(leftover, NULL), SETTING(limit, NULL), SETTING(latency, NULL),
};

static struct sim *sim;
static int writers_lock;

static struct gpu *find(const char *name)
{
	for (int i = 0; i < sim->count; i++)
		if (strcmp(sim->gpus[i].name, name) == 0)
			return &sim->gpus[i];
	errx(2, "no GPU %s", name);
}

static const struct setting *find_setting(const char *key)
{
	for (size_t i = 0; i < sizeof(settings) / sizeof(*settings); i++)
		if (strcmp(settings[i].key, key) == 0)
			return &settings[i];
	errx(2, "no setting %s", key);
}

static int64_t *field(struct gpu *gpu, const struct setting *s) { return (int64_t *)((char *)gpu + s->offset); }

static int64_t parse_value(const struct setting *s, const char *value)
{
	if (!s->words[0])
		return atoll(value);
	for (int i = 0; s->words[i]; i++)
		if (strcmp(s->words[i], value) == 0)
			return i;
	errx(2, "%s cannot be %s", s->key, value);
}

/* Sets the GPU's power, or adds to it. Returns its true energy at that instant. */
static int64_t draw(struct gpu *gpu, int64_t milliwatts, bool add)
{
	struct segment next;

	flock(writers_lock, LOCK_EX);
	next.from_ns = sim_now();
	next.microjoules = true_microjoules(gpu, next.from_ns);
	next.milliwatts = milliwatts + (add ? true_milliwatts(gpu) : 0);
	gpu->history[gpu->segments % HISTORY] = next;
	gpu->segments++;
	devices_show_power(gpu);
	flock(writers_lock, LOCK_UN);
	return next.microjoules;
}

static void set(struct gpu *gpu, char **assignments)
{
	for (; *assignments; assignments++) {
		char *value = *assignments, *key = strsep(&value, "=");

		if (!value)
			errx(2, "%s has no value", key);
		if (strcmp(key, "watts") == 0) {
			draw(gpu, atof(value) * 1000, false);
		} else if (strcmp(key, "mig") == 0) {
			for (int i = 0; i < MAX_MIG; i++)
				gpu->mig[i] = value ? atoi(strsep(&value, ",")) : 0;
		} else if (strcmp(key, "reset") == 0 || strcmp(key, "counter") == 0) {
			gpu->counter_base = *key == 'r' ? 0 : shown_microjoules(gpu);
			gpu->counter_truth = true_microjoules(gpu, sim_now());
			if (*key == 'c')
				gpu->counter = parse_value(find_setting(key), value);
		} else {
			gpu->stuck_milliwatts = shown_milliwatts(gpu);
			*field(gpu, find_setting(key)) = parse_value(find_setting(key), value);
		}
	}
	devices_create(gpu);
}

static void add(const char *name, char **assignments)
{
	struct gpu *gpu = &sim->gpus[sim->count];

	if (sim->count == MAX_GPUS)
		errx(2, "too many GPUs");
	snprintf(gpu->name, sizeof(gpu->name), "%s", name);
	gpu->vendor = strncmp(name, "nvidia", strlen("nvidia")) == 0 ? NVIDIA : AMD;
	gpu->minor = atoi(name + strcspn(name, "0123456789"));
	gpu->bus = 0x10 + 8 * sim->count;
	gpu->history[0] = (struct segment){ sim_now(), 0, IDLE_MILLIWATTS };
	gpu->segments = 1;
	gpu->limit = 700;
	gpu->counter_base = INT64_C(7000000000000); /* it has been running for some hours */
	set(gpu, assignments);
	sim->count++;
}

static void get(struct gpu *gpu, const char *key)
{
	if (strcmp(key, "joules") == 0)
		printf("%.3f\n", true_microjoules(gpu, sim_now()) / 1e6);
	else
		printf("%" PRId64 "\n", strcmp(key, "holders") == 0 ? sim->holders : *field(gpu, find_setting(key)));
}

static bool may_open(const struct gpu *gpu)
{
	char path[64];

	snprintf(path, sizeof(path), "/dev/%s%s", gpu->vendor == AMD ? "dri/" : "", gpu->name);
	return access(path, R_OK) == 0;
}

static const char *variable(const char *name, const char *otherwise) { return getenv(name) ? getenv(name) : otherwise; }

/* With BUSY=PERCENT or MEGABYTES=N in the environment, the driver lists this process. PART is its MIG instance. */
static void show_process(struct gpu *gpu, int old_pid, int new_pid)
{
	int megabytes = new_pid ? atoi(variable("MEGABYTES", "0")) : 0;

	if (!getenv("BUSY") && !getenv("MEGABYTES"))
		return;
	flock(writers_lock, LOCK_EX);
	for (int i = 0; i < MAX_PROCESSES; i++) {
		if (gpu->processes[i].pid == old_pid) {
			gpu->processes[i].percent = atoi(variable("BUSY", "0"));
			gpu->processes[i].part = atoi(variable("PART", "0"));
			gpu->processes[i].megabytes = megabytes;
			gpu->processes[i].pid = new_pid;
			break;
		}
	}
	devices_show_memory(gpu, getpid(), megabytes);
	flock(writers_lock, LOCK_UN);
}

/* SIGTERM ends it early. Each line of the truth is: JOB.STEP RESTARTS NODE/GPU JOULES_BEFORE JOULES_AFTER */
static void burn(double watts, double seconds, char **names)
{
	const struct timespec length = { seconds, (seconds - (time_t)seconds) * SECOND };
	const char *step = variable("SLURM_STEP_ID", "-"); /* negative in a batch script, from 26.05 */
	struct gpu *gpus[MAX_GPUS];
	int64_t before[MAX_GPUS];
	int count = 0, truth = open(TRUTH_PATH, O_WRONLY | O_APPEND | O_CREAT, 0666);
	sigset_t term;

	for (int i = 0; !*names && i < sim->count; i++)
		if (may_open(&sim->gpus[i]))
			gpus[count++] = &sim->gpus[i];
	for (; *names && count < MAX_GPUS; names++)
		gpus[count++] = find(*names);
	if (count == 0 || truth < 0)
		errx(1, "no GPU to load, or no " TRUTH_PATH);

	sigemptyset(&term);
	sigaddset(&term, SIGTERM);
	sigprocmask(SIG_BLOCK, &term, NULL);
	for (int i = 0; i < count; i++) {
		before[i] = draw(gpus[i], watts * 1000, true);
		show_process(gpus[i], 0, getpid());
	}
	while (sigtimedwait(&term, NULL, &length) < 0 && errno == EINTR)
		;
	for (int i = 0; i < count; i++) {
		show_process(gpus[i], getpid(), 0);
		dprintf(truth, "%s.%s %s %s/%s %.3f %.3f\n", variable("SLURM_JOB_ID", "0"), *step == '-' ? "batch" : step,
			variable("SLURM_RESTART_COUNT", "0"), variable("SLURMD_NODENAME", "-"), gpus[i]->name,
			before[i] / 1e6, draw(gpus[i], -watts * 1000, true) / 1e6);
	}
}

static void play(struct gpu *gpu, const char *path)
{
	FILE *trace = fopen(path, "r");
	double seconds = 0, watts;

	if (!trace)
		err(1, "%s", path);
	for (int64_t start = sim_now();; start += seconds * SECOND, rewind(trace)) {
		while (fscanf(trace, "%lf %lf", &seconds, &watts) == 2) {
			int64_t due = start + seconds * SECOND;

			clock_nanosleep(CLOCK_BOOTTIME, TIMER_ABSTIME, &(struct timespec){ due / SECOND, due % SECOND }, NULL);
			draw(gpu, watts * 1000, false);
		}
		if (seconds <= 0)
			errx(1, "%s has no length", path);
	}
}

static void firmware(void)
{
	for (;; usleep(5000))
		for (int i = 0; i < sim->count; i++)
			devices_show_metrics(&sim->gpus[i]);
}

int main(int argc, char **argv)
{
	const char *command = argc > 1 ? argv[1] : "";

	umask(0);
	sim = sim_open();
	writers_lock = open(SIM_PATH, O_RDONLY);
	if (strcmp(command, "add") == 0 && argc >= 3)
		add(argv[2], argv + 3);
	else if (strcmp(command, "set") == 0 && argc >= 4)
		set(find(argv[2]), argv + 3);
	else if (strcmp(command, "get") == 0 && argc == 4)
		get(find(argv[2]), argv[3]);
	else if (strcmp(command, "burn") == 0 && argc >= 4)
		burn(atof(argv[2]), atof(argv[3]), argv + 4);
	else if (strcmp(command, "play") == 0 && argc == 4)
		play(find(argv[2]), argv[3]);
	else if (strcmp(command, "firmware") == 0)
		firmware();
	else
		errx(2, "\n%s", usage);
	return 0;
}
