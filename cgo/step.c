/* This slurmstepd's step, which the energy and the SPANK roles share. */
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "front.h"

/* Once no task is left, Slurm reads twice in one poll. The second read repeats the first if it comes this soon. */
#define SAME_POLL_NS 1000000

static const char *const op_names[] = {
	[STEPWATT_CONNECT] = "connect", [STEPWATT_BEGIN] = "begin", [STEPWATT_LAUNCH] = "launch",
	[STEPWATT_READ] = "read", [STEPWATT_POWER] = "power", [STEPWATT_END] = "end",
};

static _Atomic pid_t stepd; /* 0 until the step starts */
static atomic_bool read_by_slurm, launched, ended;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct stepwatt_request request;
static struct stepwatt_answer last;
static int64_t last_serves_until; /* ns since boot; 0 unless the last call was a good read with no task left */

static void copy_variable(const char *name, char *text, size_t size)
{
	const char *value = getenv(name);

	snprintf(text, size, "%s", value ? value : "");
}

/* Must be called as root. The caller may add to the step until it makes its first step_call. */
struct stepwatt_step *step_start(void)
{
	struct stepwatt_step *step = &request.step;

	if (stepd)
		return step;
	step->began = since_boot();
	read_text("/proc/self/cmdline", step->title, sizeof(step->title));
	if (strchr(step->title, '['))
		step->job_id = leading_number(strchr(step->title, '[') + 1);
	/* These are slurmstepd's own, from slurmd. The user's environment is kept elsewhere. */
	copy_variable("SLURMD_NODENAME", step->node_name, sizeof(step->node_name));
	copy_variable("SLURM_CONF", step->conf_path, sizeof(step->conf_path));
	log_prepare();
	extern_prepare(step->job_id, strstr(step->title, ".extern") != NULL);
	stepd = getpid();
	/*
	 * Go must be loaded before any fork. If the SPANK hooks are in use, init_post_opt sees to that, and
	 * meanwhile the load overlaps Slurm's wait for its cgroups.
	 */
	request.op = STEPWATT_CONNECT;
	if (prolog_ran(step->job_id))
		library_start(&request);
	else
		step_call(STEPWATT_CONNECT);
	return step;
}

/* False in a child too, even one that shares our memory. */
bool step_started(void) { return stepd == getpid(); }

bool step_launched(void) { return launched; }

void step_set_read_by_slurm(void) { read_by_slurm = true; }

bool step_read_by_slurm(void) { return read_by_slurm; }

/* True if this process has no children. It reaps none. */
static bool childless(void)
{
	siginfo_t unused;

	return waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT) != 0 && errno == ECHILD;
}

static bool repeats_last_read(enum stepwatt_op op) { return op == STEPWATT_READ && since_boot() < last_serves_until; }

struct stepwatt_answer step_call(enum stepwatt_op op)
{
	struct stepwatt_answer answer = { .milliwatts = STEPWATT_UNKNOWN };
	int64_t began;
	double milliseconds, joules;

	if (!step_started())
		return answer;
	pthread_mutex_lock(&lock);
	if (!ended && !repeats_last_read(op)) {
		request.op = op;
		request.childless = op == STEPWATT_READ && childless();
		if (request.childless)
			extern_outlast_others();
		began = since_boot();
		library_call(&request, &last);
		ended = op == STEPWATT_END;
		last_serves_until = request.childless && !last.problem[0] ? since_boot() + SAME_POLL_NS : 0;

		milliseconds = (double)(since_boot() - began) / 1e6;
		joules = (double)last.microjoules / 1e6;
		log_debug("%s: %.3f J, %" PRId64 " mW, in %.2f ms", op_names[op], joules, last.milliwatts, milliseconds);
		if (last.problem[0] && (op == STEPWATT_LAUNCH || op == STEPWATT_READ))
			log_problem(request.step.job_id, last.problem);
	}
	answer = last;
	pthread_mutex_unlock(&lock);
	return answer;
}

/* Also works in a child that shares our memory. */
struct stepwatt_answer step_last_answer(void)
{
	struct stepwatt_answer answer;

	pthread_mutex_lock(&lock);
	answer = last;
	pthread_mutex_unlock(&lock);
	return answer;
}

/* The first read is the launch. It comes when the tasks have been forked but have not started. */
struct stepwatt_answer step_read(void)
{
	enum stepwatt_op op = STEPWATT_READ;

	if (step_started()) {
		const bool was_launched = atomic_exchange(&launched, true);

		if (!was_launched)
			op = STEPWATT_LAUNCH;
	}
	return step_call(op);
}

void step_end(void)
{
	if (!read_by_slurm || !launched)
		step_call(STEPWATT_READ);
	step_call(STEPWATT_END);
}
