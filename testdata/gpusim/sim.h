/* Simulated GPUs: one shared file, which gpusim writes and the vendor library doubles read. */
#ifndef GPUSIM_SIM_H
#define GPUSIM_SIM_H

#include <stdbool.h>
#include <stdint.h>

#define SIM_PATH "/run/gpusim/state"
#define SECOND INT64_C(1000000000)

enum { MAX_GPUS = 16, MAX_MIG = 7, MAX_PROCESSES = 8, HISTORY = 4096, MAX_POINTS = 32768, MAX_WRITES = 8192 };
enum { LOWEST_MHZ = 210, TOP_MHZ = 1410, STEP_MHZ = 15, MEMORY_MHZ = 1215 };
enum control { LIMIT, CEILING };
enum outcome { WRITE_OK, WRITE_REFUSED, WRITE_IGNORED, WRITE_UNSUPPORTED, WRITE_INVALID };
enum vendor { NVIDIA, AMD, INTEL };
enum { COUNTER_OK, COUNTER_MISSING, COUNTER_FROZEN, COUNTER_SLOW, COUNTER_ONES, COUNTER_NEW_METRICS };
enum { POWER_OK, POWER_MISSING, POWER_STUCK, POWER_MEAN };
enum { FAULT_NONE, FAULT_HANG, FAULT_LOST, FAULT_CRASH, FAULT_UNKNOWN, FAULT_RESET, FAULT_SUSPENDED };
enum { A100, H100, V100, GH200, GB200, MI210, MI250, MI300X, MI300A, MAX1550, FLEX170, B580, INTEGRATED };

/* A model. Its times are in nanoseconds. */
struct profile {
	enum vendor vendor;
	const char *name;
	int64_t idle_watts, limit_watts;
	int64_t counter_tick;       /* the counter shows the energy as of its last tick */
	int64_t call, slowest_call; /* how long a library call takes: on average, and now and then */

	/* NVIDIA */
	int capability;
	int64_t module_watts;
	int64_t power_window, power_tick; /* a reading is the mean over the window before its last tick */
	int64_t power_tick_spread;        /* by which one GPU's tick may be longer than another's */
	bool instant_field;
	bool usage_is_mean; /* nvmlDeviceGetPowerUsage gives the mean of a second's readings */

	/* AMD and Intel */
	const char *pci_id;

	/* Intel */
	const char *driver; /* NULL for a GPU with no hwmon */
	int tiles;

	/* AMD */
	bool mi300;
	int64_t smoothing; /* the time constant of its power reading */
};

extern const struct profile profiles[];

/* From this instant on, the power is this much. The microjoules are those used until then. */
struct point {
	int64_t from_ns, microjoules, milliwatts;
};

/* A played file: these of the GPU's points, over and over. The last one is only its end. */
struct wave {
	int64_t start_ns, first, count;
};

/* A stretch of a GPU's history, in which it draws a steady power, and on top of that a wave, if it has points. */
struct segment {
	struct point steady;
	struct wave wave;
};

struct ticker {
	int64_t phase_ns, period_ns;
};

struct gpu {
	char name[16]; /* of its device file */
	int64_t vendor, minor, bus;
	struct ticker counter_ticker, power_ticker;

	struct segment history[HISTORY];
	_Atomic int64_t segments, changing; /* changing: a segment has begun, and is not yet in the history */
	struct point points[MAX_POINTS];
	int64_t points_used;
	_Atomic int64_t burning; /* milliwatts that burns have added */
	struct {
		int pid, percent, megabytes, part;
		bool graphics;
	} processes[MAX_PROCESSES];

	int64_t limit_milliwatts, ceiling; /* as set. The ceiling is in MHz, and 0 for none. */
	bool written;                      /* through its driver, after which it obeys them */
	bool served;                       /* its limit file is driver.c's */
	double slowed;                     /* the part of the top clock that they take away */
	int64_t withheld;                  /* the milliwatts of its burns that they take away */
	int64_t work_ns, work_at_ns;       /* how long its work until then would have taken at the top clock */

	/* What "gpusim set" can change. */
	int64_t counter, power, fault, model;
	int64_t loss;       /* joules that the counter loses with each read */
	int64_t module;     /* watts of all else on its module, which makes it a GH200 unless it is a GB200 */
	int64_t partitions; /* AMD */
	int64_t secondary;  /* the MI250 die that reports nothing */
	int64_t kfd;        /* its node in AMD's compute driver, by default in the order of the render minors */
	int64_t reloads;    /* how often Intel's driver has been reloaded */
	int64_t recovery;   /* the action that NVML says it needs */
	int64_t leftover;   /* megabytes of memory that no process has */
	int64_t bmc;        /* watts of a limit from outside, which only the enforced limit shows */
	int64_t writes;     /* the outcome of a valid write */
	int64_t latency;    /* milliseconds that each call takes: 0 for the model's own, and -1 for none */
	int64_t mig[MAX_MIG]; /* each instance's slices */

	/* The counter showed counter_base when the truth was counter_truth. */
	_Atomic int64_t counter_base;
	int64_t counter_truth, stuck_milliwatts;
	_Atomic int64_t power_reads, counter_reads, process_lists, tenant_lists;
	_Atomic int64_t waits, waits_cpu_ns; /* calls that slept for the driver, and the CPU time which that took */
};

/* An attempt to set a control. The sum is that of the node's limits afterwards. */
struct write {
	int64_t at_ns, gpu, control, value, outcome, by_admin, sum_milliwatts;
};

struct sim {
	_Atomic int64_t count, holders; /* holders: libraries started and not shut down */
	_Atomic uint32_t changes;       /* a futex that wakes the firmware */
	struct gpu gpus[MAX_GPUS];
	struct write writes[MAX_WRITES];
	_Atomic int64_t write_count;
};

static inline const struct profile *profile_of(const struct gpu *gpu) { return &profiles[gpu->model]; }

/* sim.c */
struct sim *sim_open(void);
int64_t sim_now(void); /* nanoseconds since boot */
int64_t unix_ns_at_boot(void);
struct gpu *sim_nth(enum vendor vendor, unsigned n); /* in PCI order, as the libraries list them; NULL past the end */
unsigned sim_count(enum vendor vendor);
void firmware_wake(void);
int64_t true_microjoules(const struct gpu *gpu, int64_t at_ns);
int64_t true_milliwatts(const struct gpu *gpu, int64_t at_ns);
const struct segment *last_segment(const struct gpu *gpu);
int busy_percent(const struct gpu *gpu);
int64_t enforced_milliwatts(const struct gpu *gpu);
int64_t lowest_watts(const struct gpu *gpu);
bool is_throttled(const struct gpu *gpu);
int core_megahertz(const struct gpu *gpu);

#define GPU_BYTES (INT64_C(40) << 30)
int64_t used_bytes(const struct gpu *gpu, int part);

enum { UUID_SIZE = 48 };
void nvidia_uuid(const struct gpu *gpu, int instance, char *uuid, unsigned size); /* instance 0 is the whole GPU */
uint64_t amd_id(const struct gpu *gpu, int partition);
int partitions_of(const struct gpu *gpu);

/* sensors.c */
int64_t last_tick(struct ticker ticker, int64_t at_ns);
int64_t shown_microjoules(const struct gpu *gpu, int64_t at_ns);
int64_t shown_milliwatts(const struct gpu *gpu, int64_t at_ns);
int64_t shown_mean_milliwatts(const struct gpu *gpu, int64_t at_ns);
int64_t read_counter(struct gpu *gpu, int64_t at_ns);
uint64_t amd_count(const struct gpu *gpu, int64_t microjoules);
bool answers(const struct gpu *gpu);

/* A vendor call starts with this. It takes its time, hangs or crashes if told to, and returns when the GPU was read. */
int64_t sim_call(struct gpu *gpu);

/* devices.c */
void devices_create(const struct gpu *gpu);
void devices_remove_nodes(const struct gpu *gpu);
void devices_show_power(const struct gpu *gpu);
void devices_show_memory(const struct gpu *gpu, int pid, int megabytes);
void devices_show_metrics(const struct gpu *gpu);
void devices_show_energy(const struct gpu *gpu);
void devices_reload_intel(struct gpu *gpu);
const char *devices_limit_file(const struct gpu *gpu); /* NULL if it has none */

/* driver.c */
void driver_start(struct gpu *gpu);

/* limits.c. The callers of the first three have locked SIM_PATH. */
double speed_of(const struct gpu *gpu); /* 1 at the top clock */
int64_t work_done_ns(const struct gpu *gpu, int64_t at_ns);
int64_t throttle(struct gpu *gpu, int64_t milliwatts, int64_t at_ns); /* what it draws of those, from now on */
enum outcome write_control(struct gpu *gpu, enum control control, int64_t value, enum outcome outcome, bool by_admin);

/* firmware.c */
void firmware_start(void);

/* draw.c */
int lock_file(const char *path); /* until the result is closed */
void set_watts(struct gpu *gpu, double watts);
struct point add_milliwatts(struct gpu *gpu, int64_t milliwatts);
struct point add_milliwatts_locked(struct gpu *gpu, int64_t milliwatts);
struct point begin_segment(struct gpu *gpu, int64_t milliwatts, struct wave wave);

/* load.c */
void burn(double watts, double seconds, bool fixed_work, struct gpu **gpus, int count);
void play(struct gpu *gpu, const char *path);

/* visible.c */
int visible_gpus(struct gpu **gpus);

#endif
