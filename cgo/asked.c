/*
 * Tells a step's nodes whether srun named GPUs. In a job that has them only because it has whole nodes, Slurm
 * launches a step that does not mention them just as it does one with --gres=none.
 */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "front.h"
#include "naming.h"

/* These are what cli_filter plugins read options with. They need no layout of Slurm's. */
extern char *slurm_option_get(void *options, const char *name) WEAK;
extern bool slurm_option_set_by_cli(void *options, int letter) WEAK;
extern void slurm_xfree(void **memory) WEAK;

/* Which GRES a component's options name. The highest value wins. --gres=none counts as naming GPUs. */
enum named { NO_GRES, OTHER_GRES, GPUS };

struct tally {
	int components, with_gpus, with_other_gres;
};

static bool option_given(void *options, const char *name)
{
	void *value = slurm_option_get(options, name);
	const bool given = value && *(char *)value;

	slurm_xfree(&value);
	return given;
}

/* Classifies "gpu:a100:2", "gres:gpu:2" or "gres/gpu=2". In a list of TRES, other GRES must have the "gres" prefix. */
static enum named item_names(const char *item, bool is_tres)
{
	static const char *const gpus[] = { "none", "gpu", "shard", "mps" };
	const bool prefixed = strncmp(item, "gres:", 5) == 0 || strncmp(item, "gres/", 5) == 0;
	const char *name = prefixed ? item + 5 : item;
	const size_t length = strcspn(name, ":=");

	for (size_t i = 0; i < sizeof(gpus) / sizeof(*gpus); i++) {
		if (length == strlen(gpus[i]) && strncasecmp(name, gpus[i], length) == 0)
			return GPUS;
	}
	return is_tres && !prefixed ? NO_GRES : OTHER_GRES;
}

static enum named higher(enum named a, enum named b) { return a > b ? a : b; }

/* Classifies an option whose value is a list of such items. */
static enum named list_names(void *options, const char *option, bool is_tres)
{
	void *list = slurm_option_get(options, option);
	enum named named = NO_GRES;
	char *rest;

	if (!list)
		return NO_GRES;
	for (char *item = strtok_r(list, ",", &rest); item; item = strtok_r(NULL, ",", &rest))
		named = higher(named, item_names(item, is_tres));
	slurm_xfree(&list);
	return named;
}

static int count_component(void *options, void *data)
{
	static const char *const counts[] = { "gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task" };
	struct tally *tally = data;
	enum named named = higher(list_names(options, "gres", false), list_names(options, "tres-per-task", true));

	for (size_t i = 0; i < sizeof(counts) / sizeof(*counts); i++) {
		if (option_given(options, counts[i]))
			named = GPUS;
	}
	tally->components++;
	tally->with_gpus += named == GPUS;
	tally->with_other_gres += named == OTHER_GRES;
	return 0;
}

/*
 * Gives the value for ASKED_VARIABLE. The components of a heterogeneous step share one environment, so it is
 * GRES_UNTOLD if only some of them name GPUs.
 */
static const char *asked(void)
{
	int (*for_each)(void *list, int (*visit)(void *, void *), void *data) = dlsym(RTLD_DEFAULT, "slurm_list_for_each");
	void **components = dlsym(RTLD_DEFAULT, "opt_list");
	void *options = dlsym(RTLD_DEFAULT, "opt");
	struct tally tally = { 0 };

	if (!slurm_option_get || !slurm_xfree || !for_each || !components || !options)
		return GRES_UNTOLD;
	if (*components)
		for_each(*components, count_component, &tally);
	count_component(options, &tally); /* srun lists a component only after this hook has run for it */
	if (tally.with_gpus == 0)
		return tally.with_other_gres ? GRES_OTHER : GRES_UNASKED;
	return tally.with_gpus == tally.components ? GRES_ASKED : GRES_UNTOLD;
}

/* Call in srun, once it has read its options. */
void asked_export(void) { setenv(ASKED_VARIABLE, asked(), 1); }

/* Tells the nodes of --gpu-freq, with which Slurm sets the GPUs' clocks. Slurm gives a plugin no way to see it there. */
void asked_export_gpu_freq(spank_t spank)
{
	void *options = dlsym(RTLD_DEFAULT, "opt");

	unsetenv(GPU_FREQ_VARIABLE);
	if (!slurm_option_get || !slurm_xfree || !options || !option_given(options, "gpu-freq"))
		return;
	setenv(GPU_FREQ_VARIABLE, "1", 1);
	spank_job_control_setenv(spank, GPU_FREQ_VARIABLE, "1", 1);
}

/*
 * Gives the id of the job that srun will run in, or 0 if srun will make a job of its own or its options cannot be read.
 * Call it in srun, before it has made such a job.
 */
uint32_t asked_job(void)
{
	void *options = dlsym(RTLD_DEFAULT, "opt"), *value;
	uint32_t id;

	if (!slurm_option_get || !slurm_xfree || !options)
		return 0;
	value = slurm_option_get(options, "jobid");
	id = value ? leading_number(value) : 0;
	slurm_xfree(&value);
	return id;
}

/*
 * Exports what srun will name its step after. SLURM_JOB_NAME does not tell: without -J it stays the job's name, while
 * the step gets its command's. srun decides once for all the components of a heterogeneous step, by the last one's
 * options. Call it in srun, once it has read its options.
 */
void asked_export_naming(void)
{
	void *options = dlsym(RTLD_DEFAULT, "opt");

	if (slurm_option_set_by_cli && options)
		setenv(NAMED_BY_VARIABLE, slurm_option_set_by_cli(options, 'J') ? "option" : "command", 1);
}

static int export_name(void *options, void *data)
{
	int *group = data;
	void *name = slurm_option_get(options, "job-name");
	char variable[48];

	snprintf(variable, sizeof(variable), COMPONENT_NAME_VARIABLE, *group);
	setenv(variable, name ? name : "", 1);
	slurm_xfree(&name);
	++*group;
	return 0;
}

/*
 * Exports the name of each component of a heterogeneous job, because Slurm gives them all the name of the last one.
 * Call it in an srun that makes its own job.
 */
void asked_export_names(void)
{
	int (*for_each)(void *list, int (*visit)(void *, void *), void *data) = dlsym(RTLD_DEFAULT, "slurm_list_for_each");
	void **components = dlsym(RTLD_DEFAULT, "opt_list");
	void *options = dlsym(RTLD_DEFAULT, "opt");
	int group = 0;

	if (!slurm_option_get || !slurm_xfree || !for_each || !components || !*components || !options)
		return;
	for_each(*components, export_name, &group);
	export_name(options, &group);
}
