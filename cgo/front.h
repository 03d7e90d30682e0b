/* The C front of the plugin: Slurm's symbols, the loader, and what must run after fork. */
#ifndef STEPWATT_FRONT_H
#define STEPWATT_FRONT_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#include <slurm/spank.h>

#include "forwarder.h"

#define RUN_DIR "/run/stepwatt"
/* Holds the id of a job whose script will print its summary, so that its sruns do not. */
#define SUMMARY_VARIABLE "SLURM_STEPWATT_SUMMARY"
/* The job id and the name of one component of a heterogeneous job. Slurm sets the first, and asked.c the second. */
#define COMPONENT_ID_VARIABLE "SLURM_JOB_ID_HET_GROUP_%d"
#define COMPONENT_NAME_VARIABLE "SLURM_STEPWATT_NAME_HET_GROUP_%d"
/* Each holds a job's id, a colon, and a value that Slurm tells only to the node that runs the job's script. */
#define JOB_NAME_VARIABLE "SLURM_STEPWATT_JOB_NAME"
#define ARRAY_TASK_VARIABLE "SLURM_STEPWATT_ARRAY_TASK"
/* Says what srun named its step after: "option" for -J, or else "command". */
#define NAMED_BY_VARIABLE "SLURM_STEPWATT_NAMED_BY"
/* Set in a command that has --gpu-freq. The prolog gets it too, with "SPANK_" before its name. */
#define GPU_FREQ_VARIABLE "SLURM_STEPWATT_GPU_FREQ"
/* Saved among the prolog's variables: the job option of the command that made the job. */
#define JOB_OPTION_VARIABLE "SLURM_STEPWATT_JOB_OPTION"

/* Everything else is hidden: Slurm's daemons export short names such as "conf" and "step". */
#define EXPORT __attribute__((visibility("default")))
#define WEAK __attribute__((weak))

/* library.c: calls into Go. The wait is bounded, and a failure leaves the figures as they were. */
void library_call(const struct stepwatt_request *request, struct stepwatt_answer *answer);
void library_start(const struct stepwatt_request *first); /* the same, but only the next call waits for it */

/* signals.c: keeps Go's threads from harming their host. */
#define GO_THREAD_NAME "stepwatt"
void signals_guard(void (*on_go_abort)(void));
void signals_block_asynchronous(void);

/* step.c: this slurmstepd's step. All of it does nothing in any other process. */
struct stepwatt_step *step_start(void);
bool step_started(void);
bool step_launched(void);
void step_set_read_by_slurm(void);
bool step_read_by_slurm(void);
struct stepwatt_answer step_call(enum stepwatt_op op);
struct stepwatt_answer step_read(void);
struct stepwatt_answer step_last_answer(void);
void step_end(void);

/* details.c: the step's command and variables. */
void details_copy(spank_t spank, struct stepwatt_step *step);

/* names.c: passes a job's name and array task on to its steps. */
void names_note_job(void);                                 /* call only in srun */
void names_pass_on(spank_t spank, const char *array_task); /* call only in a batch step */

/* asked.c: call this in srun, sbatch and salloc, once they have read their options. */
void asked_export_gpu_freq(spank_t spank);

/* ending.c: the exit status and the summary. */
void ending_task_exit(spank_t spank, struct stepwatt_step *step, bool summary_asked);

/* gate.c: holds the tasks until the sidecar has given its verdict on their step. */
struct stepwatt_gate *gate_create(void);
void gate_open(void);
const struct stepwatt_gate *gate_pass(void); /* the grant, or NULL; never returns for a refused step */

/* extern.c: makes the extern step the last to end. extern_prepare must be called as root. */
void extern_prepare(uint32_t job_id, bool extern_step);
void extern_outlast_others(void);

/* prolog.c: carries what only the prolog is told to the job's slurmstepds. */
void prolog_save(uint32_t job_id, const char *option); /* the option may be NULL */
bool prolog_load(uint32_t job_id, char *text, size_t size);
bool prolog_ran(uint32_t job_id);
void prolog_remove(uint32_t job_id);

/* descriptors.c: keeps the prolog's and epilog's pipes out of slurmstepd. Call it only in slurmd. */
void descriptors_guard(void);

/* stamp.c: writes the file that wire.SlurmdStamp describes. */
void stamp_write(void);

/* profile.c: the "Energy" dataset. */
void profile_sample(void);

/* log.c */
void log_prepare(void);
void log_problem(uint32_t job_id, const char *cause);
void log_debug(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* system.c */
int64_t since_boot(void);
bool read_text(const char *path, char *text, size_t size);
uint32_t leading_number(const char *text);
void make_run_dir(void);
void beside_front(const char *name, char path[static PATH_MAX]);

#endif
