/*
 * Saves the prolog's variables in a file for the job's slurmstepds. job_prolog is the only hook that learns the job's
 * GPUs on every node, and the only one whose variables the user cannot forge. The job option goes with them, for
 * the extern step.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <slurm/spank.h>

#include "claim/claim.h"
#include "front.h"

#define JOBS_DIR RUN_DIR "/jobs"

static const char *const variables[] = {
	"SLURM_JOB_GPUS", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", "SLURM_JOB_RESTART_COUNT",
	"SLURM_JOB_PARTITION", "SLURM_JOB_ACCOUNT", "SLURM_JOB_USER", "SLURM_JOB_NUM_NODES", "SLURM_HET_JOB_ID",
	"SLURM_CLUSTER_NAME", "SLURM_JOB_START_TIME", "SLURM_JOB_SLUID",
};

/* The file's name includes the node's, because one host can run several slurmds. */
static void path_of(uint32_t job_id, char path[static PATH_MAX])
{
	const char *node = getenv("SLURMD_NODENAME");

	snprintf(path, PATH_MAX, JOBS_DIR "/%s.%u", node ? node : "", job_id);
}

/* The user chose the value, so it is kept short, and to one line. */
static bool save_option(int fd, const char *option)
{
	char line[CLAIM_MAX_TEXT + 1];

	snprintf(line, sizeof(line), "%s", option);
	for (char *end = strchr(line, '\n'); end; end = strchr(end, '\n'))
		*end = ' ';
	return dprintf(fd, JOB_OPTION_VARIABLE "=%s\n", line) > 0;
}

void prolog_save(uint32_t job_id, const char *option)
{
	char path[PATH_MAX];
	bool saved;
	int fd;

	path_of(job_id, path);
	make_run_dir();
	mkdir(JOBS_DIR, 0700);
	fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	saved = fd >= 0;
	for (size_t i = 0; saved && i < sizeof(variables) / sizeof(*variables); i++) {
		const char *value = getenv(variables[i]);

		if (value)
			saved = dprintf(fd, "%s=%.*s\n", variables[i], (int)strcspn(value, "\n"), value) > 0;
	}
	if (saved && getenv("SPANK_" GPU_FREQ_VARIABLE))
		saved = dprintf(fd, "SPANK_" GPU_FREQ_VARIABLE "=1\n") > 0;
	if (saved && option)
		saved = save_option(fd, option);
	if (!saved) {
		slurm_info("stepwatt: cannot write %s: %m", path);
		unlink(path); /* an empty file would say that the job has no GPUs */
	}
	if (fd >= 0)
		close(fd);
}

bool prolog_load(uint32_t job_id, char *text, size_t size)
{
	char path[PATH_MAX];

	path_of(job_id, path);
	return read_text(path, text, size);
}

bool prolog_ran(uint32_t job_id)
{
	char none[1];

	return prolog_load(job_id, none, sizeof(none));
}

void prolog_remove(uint32_t job_id)
{
	char path[PATH_MAX];

	path_of(job_id, path);
	unlink(path);
}
