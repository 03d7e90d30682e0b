/* The SPANK role. Every hook returns 0, because for most of them Slurm answers a failure by draining the node. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include <slurm/slurm.h>
#include <slurm/spank.h>

#include "claim/claim.h"
#include "front.h"
#include "naming.h"

/* The type "spank" serves the energy role too, and spares a rebuild for each patch release. */
EXPORT const char plugin_name[] = "stepwatt";
EXPORT const char plugin_type[] = "spank";
EXPORT const unsigned int plugin_version = SLURM_VERSION_NUMBER;
EXPORT const unsigned int spank_plugin_version = 1;

#define HOOK(name) EXPORT int slurm_spank_##name(spank_t spank UNUSED, int argc UNUSED, char **argv UNUSED)
#define UNUSED __attribute__((unused))

static struct stepwatt_step *step; /* NULL outside slurmstepd */

static void copy_variable(spank_t spank, const char *name, char *text, int size)
{
	if (spank_getenv(spank, name, text, size) != ESPANK_SUCCESS)
		text[0] = '\0';
}

/*
 * For a step that has no GPU by index, passes on what srun says that it asked for. The user controls that, as they do
 * --gres=none, but it can give a step only GPUs that its job holds.
 */
static void describe_asked(spank_t spank)
{
	char asked[16];

	copy_variable(spank, ASKED_VARIABLE, asked, sizeof(asked));
	if (strcmp(asked, GRES_UNASKED) == 0 || strcmp(asked, GRES_OTHER) == 0)
		strcpy(step->gpus, asked);
	else if (strcmp(asked, GRES_ASKED) != 0)
		strcpy(step->gpus, GRES_UNTOLD);
}

/* For each kind of step, Slurm sets or clears only one of the two GPU variables. The user can forge the other. */
static void describe_gpus(spank_t spank)
{
	bool whole_job = step->step_id == SLURM_BATCH_SCRIPT || step->step_id == SLURM_INTERACTIVE_STEP;

	if (step->step_id == SLURM_EXTERN_CONT)
		return;
	copy_variable(spank, whole_job ? "SLURM_JOB_GPUS" : "SLURM_STEP_GPUS", step->gpus, sizeof(step->gpus));
	if (!whole_job && !step->gpus[0])
		describe_asked(spank);
	spank_unsetenv(spank, ASKED_VARIABLE);
	copy_variable(spank, "SLURM_SHARDS_ON_NODE", step->shards, sizeof(step->shards));
	copy_variable(spank, "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", step->mps_percent, sizeof(step->mps_percent));
}

static char option_text[CLAIM_MAX_TEXT + 1];
static struct claim claim;

/* Reads --stepwatt. A mistake stops a submission. On a node a failure would drain it, so the sidecar checks instead. */
static int take_option(int value UNUSED, const char *text, int remote)
{
	char error[512];
	bool valid;

	snprintf(option_text, sizeof(option_text), "%s", text ? text : "");
	valid = claim_parse(text ? text : "", &claim, error, sizeof(error));
	if (valid || remote)
		return 0;
	slurm_error("--stepwatt: %s", error);
	return -1;
}

static void describe_allocation(spank_t spank)
{
	const char *job_cores = NULL, *step_cores = NULL;
	uint16_t cpus = 0;

	spank_get_item(spank, S_JOB_NNODES, &step->nodes);
	spank_get_item(spank, S_JOB_NCPUS, &cpus);
	spank_get_item(spank, S_JOB_ALLOC_CORES, &job_cores);
	spank_get_item(spank, S_JOB_ALLOC_MEM, &step->job_megabytes);
	spank_get_item(spank, S_STEP_ALLOC_CORES, &step_cores);
	spank_get_item(spank, S_STEP_ALLOC_MEM, &step->step_megabytes);
	step->step_cpus = cpus;
	snprintf(step->job_cores, sizeof(step->job_cores), "%s", job_cores ? job_cores : "");
	snprintf(step->step_cores, sizeof(step->step_cores), "%s", step_cores ? step_cores : "");
	snprintf(step->option, sizeof(step->option), "%s", option_text);
}

static void set_count(spank_t spank, const char *name, int64_t count)
{
	char text[24];

	snprintf(text, sizeof(text), "%" PRId64, count);
	if (count > 0)
		spank_setenv(spank, name, text, 1);
}

static void set_variables(spank_t spank, const struct stepwatt_gate *grant)
{
	char lines[sizeof(grant->environment)], *rest;

	memcpy(lines, grant->environment, sizeof(lines));
	for (char *value = strtok_r(lines, "\n", &rest); value; value = strtok_r(NULL, "\n", &rest)) {
		const char *name = strsep(&value, "=");

		spank_setenv(spank, name, value ? value : "", 1);
	}
	set_count(spank, "STEPWATT_BATCH", grant->batch);
	set_count(spank, "STEPWATT_THREADS", grant->threads);
}

/*
 * Removes the tracing variables that stepwatt gave an earlier step. They may be another job's, or lead to a sidecar
 * that has gone. The sidecar gives new ones to a step that should have them.
 */
static void drop_inherited_tracing(spank_t spank)
{
	static const char ours[] = RUN_DIR "/trace/";
	char value[128];

	copy_variable(spank, "KINETO_IPC_SOCKET_DIR", value, sizeof(value));
	if (strncmp(value, ours, strlen(ours)) != 0)
		return;
	spank_unsetenv(spank, "KINETO_IPC_SOCKET_DIR");
	spank_unsetenv(spank, "KINETO_USE_DAEMON");
}

static char usage[512] = "What each step will need, what to show of it, and how to limit its GPUs: ";
static struct spank_option option = { "stepwatt", "KEY=VALUE,...", usage, 1, 0, take_option };

HOOK(init)
{
	const size_t start = strcspn(usage, ":") + 2;

	claim_usage(usage + start, sizeof(usage) - start);
	if (spank_context() == S_CTX_SLURMD)
		descriptors_guard();
	if (spank_context() != S_CTX_SLURMD && spank_context() != S_CTX_JOB_SCRIPT)
		spank_option_register(spank, &option);
	if (spank_context() == S_CTX_REMOTE) {
		step = step_start();
		details_copy(spank, step);
	}
	return 0;
}

HOOK(job_prolog)
{
	uint32_t job_id;
	char *text = NULL;

	if (spank_option_getopt(spank, &option, &text) != ESPANK_SUCCESS)
		text = NULL;
	if (spank_get_item(spank, S_JOB_ID, &job_id) == ESPANK_SUCCESS)
		prolog_save(job_id, text);
	return 0;
}

HOOK(job_epilog)
{
	uint32_t job_id;

	if (spank_get_item(spank, S_JOB_ID, &job_id) == ESPANK_SUCCESS)
		prolog_remove(job_id);
	return 0;
}

HOOK(init_post_opt)
{
	if (spank_context() == S_CTX_LOCAL || spank_context() == S_CTX_ALLOCATOR)
		asked_export_gpu_freq(spank);
	if (spank_context() == S_CTX_LOCAL) {
		asked_export();
		names_note_job();
	}
	if (!step)
		return 0;
	if (spank_get_item(spank, S_JOB_ID, &step->job_id) || spank_get_item(spank, S_JOB_STEPID, &step->step_id) ||
	    spank_get_item(spank, S_JOB_UID, &step->uid)) {
		step_call(STEPWATT_CONNECT);
		return 0;
	}
	step->has_spank = STEPWATT_WITH_STEP_ALLOCATION;
	step->has_prolog = prolog_load(step->job_id, step->prolog, sizeof(step->prolog));
	describe_gpus(spank);
	describe_allocation(spank);
	if (step->step_id != SLURM_EXTERN_CONT)
		step->gate = gate_create();
	step_call(STEPWATT_BEGIN);
	return 0;
}

/* If Slurm uses another energy plugin, it makes no first read, so we do. Under contain_spank this does nothing. */
HOOK(task_post_fork)
{
	if (!step_read_by_slurm() && !step_launched())
		step_read();
	return 0;
}

HOOK(task_init)
{
	const struct stepwatt_gate *grant = gate_pass();

	drop_inherited_tracing(spank);
	if (grant)
		set_variables(spank, grant);
	return 0;
}

HOOK(task_exit)
{
	if (step)
		ending_task_exit(spank, step, claim.summary == CLAIM_YES);
	return 0;
}

HOOK(exit)
{
	step_end();
	return 0;
}
