/*
 * The limit files of amdgpu, i915 and xe. A plain file cannot refuse or round what is written to it, so each is a
 * FUSE file system of one file, which a process of its own serves.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/fuse.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

#include "sim.h"

#define FUSE_PATH SIM_PATH ".fuse"

/* It truncates to whole watts, and takes 0 to mean the present limit. */
static int store_amd(struct gpu *gpu, int64_t microwatts)
{
	const int64_t watts = microwatts / 1000000;
	const bool in_range = watts >= lowest_watts(gpu) && watts <= profile_of(gpu)->limit_watts;
	enum outcome outcome = in_range && !gpu->secondary ? WRITE_OK : WRITE_INVALID;

	if (!answers(gpu))
		outcome = WRITE_REFUSED;
	outcome = write_control(gpu, LIMIT, watts || outcome != WRITE_OK ? watts * 1000 : gpu->limit_milliwatts, outcome, false);
	return outcome == WRITE_OK || outcome == WRITE_IGNORED ? 0 : outcome == WRITE_REFUSED ? EPERM : EINVAL;
}

/* It rounds to an eighth of a watt, and is clamped without an error. 0 turns the limit off. */
static int store_intel(struct gpu *gpu, int64_t microwatts)
{
	const int64_t rounded = (microwatts + 62500) / 125000 * 125, rating = profile_of(gpu)->limit_watts * 1000;
	const enum outcome outcome = write_control(gpu, LIMIT, rounded < rating ? rounded : rating, WRITE_OK, false);

	return outcome == WRITE_OK || outcome == WRITE_IGNORED ? 0 : outcome == WRITE_REFUSED ? EPERM : EOPNOTSUPP;
}

/* Returns an errno, or 0. */
static int store(struct gpu *gpu, const char *bytes, size_t size)
{
	char *text = strndupa(bytes, size), *end;
	const int64_t microwatts = strtoll(text, &end, 10);

	if (end == text || (*end && strcmp(end, "\n") != 0) || microwatts < 0)
		return EINVAL;
	sim_call(gpu);
	return gpu->vendor == AMD ? store_amd(gpu, microwatts) : store_intel(gpu, microwatts);
}

static void reply(int fuse, const struct fuse_in_header *request, int error, const void *body, size_t size)
{
	struct fuse_out_header header = { sizeof(header) + (error ? 0 : size), -error, request->unique };
	const struct iovec parts[] = { { &header, sizeof(header) }, { (void *)body, size } };

	if (writev(fuse, parts, error ? 1 : 2) < 0 && errno != ENOENT) /* ENOENT: the caller has been killed */
		err(1, "reply");
}

#define REPLY(type, ...) reply(fuse, request, 0, &(struct type){ __VA_ARGS__ }, sizeof(struct type))

static void show(int fuse, const struct fuse_in_header *request, const struct gpu *gpu)
{
	const struct fuse_read_in *wanted = (const void *)(request + 1);
	char text[32];
	const size_t length = snprintf(text, sizeof(text), "%" PRId64 "\n", gpu->secondary ? 0 : gpu->limit_milliwatts * 1000);
	const size_t from = wanted->offset < length ? wanted->offset : length;

	reply(fuse, request, answers(gpu) ? 0 : EPERM, text + from, length - from < wanted->size ? length - from : wanted->size);
}

static void answer(int fuse, const struct fuse_in_header *request, struct gpu *gpu)
{
	const struct fuse_write_in *written = (const void *)(request + 1);
	int error;

	switch (request->opcode) {
	case FUSE_INIT:
		REPLY(fuse_init_out, .major = 7, .minor = 31, .max_write = 4096);
		break;
	case FUSE_GETATTR:
	case FUSE_SETATTR: /* as from O_TRUNC, which sysfs ignores */
		REPLY(fuse_attr_out, .attr = { .ino = 1, .size = 4096, .mode = S_IFREG | 0644, .nlink = 1 });
		break;
	case FUSE_OPEN:
		REPLY(fuse_open_out, .open_flags = FOPEN_DIRECT_IO);
		break;
	case FUSE_READ:
		show(fuse, request, gpu);
		break;
	case FUSE_WRITE:
		error = store(gpu, (const char *)(written + 1), written->size);
		reply(fuse, request, error, &(struct fuse_write_out){ .size = written->size }, sizeof(struct fuse_write_out));
		break;
	case FUSE_FORGET:
	case FUSE_BATCH_FORGET:
	case FUSE_INTERRUPT:
		break;
	default:
		reply(fuse, request, request->opcode == FUSE_RELEASE ? 0 : ENOSYS, NULL, 0);
	}
}

static void serve(int fuse, struct gpu *gpu)
{
	static uint64_t request[FUSE_MIN_READ_BUFFER];

	prctl(PR_SET_NAME, "driver"); /* scenarios find burns by the command's name */
	setpriority(PRIO_PROCESS, 0, -10);
	if (daemon(0, 0) != 0)
		err(1, "daemon");
	for (;;) {
		if (read(fuse, request, sizeof(request)) > 0)
			answer(fuse, (const void *)request, gpu);
		else if (errno != EINTR && errno != ENOENT)
			exit(0);
	}
}

void driver_start(struct gpu *gpu)
{
	const char *path = devices_limit_file(gpu);
	char options[128];
	pid_t child;
	int fuse;

	if (!path || gpu->served)
		return;
	mknod(FUSE_PATH, S_IFCHR | 0600, makedev(10, 229));
	fuse = open(access("/dev/fuse", F_OK) == 0 ? "/dev/fuse" : FUSE_PATH, O_RDWR);
	snprintf(options, sizeof(options), "fd=%d,rootmode=100644,user_id=0,group_id=0,allow_other,default_permissions", fuse);
	if (fuse < 0 || mount("gpusim", path, "fuse", 0, options) != 0)
		err(1, "mount %s", path);
	gpu->served = true;
	child = fork();
	if (child < 0)
		err(1, "fork");
	if (child == 0)
		serve(fuse, gpu);
	close(fuse);
}
