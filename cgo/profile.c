/* Writes each of the step's GPUs' watts to Slurm's "Energy" profile dataset. */
#include <stdio.h>
#include <time.h>

#include <slurm/slurm.h>

#include "front.h"

/* slurmstepd exports these, but no public header declares them. */
struct profile_field {
	char *name;
	int type;
};
enum { FIELD_END, FIELD_UINT64 };
#define NO_PARENT (-1)
extern int acct_gather_profile_g_get(enum acct_gather_profile_info, void *) WEAK;
extern int acct_gather_profile_g_create_dataset(const char *, int64_t, struct profile_field *) WEAK;
extern int acct_gather_profile_g_add_sample_data(int, void *, time_t) WEAK;

/* The columns are fixed when the dataset is made. */
static int dataset = -1, column_count;
static int32_t columns[STEPWATT_MAX_GPUS]; /* GRES indexes */

static bool wanted(void)
{
	uint32_t running = ACCT_GATHER_PROFILE_NOT_SET;

	if (acct_gather_profile_g_get && acct_gather_profile_g_create_dataset && acct_gather_profile_g_add_sample_data)
		acct_gather_profile_g_get(ACCT_GATHER_PROFILE_RUNNING, &running);
	return running & ACCT_GATHER_PROFILE_ENERGY;
}

static void create_dataset(const struct stepwatt_answer *answer)
{
	static char names[STEPWATT_MAX_GPUS][24];
	struct profile_field fields[STEPWATT_MAX_GPUS + 1] = { { NULL, FIELD_END } };

	for (column_count = 0; column_count < answer->gpu_count; column_count++) {
		columns[column_count] = answer->gpus[column_count].index;
		snprintf(names[column_count], sizeof(*names), "GPU%dPower", columns[column_count]);
		fields[column_count] = (struct profile_field){ names[column_count], FIELD_UINT64 };
	}
	dataset = acct_gather_profile_g_create_dataset("Energy", NO_PARENT, fields);
}

/* A row cannot say "unknown", so a sample with a GPU missing is left out. */
void profile_sample(void)
{
	uint64_t watts[STEPWATT_MAX_GPUS];
	struct stepwatt_answer answer;

	if (!step_launched() || !wanted())
		return;
	answer = step_call(STEPWATT_POWER);
	if (column_count == 0 && answer.gpu_count > 0)
		create_dataset(&answer);
	if (dataset < 0 || answer.gpu_count != column_count)
		return;
	for (int i = 0; i < column_count; i++) {
		if (answer.gpus[i].index != columns[i] || answer.gpus[i].milliwatts == STEPWATT_UNKNOWN)
			return;
		watts[i] = (answer.gpus[i].milliwatts + 500) / 1000;
	}
	acct_gather_profile_g_add_sample_data(dataset, watts, time(NULL));
}
