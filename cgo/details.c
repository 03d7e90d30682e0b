/* Copies what a step runs, for its record. Only the variables that are asked for leave slurmstepd. */
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include <slurm/slurm.h>
#include <slurm/spank.h>

#include "front.h"

#define LONGEST_VARIABLE 2048

/* stepwatt reads these itself. The site's own patterns are in a file that the sidecar writes. */
static char always[] = "SLURM_JOB_NAME SLURM_JOB_NODELIST SLURM_JOB_NUM_NODES SLURM_STEP_NODELIST "
		       "SLURM_STEP_NUM_NODES " SUMMARY_VARIABLE " SLURM_CONTAINER APPTAINER_CONTAINER "
		       "_SLURM_SPANK_OPTION_pyxis_container_image PYXIS_CONTAINER_IMAGE KINETO_* "
		       JOB_NAME_VARIABLE " " ARRAY_TASK_VARIABLE " " NAMED_BY_VARIABLE " " GPU_FREQ_VARIABLE;

/* Returns false, and adds nothing, if the text does not fit. */
static bool append(struct stepwatt_list *list, const char *text)
{
	const size_t size = strlen(text) + 1;

	if (size > sizeof(list->items) - list->size)
		return false;
	memcpy(list->items + list->size, text, size);
	list->size += size;
	return true;
}

static void copy_command(spank_t spank, struct stepwatt_list *command)
{
	static const char cut[] = "[cut short]";
	char **argv;
	int argc;

	if (spank_get_item(spank, S_JOB_ARGV, &argc, &argv) != ESPANK_SUCCESS || !argv)
		return;
	for (int i = 0; i < argc && argv[i]; i++) {
		if (command->size + strlen(argv[i]) + sizeof(cut) >= sizeof(command->items)) {
			append(command, cut);
			return;
		}
		append(command, argv[i]);
	}
}

/* Copies the variables whose names match one of the patterns. It splits the patterns in place. */
static void copy_variables(char **env, char *patterns, struct stepwatt_list *variables)
{
	char *rest, name[256];

	for (char *pattern = strtok_r(patterns, " \n", &rest); pattern; pattern = strtok_r(NULL, " \n", &rest)) {
		const size_t fixed = strcspn(pattern, "*");

		for (char **variable = env; *variable; variable++) {
			size_t length;
			char *name_end;

			if (strncmp(*variable, pattern, fixed) != 0)
				continue;
			length = strcspn(*variable, "=");
			if (length >= sizeof(name))
				continue;
			name_end = mempcpy(name, *variable, length);
			*name_end = '\0';
			if (fnmatch(pattern, name, 0) == 0 && strlen(*variable) < LONGEST_VARIABLE)
				append(variables, *variable);
		}
	}
}

/* Copies the id and name of the step's own component of a heterogeneous job. Those of all components might not fit. */
static void copy_component(spank_t spank, char **env, struct stepwatt_list *variables)
{
	char name[48], id[16], patterns[160];
	uint32_t job_id;

	if (spank_get_item(spank, S_JOB_ID, &job_id) != ESPANK_SUCCESS)
		return;
	for (int group = 0;; group++) {
		snprintf(name, sizeof(name), COMPONENT_ID_VARIABLE, group);
		if (spank_getenv(spank, name, id, sizeof(id)) != ESPANK_SUCCESS) /* srun uses only the older spelling */
			snprintf(name, sizeof(name), "SLURM_JOB_ID_PACK_GROUP_%d", group);
		if (spank_getenv(spank, name, id, sizeof(id)) != ESPANK_SUCCESS)
			return;
		if (leading_number(id) == job_id) {
			snprintf(patterns, sizeof(patterns), "%s SLURM_JOB_NAME_HET_GROUP_%d " COMPONENT_NAME_VARIABLE,
				 name, group, group);
			copy_variables(env, patterns, variables);
			return;
		}
	}
}

/*
 * Slurm tells the array task only to a batch step. Other steps have Slurm's variables, but those may have been
 * inherited from the job that submitted this one.
 */
static void copy_array_task(spank_t spank, struct stepwatt_step *step)
{
	uint32_t array = 0, task = NO_VAL;

	spank_get_item(spank, S_JOB_ARRAY_ID, &array);
	spank_get_item(spank, S_JOB_ARRAY_TASK_ID, &task);
	if (array && task != NO_VAL)
		snprintf(step->array_task, sizeof(step->array_task), "%u_%u", array, task);
}

/* Call from the first hook: Slurm then clears the other plugins' options from the environment. */
void details_copy(spank_t spank, struct stepwatt_step *step)
{
	char wanted[8192], **env;
	uint32_t id = 0;

	copy_command(spank, &step->command);
	spank_get_item(spank, S_JOB_STEPID, &id);
	if (id == SLURM_BATCH_SCRIPT) {
		copy_array_task(spank, step);
		names_pass_on(spank, step->array_task);
	}
	if (spank_get_item(spank, S_JOB_ENV, &env) != ESPANK_SUCCESS || !env)
		return;
	read_text(RUN_DIR "/variables", wanted, sizeof(wanted));
	copy_variables(env, always, &step->variables);
	copy_component(spank, env, &step->variables);
	copy_variables(env, wanted, &step->variables);
	spank_unsetenv(spank, NAMED_BY_VARIABLE);
}
