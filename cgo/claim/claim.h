/* The job option, --stepwatt=KEY=VALUE,... The front and the sidecar share this one parser. */
#ifndef STEPWATT_CLAIM_H
#define STEPWATT_CLAIM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CLAIM_MAX_TEXT 511
#define CLAIM_MAX_NAME 64

struct claim_range {
	int64_t low, high;
};

/* A power limit. At most one of the two is set. */
struct claim_limit {
	double watts, percent;
};

enum claim_switch { CLAIM_UNSET, CLAIM_YES, CLAIM_NO };

/* Zero means not given. Sizes are in bytes. */
struct claim {
	int64_t mem, item_mem, gpu_mem, item_gpu_mem, threads, io, watts;
	struct claim_range batch;
	char class_name[CLAIM_MAX_NAME + 1], label[CLAIM_MAX_NAME + 1];
	enum claim_switch summary, trace;
	struct claim_limit power_cap;
	double slowdown_percent;
};

/* On failure, the error names the key, in printable ASCII. */
bool claim_parse(const char *text, struct claim *claim, char *error, size_t error_size);

/* Reads a size as Slurm spells it: megabytes, or a number with K, M, G or T. */
bool claim_parse_size(const char *text, int64_t *bytes);

/* Reads a power limit such as 300, 300W or 70%. */
bool claim_parse_limit(const char *text, struct claim_limit *limit);

/* Lists the keys, for --help. */
void claim_usage(char *text, size_t size);

#endif
