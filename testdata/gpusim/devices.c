/* What the kernel would show: device files, Intel's hwmon, and enough of sysfs for AMD's real libraries. */
#include <err.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "sim.h"

#define PCI_ROOT "/sys/devices/pci0000:00"
#define SYSFS_LOCK SIM_PATH ".sysfs"
#define KFD_NODES "/sys/class/kfd/kfd/topology/nodes"

enum { NVIDIA_MAJOR = 195, DRM_MAJOR = 226, CAPS_MAJOR = 237 };

/* Each result lasts for the next few calls. */
__attribute__((format(printf, 1, 2))) static char *text(const char *format, ...)
{
	static char buffers[16][512];
	static unsigned next;
	char *buffer = buffers[next++ % 16];
	va_list args;

	va_start(args, format);
	vsnprintf(buffer, sizeof(*buffers), format, args);
	va_end(args);
	return buffer;
}

static char *with_parents(char *path)
{
	for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(path, 0777);
		*slash = '/';
	}
	return path;
}

/* In place, so that a reader never finds the file empty. */
static void write_bytes(char *path, const void *bytes, size_t size)
{
	int fd = open(path, O_WRONLY);

	if (fd < 0)
		fd = open(with_parents(path), O_WRONLY | O_CREAT, 0666);
	if (fd < 0 || write(fd, bytes, size) < 0)
		err(1, "%s", path);
	close(fd);
}

static void write_text(char *path, const char *content) { write_bytes(path, content, strlen(content)); }

/* For content whose length changes. */
static void replace_file(char *path, const char *content)
{
	char *draft = text("%s.%d", path, getpid());

	write_text(draft, content);
	if (rename(draft, path) != 0)
		err(1, "%s", path);
}

static void link_to(const char *target, char *path)
{
	unlink(path);
	if (symlink(target, with_parents(path)) != 0)
		err(1, "%s", path);
}

static void make_device(char *path, int major, int minor)
{
	if (access(path, F_OK) != 0 && mknod(with_parents(path), S_IFCHR | 0666, makedev(major, minor)) != 0)
		err(1, "%s", path);
}

static char *address(const struct gpu *gpu)
{
	return gpu->model == INTEGRATED ? text("0000:00:02.0") : text("0000:%02x:00.0", (int)gpu->bus);
}

static char *attribute(const struct gpu *gpu, const char *name) { return text(PCI_ROOT "/%s/%s", address(gpu), name); }

static void create_nvidia(const struct gpu *gpu)
{
	int minor = gpu->minor;

	make_device(text("/dev/nvidia%d", minor), NVIDIA_MAJOR, minor);
	for (int i = 0; i < MAX_MIG && gpu->mig[i]; i++) {
		int cap = 100 * minor + 10 * (i + 1);
		FILE *table = fopen(with_parents(text("/proc/driver/nvidia-caps/mig-minors")), "a");

		if (!table)
			err(1, "mig-minors");
		fprintf(table, "gpu%d/gi%d/access %d\ngpu%d/gi%d/ci0/access %d\n", minor, i + 1, cap, minor, i + 1, cap + 1);
		fclose(table);
		make_device(text("/dev/nvidia-caps/nvidia-cap%d", cap), CAPS_MAJOR, cap);
		make_device(text("/dev/nvidia-caps/nvidia-cap%d", cap + 1), CAPS_MAJOR, cap + 1);
	}
}

static void create_drm(const char *parent, const char *name, int minor)
{
	for (int render = 0; render < 2; render++) {
		char *drm = render ? text("renderD%d", minor) : text("card%d", minor - 128);

		link_to(text("../../../%s", name), text("/sys/%s/drm/%s/device", parent, drm));
		link_to(text("../../%s/drm/%s", parent, drm), text("/sys/class/drm/%s", drm));
	}
	make_device(text("/dev/dri/renderD%d", minor), DRM_MAJOR, minor);
}

/* The first partition has the PCI function. The others are platform devices. */
static void create_partition(const struct gpu *gpu, int partition)
{
	int minor = gpu->minor + partition, node = gpu->kfd + partition;
	char name[32], parent[64];

	snprintf(name, sizeof(name), "%s", partition ? text("amdgpu_xcp_%d", minor) : address(gpu));
	snprintf(parent, sizeof(parent), "devices/%s/%s", partition ? "platform" : "pci0000:00", name);
	create_drm(parent, name, minor);

	with_parents(text(KFD_NODES "/%d/io_links/", node));
	write_text(text(KFD_NODES "/%d/gpu_id", node), text("%d\n", 1000 + minor));
	write_text(text(KFD_NODES "/%d/properties", node),
		   text("location_id %d\ndomain 0\nhive_id 0\narray_count 8\nsimd_arrays_per_engine 1\n"
			"cu_per_simd_array 14\nsimd_count 416\nsimd_per_cu 4\ngfx_target_version %d\n"
			"unique_id %" PRIu64 "\ndrm_render_minor %d\n",
			(int)gpu->bus * 256 + partition, profile_of(gpu)->mi300 ? 90402 : 90010, amd_id(gpu, partition), minor));
}

void devices_remove_nodes(const struct gpu *gpu)
{
	for (int node = gpu->kfd; node < gpu->kfd + partitions_of(gpu); node++) {
		unlink(text(KFD_NODES "/%d/gpu_id", node));
		unlink(text(KFD_NODES "/%d/properties", node));
		rmdir(text(KFD_NODES "/%d/io_links", node));
		rmdir(text(KFD_NODES "/%d", node));
	}
}

static const char *power_attribute(bool mi300)
{
	return mi300 ? "hwmon/hwmon0/power1_input" : "hwmon/hwmon0/power1_average";
}

static void create_amd(const struct gpu *gpu)
{
	write_text(attribute(gpu, "vendor"), "0x1002\n");
	write_text(attribute(gpu, "device"), text("%s\n", profile_of(gpu)->pci_id));
	write_text(attribute(gpu, "unique_id"), text("%016" PRIx64 "\n", amd_id(gpu, 0)));
	replace_file(attribute(gpu, "power/runtime_status"), gpu->fault == FAULT_SUSPENDED ? "suspended\n" : "active\n");
	write_text(attribute(gpu, "vbios_version"), "simulated\n");
	write_text(attribute(gpu, "hwmon/hwmon0/name"), "amdgpu\n");
	write_text(attribute(gpu, "hwmon/hwmon0/in0_label"), "vddgfx\n");
	write_text(attribute(gpu, "hwmon/hwmon0/power1_label"), "PPT\n");
	write_text(attribute(gpu, "hwmon/hwmon0/power1_cap_max"), text("%010" PRId64 "\n", profile_of(gpu)->limit_watts * 1000000));
	write_text(attribute(gpu, "hwmon/hwmon0/power1_cap_default"), text("%010" PRId64 "\n", profile_of(gpu)->limit_watts * 1000000));
	write_text(attribute(gpu, "hwmon/hwmon0/power1_cap_min"), text("%010" PRId64 "\n", lowest_watts(gpu) * 1000000));
	if (!gpu->served)
		write_text(attribute(gpu, "hwmon/hwmon0/power1_cap"), text("%010" PRId64 "\n", gpu->limit_milliwatts * 1000));
	write_text(attribute(gpu, "hwmon/hwmon0/freq2_input"), "1600000000\n");
	write_text(attribute(gpu, "pp_dpm_sclk"), "0: 210Mhz *\n1: 1410Mhz\n");
	unlink(attribute(gpu, power_attribute(!profile_of(gpu)->mi300)));
	devices_show_power(gpu);
	devices_show_metrics(gpu);
	write_text(attribute(gpu, "mem_info_vram_total"), text("%" PRId64 "\n", GPU_BYTES));
	devices_show_memory(gpu, 1, 0);
	for (int partition = 0; partition < partitions_of(gpu); partition++)
		create_partition(gpu, partition);
}

/* Device 0 is the card's, and the others its tiles'. By name, the first card's sorts after those of its tiles. */
static char *intel_hwmon(const struct gpu *gpu, int device, const char *name)
{
	const int first = 99 + 3 * (gpu - sim_open()->gpus) + 100 * gpu->reloads;

	return attribute(gpu, text("hwmon/hwmon%d/%s", first + device, name));
}

static int tile_devices(const struct gpu *gpu) { return profile_of(gpu)->tiles > 1 ? profile_of(gpu)->tiles : 0; }

static bool on_xe(const struct gpu *gpu) { return strcmp(profile_of(gpu)->driver, "xe") == 0; }

/* The register counts in 2^-14 J, and the driver rounds that down to microjoules. */
static void write_energy(const struct gpu *gpu, int device, const char *name, int64_t microjoules)
{
	const int64_t counts = (__int128)microjoules * 16384 / 1000000;

	replace_file(intel_hwmon(gpu, device, name), text("%" PRId64 "\n", (int64_t)((__int128)counts * 1000000 / 16384)));
}

/* A card uses more than its package, and more than its tiles together. */
void devices_show_energy(const struct gpu *gpu)
{
	const int lock = lock_file(SYSFS_LOCK);
	const int64_t card = shown_microjoules(gpu, sim_now());

	write_energy(gpu, 0, "energy1_input", card);
	if (on_xe(gpu))
		write_energy(gpu, 0, "energy2_input", card / 10 * 7);
	for (int tile = 1; tile <= tile_devices(gpu); tile++)
		write_energy(gpu, tile, "energy1_input", card / 10 * 4);
	close(lock);
}

static void create_intel(const struct gpu *gpu)
{
	const struct profile *profile = profile_of(gpu);
	char name[32], parent[64];

	write_text(attribute(gpu, "vendor"), "0x8086\n");
	write_text(attribute(gpu, "device"), text("%s\n", profile->pci_id));
	replace_file(attribute(gpu, "power/runtime_status"), "active\n");
	if (profile->driver) {
		devices_show_energy(gpu);
		if (!gpu->served)
			replace_file(intel_hwmon(gpu, 0, "power1_max"), text("%" PRId64 "\n", gpu->limit_milliwatts * 1000));
		if (on_xe(gpu)) {
			write_text(intel_hwmon(gpu, 0, "energy1_label"), "card\n");
			write_text(intel_hwmon(gpu, 0, "energy2_label"), "pkg\n");
			write_text(intel_hwmon(gpu, 0, "power1_cap"), text("%" PRId64 "\n", 2 * gpu->limit_milliwatts * 1000));
		} else {
			write_text(intel_hwmon(gpu, 0, "power1_rated_max"), text("%" PRId64 "\n", profile->limit_watts * 1000000));
		}
		for (int tile = 1; tile <= tile_devices(gpu); tile++)
			write_text(intel_hwmon(gpu, tile, "name"), text("i915_gt%d\n", tile - 1));
		write_text(intel_hwmon(gpu, 0, "name"), text("%s\n", profile->driver));
	}
	snprintf(name, sizeof(name), "%s", address(gpu));
	snprintf(parent, sizeof(parent), "devices/pci0000:00/%s", name);
	make_device(text("/dev/dri/card%d", (int)gpu->minor - 128), DRM_MAJOR, gpu->minor - 128);
	create_drm(parent, name, gpu->minor);
}

const char *devices_limit_file(const struct gpu *gpu)
{
	if (gpu->vendor == AMD)
		return attribute(gpu, "hwmon/hwmon0/power1_cap");
	return profile_of(gpu)->driver ? intel_hwmon(gpu, 0, "power1_max") : NULL;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status, (void)type, (void)place;
	return remove(path);
}

/* hwmon gets new numbers, and the driver counts on from what the register's 32 bits hold, which is not 0. */
void devices_reload_intel(struct gpu *gpu)
{
	const int64_t lap = (INT64_C(1) << (32 - 14)) * 1000000;
	const int lock = lock_file(SYSFS_LOCK);

	if (nftw(attribute(gpu, "hwmon"), remove_entry, 4, FTW_DEPTH | FTW_PHYS) != 0)
		err(1, "the hwmon of %s", gpu->name);
	gpu->counter_base -= shown_microjoules(gpu, sim_now()) / lap * lap;
	gpu->reloads++;
	close(lock);
}

void devices_create(const struct gpu *gpu)
{
	if (gpu->vendor == NVIDIA)
		create_nvidia(gpu);
	else if (gpu->vendor == AMD)
		create_amd(gpu);
	else
		create_intel(gpu);
}

/*
 * An attribute that the driver asks the GPU for. While the GPU is in reset or suspended, it opens but cannot be read.
 * The kernel gives EPERM or EBUSY then. A link to a directory, which gives EISDIR, is the nearest that tmpfs has.
 */
static void write_reading(const struct gpu *gpu, const char *name, const void *bytes, size_t size)
{
	const int lock = lock_file(SYSFS_LOCK);
	const bool fails = gpu->fault == FAULT_RESET || gpu->fault == FAULT_SUSPENDED;
	char *path = attribute(gpu, name), *draft = text("%s.new", path);
	struct stat status;
	const bool failed = lstat(path, &status) == 0 && S_ISLNK(status.st_mode);

	if (!fails)
		write_bytes(failed ? draft : path, bytes, size);
	else if (!failed)
		link_to(".", draft);
	if (fails != failed && rename(draft, path) != 0)
		err(1, "%s", path);
	close(lock);
}

static void write_number(const struct gpu *gpu, const char *name, int digits, int64_t value)
{
	const char *content = text("%0*" PRId64 "\n", digits, value);

	write_reading(gpu, name, content, strlen(content));
}

void devices_show_power(const struct gpu *gpu)
{
	const bool silent = gpu->secondary || gpu->power == POWER_MISSING;

	write_number(gpu, power_attribute(profile_of(gpu)->mi300), 10, silent ? 0 : shown_milliwatts(gpu, sim_now()) * 1000);
	write_number(gpu, "gpu_busy_percent", 3, busy_percent(gpu));
	write_number(gpu, "hwmon/hwmon0/freq1_input", 10, core_megahertz(gpu) * INT64_C(1000000));
}

void devices_show_memory(const struct gpu *gpu, int pid, int megabytes)
{
	if (gpu->vendor != AMD)
		return;
	write_text(attribute(gpu, "mem_info_vram_used"), text("%012" PRId64 "\n", used_bytes(gpu, 0)));
	write_text(text("/sys/class/kfd/kfd/proc/%d/vram_%d", pid, 1000 + (int)gpu->minor), text("%012" PRId64 "\n", (int64_t)megabytes << 20));
}

/* The firmware's table: revision 1.3 on MI200, and 1.5 on MI300. */
void devices_show_metrics(const struct gpu *gpu)
{
	const bool mi300 = profile_of(gpu)->mi300;
	const int64_t now = sim_now();
	const uint16_t size = mi300 ? 360 : 120, watts = shown_milliwatts(gpu, now) / 1000;
	const uint64_t energy_and_stamp[] = { amd_count(gpu, shown_microjoules(gpu, now)), last_tick(gpu->counter_ticker, now) };
	unsigned char table[360] = { [2] = 1, [3] = mi300 ? 5 : 3 };

	memcpy(table, &size, sizeof(size));
	memcpy(table + (mi300 ? 10 : 22), &watts, sizeof(watts));
	memcpy(table + (mi300 ? 88 : 24), energy_and_stamp, sizeof(energy_and_stamp));
	if (gpu->vendor == AMD)
		write_reading(gpu, "gpu_metrics", table, size);
}
