/* Simulated GPUs: one shared file, which gpusim writes and the vendor library doubles read. */
#ifndef GPUSIM_SIM_H
#define GPUSIM_SIM_H

#include <stdbool.h>
#include <stdint.h>

#define SIM_PATH "/run/gpusim/state"
#define SECOND INT64_C(1000000000)

enum { MAX_GPUS = 16, MAX_MIG = 7, MAX_PROCESSES = 8, HISTORY = 4096 };
enum vendor { NVIDIA, AMD };
enum { COUNTER_OK, COUNTER_MISSING, COUNTER_FROZEN, COUNTER_SLOW, COUNTER_ONES };
enum { POWER_OK, POWER_MISSING, POWER_STUCK, POWER_MEAN };
enum { FAULT_NONE, FAULT_HANG, FAULT_LOST, FAULT_CRASH };
enum { MI210, MI250, MI300X, MI300A, GB200 };

/* From this instant on, the GPU draws this much. */
struct segment {
	int64_t from_ns, microjoules, milliwatts;
};

struct gpu {
	char name[16]; /* of its device file */
	int64_t vendor, minor, bus;

	struct segment history[HISTORY];
	_Atomic int64_t segments;
	struct {
		int pid, percent, megabytes, part;
	} processes[MAX_PROCESSES];

	/* What "gpusim set" can change. */
	int64_t counter, power, fault, model;
	int64_t loss;       /* joules that the counter loses with each read */
	int64_t module;     /* watts of all else on its module, which makes it a GH200 unless it is a GB200 */
	int64_t partitions; /* AMD */
	int64_t secondary;  /* the MI250 die that reports nothing */
	int64_t leftover;   /* megabytes of memory that no process has */
	int64_t limit;      /* watts at which it says that it is throttled */
	int64_t latency;    /* milliseconds that each reading takes */
	int64_t mig[MAX_MIG]; /* each instance's slices */

	/* The counter showed counter_base when the truth was counter_truth. */
	_Atomic int64_t counter_base;
	int64_t counter_truth, stuck_milliwatts;
	_Atomic int64_t power_reads, counter_reads, process_lists, tenant_lists;
};

struct sim {
	_Atomic int64_t count, holders; /* holders: libraries started and not shut down */
	struct gpu gpus[MAX_GPUS];
};

struct sim *sim_open(void);
int64_t sim_now(void);
struct gpu *sim_nth(enum vendor vendor, unsigned n); /* in the library's order; NULL past the end */
unsigned sim_count(enum vendor vendor);

int64_t true_microjoules(const struct gpu *gpu, int64_t at_ns);
int64_t true_milliwatts(const struct gpu *gpu);
int64_t shown_microjoules(const struct gpu *gpu);
int64_t shown_milliwatts(const struct gpu *gpu);

#define IDLE_MILLIWATTS 4000
int busy_percent(const struct gpu *gpu);
int core_megahertz(const struct gpu *gpu);

#define GPU_BYTES (INT64_C(40) << 30)
int64_t used_bytes(const struct gpu *gpu, int part);

/* A vendor call starts with this. It hangs or crashes if told to, and is false for a lost GPU. */
bool sim_enter(struct gpu *gpu);
int64_t read_counter(struct gpu *gpu);
uint64_t amd_count(const struct gpu *gpu, int64_t microjoules);

/* devices.c */
void devices_create(const struct gpu *gpu);
void devices_show_power(const struct gpu *gpu);
void devices_show_memory(const struct gpu *gpu, int pid, int megabytes);
void devices_show_metrics(const struct gpu *gpu);

#endif
