/* Makes, loads and breaks simulated GPUs. A GPU goes by the name of its device file. */
#include <err.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sim.h"

static const char usage[] =
	"usage: gpusim add GPU [KEY=VALUE...]        add nvidiaN or renderDN, next in PCI order. Its model is an a100\n"
	"                                            or an mi210, or NVIDIA_MODEL or AMD_MODEL in the environment\n"
	"       gpusim set GPU KEY=VALUE...          watts=N, reset=1, reload=1, mig=3,4, or a setting in gpusim.c\n"
	"       gpusim get GPU KEY                   joules, watts, idle, tick, holders, ceiling, a setting, or a count of calls\n"
	"       gpusim joules GPU UNIX_SECONDS...    print its true joules at those times\n"
	"       gpusim burn WATTS SECONDS [GPU...]   add load, by default to the GPUs that a program would use,\n"
	"                                            and note the true joules in /run/lab/truth\n"
	"       gpusim work WATTS SECONDS [GPU...]   the same, for the work of so many seconds at the top clock\n"
	"       gpusim driver                        make AMD's and Intel's limit files behave as their drivers' do\n"
	"       gpusim admin GPU limit|ceiling N     set watts or MHz, as an admin would. A ceiling of 0 is none\n"
	"       gpusim writes                        list each try to set one: TIME GPU CONTROL VALUE OUTCOME BY SUM\n"
	"       gpusim list                          list all GPUs\n"
	"       gpusim visible                       list the GPUs that a program would use\n"
	"       gpusim play GPU FILE                 follow lines of SECONDS WATTS, over and over\n"
	"       gpusim firmware                      keep sysfs gpu_metrics up to date, for AMD's real libraries";

static const struct setting {
	const char *key;
	size_t offset;
	const char *words[16]; /* by value; none for a number */
} settings[] = {
#define SETTING(key, ...) { #key, offsetof(struct gpu, key), { __VA_ARGS__ } }
	SETTING(counter, "ok", "missing", "frozen", "slow", "ones", "new-metrics"),
	SETTING(power, "ok", "missing", "stuck", "mean"),
	SETTING(fault, "none", "hang", "lost", "crash", "unknown", "reset", "suspended"),
	SETTING(model, "a100", "h100", "v100", "gh200", "gb200", "mi210", "mi250", "mi300x", "mi300a",
		"max1550", "flex170", "b580", "integrated"),
	SETTING(writes, "ok", "refused", "ignored", "unsupported", "invalid"),
	SETTING(loss, NULL), SETTING(module, NULL), SETTING(partitions, NULL), SETTING(secondary, NULL), SETTING(bus, NULL),
	SETTING(power_reads, NULL), SETTING(counter_reads, NULL), SETTING(process_lists, NULL),
	SETTING(tenant_lists, NULL), SETTING(leftover, NULL), SETTING(bmc, NULL), SETTING(latency, NULL),
	SETTING(kfd, NULL), SETTING(recovery, NULL), SETTING(waits, NULL), SETTING(waits_cpu_ns, NULL),
};

static struct sim *sim;

static bool is(const char *a, const char *b) { return strcmp(a, b) == 0; }

static struct gpu *find(const char *name)
{
	for (int i = 0; i < sim->count; i++)
		if (is(sim->gpus[i].name, name))
			return &sim->gpus[i];
	errx(2, "no GPU %s", name);
}

static const struct setting *find_setting(const char *key)
{
	for (size_t i = 0; i < sizeof(settings) / sizeof(*settings); i++)
		if (is(settings[i].key, key))
			return &settings[i];
	errx(2, "no setting %s", key);
}

static int64_t *field(struct gpu *gpu, const char *key) { return (int64_t *)((char *)gpu + find_setting(key)->offset); }

static int64_t parse_value(const char *key, const char *value)
{
	const struct setting *s = find_setting(key);

	if (!s->words[0])
		return atoll(value);
	for (int i = 0; s->words[i]; i++)
		if (is(s->words[i], is(value, "mi250x") ? "mi250" : value))
			return i;
	errx(2, "%s cannot be %s", key, value);
}

/* Each GPU has a clock of its own, up to 0.3% fast or slow and never exact, and each of its sensors a phase. */
static void start_tickers(struct gpu *gpu)
{
	const struct profile *profile = profile_of(gpu);
	const int rank = (5 + 7 * (gpu - sim->gpus)) % MAX_GPUS;
	const double rate = 1 + (2 * rank + 1 - MAX_GPUS) * 0.0002;

	gpu->counter_ticker = (struct ticker){ lrand48(), profile->counter_tick * rate };
	gpu->power_ticker = (struct ticker){ lrand48(), profile->power_tick * rate };
	if (profile->power_tick_spread)
		gpu->power_ticker.period_ns = profile->power_tick + profile->power_tick_spread * rank / (MAX_GPUS - 1);
}

static void take_model(struct gpu *gpu, int64_t model)
{
	if (profiles[model].vendor != gpu->vendor)
		errx(2, "%s cannot be an %s", gpu->name, profiles[model].name);
	gpu->model = model;
	gpu->limit_milliwatts = profiles[model].limit_watts * 1000;
	gpu->module = profiles[model].module_watts;
	start_tickers(gpu);
}

static void change_model(struct gpu *gpu, int64_t model)
{
	const int64_t idle_before = profile_of(gpu)->idle_watts;

	take_model(gpu, model);
	add_milliwatts(gpu, (profile_of(gpu)->idle_watts - idle_before) * 1000);
}

/* The counter goes on from this count. */
static void rebase_counter(struct gpu *gpu, bool to_zero)
{
	const int64_t now = sim_now();

	gpu->counter_base = to_zero ? 0 : shown_microjoules(gpu, now);
	gpu->counter_truth = true_microjoules(gpu, last_tick(gpu->counter_ticker, now));
}

static void assign(struct gpu *gpu, const char *key, char *value)
{
	if (is(key, "watts")) {
		set_watts(gpu, atof(value));
	} else if (is(key, "limit")) {
		gpu->limit_milliwatts = atof(value) * 1000;
	} else if (is(key, "mig")) {
		for (int i = 0; i < MAX_MIG; i++)
			gpu->mig[i] = value ? atoi(strsep(&value, ",")) : 0;
	} else if (is(key, "reset")) {
		rebase_counter(gpu, true);
	} else if (is(key, "reload")) {
		devices_reload_intel(gpu);
	} else if (is(key, "model")) {
		change_model(gpu, parse_value(key, value));
	} else {
		if (is(key, "counter"))
			rebase_counter(gpu, false);
		if (is(key, "power"))
			gpu->stuck_milliwatts = shown_milliwatts(gpu, sim_now());
		if (is(key, "kfd"))
			devices_remove_nodes(gpu);
		if (is(key, "module") && atoi(value) && !profile_of(gpu)->module_watts)
			take_model(gpu, GH200);
		*field(gpu, key) = parse_value(key, value);
		if (is(key, "bmc"))
			add_milliwatts(gpu, 0);
	}
}

/* The model goes first, since it brings defaults for the rest. */
static void assign_all(struct gpu *gpu, char **assignments)
{
	for (int models = 1; models >= 0; models--) {
		for (char **assignment = assignments; *assignment; assignment++) {
			char *value = strdupa(*assignment), *key = strsep(&value, "=");

			if (!value)
				errx(2, "%s has no value", key);
			if (is(key, "model") == models)
				assign(gpu, key, value);
		}
	}
}

static void set(struct gpu *gpu, char **assignments)
{
	const int64_t kfd = gpu->kfd;

	assign_all(gpu, assignments);
	for (int i = 0; i < sim->count; i++) /* another GPU may have been given the node that this one left */
		if (&sim->gpus[i] == gpu || (gpu->kfd != kfd && sim->gpus[i].vendor == AMD))
			devices_create(&sim->gpus[i]);
	firmware_wake();
}

/* Intel's files are named as AMD's are, so only a model tells them apart. */
static enum vendor vendor_of(const char *name, char **assignments)
{
	if (strncmp(name, "nvidia", strlen("nvidia")) == 0)
		return NVIDIA;
	for (; *assignments; assignments++)
		if (strncmp(*assignments, "model=", strlen("model=")) == 0 &&
		    profiles[parse_value("model", *assignments + strlen("model="))].vendor == INTEL)
			return INTEL;
	return AMD;
}

static int64_t default_model(enum vendor vendor)
{
	const char *model = getenv(vendor == NVIDIA ? "NVIDIA_MODEL" : "AMD_MODEL");

	if (vendor == INTEL)
		return MAX1550;
	if (model && *model)
		return parse_value("model", model);
	return vendor == NVIDIA ? A100 : MI210;
}

/* Its sensors have had time to settle: it has always drawn what it draws now. */
static void forget_history(struct gpu *gpu, int64_t milliwatts)
{
	gpu->history[0] = (struct segment){ .steady = { sim_now(), 0, milliwatts } };
	gpu->segments = 1;
	gpu->counter_truth = -milliwatts * 1000; /* a second ago, which is before its last tick */
	gpu->stuck_milliwatts = milliwatts;
}

static void add(const char *name, char **assignments)
{
	struct gpu *gpu = &sim->gpus[sim->count];

	if (sim->count == MAX_GPUS)
		errx(2, "too many GPUs");
	snprintf(gpu->name, sizeof(gpu->name), "%s", name);
	gpu->vendor = vendor_of(name, assignments);
	gpu->minor = atoi(name + strcspn(name, "0123456789"));
	gpu->bus = 0x10 + 8 * sim->count;
	gpu->kfd = gpu->minor - 127; /* node 0 is the CPU */
	gpu->counter_base = INT64_C(7000000000000); /* it has been running for some hours */
	take_model(gpu, default_model(gpu->vendor));
	forget_history(gpu, profile_of(gpu)->idle_watts * 1000);
	assign_all(gpu, assignments);
	forget_history(gpu, last_segment(gpu)->steady.milliwatts);
	for (int i = 0; i < sim->count; i++) /* its default node may have been another's */
		if (gpu->vendor == AMD && sim->gpus[i].vendor == AMD && sim->gpus[i].kfd == gpu->minor - 127)
			devices_create(&sim->gpus[i]);
	devices_create(gpu);
	sim->count++;
	if (gpu->vendor != NVIDIA)
		firmware_start();
	if (gpu->vendor == INTEL)
		firmware_wake();
}

static void get(struct gpu *gpu, const char *key)
{
	if (is(key, "joules"))
		printf("%.3f\n", true_microjoules(gpu, sim_now()) / 1e6);
	else if (is(key, "watts"))
		printf("%g\n", true_milliwatts(gpu, sim_now()) / 1e3);
	else if (is(key, "idle"))
		printf("%" PRId64 "\n", profile_of(gpu)->idle_watts);
	else if (is(key, "limit"))
		printf("%g\n", gpu->limit_milliwatts / 1e3);
	else if (is(key, "ceiling"))
		printf("%" PRId64 "\n", gpu->ceiling);
	else if (is(key, "tick"))
		printf("%.6f\n", gpu->counter_ticker.period_ns / 1e9);
	else
		printf("%" PRId64 "\n", is(key, "holders") ? sim->holders : *field(gpu, key));
}

static void print_joules(const struct gpu *gpu, char **times)
{
	const int64_t boot_ns = unix_ns_at_boot();

	for (; *times; times++)
		printf("%.3f%c", true_microjoules(gpu, atof(*times) * SECOND - boot_ns) / 1e6, times[1] ? ' ' : '\n');
}

static void burn_named(double watts, double seconds, bool fixed_work, char **names)
{
	struct gpu *gpus[MAX_GPUS];
	int count = *names ? 0 : visible_gpus(gpus);

	for (; *names && count < MAX_GPUS; names++)
		gpus[count++] = find(*names);
	burn(watts, seconds, fixed_work, gpus, count);
}

static void list_visible(void)
{
	struct gpu *gpus[MAX_GPUS];
	const int count = visible_gpus(gpus);

	for (int i = 0; i < count; i++)
		puts(gpus[i]->name);
}

static void list_all(void)
{
	for (int i = 0; i < sim->count; i++)
		puts(sim->gpus[i].name);
}

static void start_drivers(void)
{
	for (int i = 0; i < sim->count; i++)
		driver_start(&sim->gpus[i]);
}

static void set_as_admin(struct gpu *gpu, const char *control, double value)
{
	if (is(control, "limit"))
		write_control(gpu, LIMIT, value * 1000, WRITE_OK, true);
	else if (is(control, "ceiling"))
		write_control(gpu, CEILING, value, WRITE_OK, true);
	else
		errx(2, "no control %s", control);
	devices_create(gpu);
}

static void list_writes(void)
{
	const int64_t boot_ns = unix_ns_at_boot(), count = sim->write_count;

	if (count > MAX_WRITES)
		errx(1, "there were too many writes to keep");
	for (const struct write *w = sim->writes; w < sim->writes + count; w++)
		printf("%.3f %s %s %g %s %s %g\n", (boot_ns + w->at_ns) / 1e9, sim->gpus[w->gpu].name,
		       w->control == LIMIT ? "limit" : "ceiling", w->value / (w->control == LIMIT ? 1e3 : 1),
		       find_setting("writes")->words[w->outcome], w->by_admin ? "admin" : "driver", w->sum_milliwatts / 1e3);
}

static void keep_metrics(void)
{
	for (;; usleep(5000))
		for (int i = 0; i < sim->count; i++)
			devices_show_metrics(&sim->gpus[i]);
}

int main(int argc, char **argv)
{
	const char *command = argc > 1 ? argv[1] : "";

	umask(0);
	srand48(sim_now());
	sim = sim_open();
	if (is(command, "add") && argc >= 3)
		add(argv[2], argv + 3);
	else if (is(command, "set") && argc >= 4)
		set(find(argv[2]), argv + 3);
	else if (is(command, "get") && argc == 4)
		get(find(argv[2]), argv[3]);
	else if (is(command, "joules") && argc >= 4)
		print_joules(find(argv[2]), argv + 3);
	else if ((is(command, "burn") || is(command, "work")) && argc >= 4)
		burn_named(atof(argv[2]), atof(argv[3]), is(command, "work"), argv + 4);
	else if (is(command, "driver"))
		start_drivers();
	else if (is(command, "admin") && argc == 5)
		set_as_admin(find(argv[2]), argv[3], atof(argv[4]));
	else if (is(command, "writes"))
		list_writes();
	else if (is(command, "list"))
		list_all();
	else if (is(command, "visible"))
		list_visible();
	else if (is(command, "play") && argc == 4)
		play(find(argv[2]), argv[3]);
	else if (is(command, "firmware"))
		keep_metrics();
	else
		errx(2, "\n%s", usage);
	return 0;
}
