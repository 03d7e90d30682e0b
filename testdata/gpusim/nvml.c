/* A double of libnvidia-ml. With -DBARE it has only what the oldest drivers have, and with -DEARLY_R535 that driver's mark. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#include "sim.h"

/* A handle points at the GPU, or for MIG instance i, at its i+1th byte. */
static nvmlDevice_t handle_of(struct gpu *gpu, int offset) { return (nvmlDevice_t){ (void *)((char *)gpu + offset) }; }

static size_t offset_of(nvmlDevice_t device) { return ((char *)device.handle - (char *)sim_open()->gpus) % sizeof(struct gpu); }

static struct gpu *gpu_of(nvmlDevice_t device) { return (struct gpu *)((char *)device.handle - offset_of(device)); }

/* What every call on this GPU returns, if it is broken. */
static nvmlReturn_t state_of(const struct gpu *gpu)
{
	if (answers(gpu))
		return NVML_SUCCESS;
	return gpu->fault == FAULT_LOST ? NVML_ERROR_GPU_IS_LOST : NVML_ERROR_UNKNOWN;
}

/* Starts a call that has to ask the GPU, as gpu. It was read at at_ns. */
#define ASK(device) \
	struct gpu *gpu = gpu_of(device); \
	__attribute__((unused)) const int64_t at_ns = sim_call(gpu); \
	if (!answers(gpu)) \
		return state_of(gpu)

nvmlReturn_t nvmlInit_v2(void)
{
	if (sim_count(NVIDIA) == 0)
		return NVML_ERROR_DRIVER_NOT_LOADED;
	sim_open()->holders++;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown(void)
{
	sim_open()->holders--;
	return NVML_SUCCESS;
}

const char *nvmlErrorString(nvmlReturn_t code)
{
	if (code == NVML_ERROR_UNKNOWN)
		return "Unknown Error";
	if (code == NVML_ERROR_NO_PERMISSION)
		return "Insufficient Permissions";
	return code == NVML_ERROR_GPU_IS_LOST ? "GPU is lost" : "Simulated error";
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count)
{
	*count = sim_count(NVIDIA);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device)
{
	struct gpu *gpu = sim_nth(NVIDIA, index);

	if (!gpu)
		return NVML_ERROR_INVALID_ARGUMENT;
	*device = handle_of(gpu, 0);
	return state_of(gpu);
}

nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, unsigned *minor)
{
	*minor = gpu_of(device)->minor;
	return state_of(gpu_of(device));
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned size)
{
	nvidia_uuid(gpu_of(device), offset_of(device), uuid, size);
	return state_of(gpu_of(device));
}

/* A GH200's own sensor covers its module, and a GB200's only the GPU. */
static nvmlReturn_t read_power(struct gpu *gpu, int64_t at_ns, bool mean, bool module, unsigned *milliwatts)
{
	int64_t shown = mean ? shown_mean_milliwatts(gpu, at_ns) : shown_milliwatts(gpu, at_ns);

	gpu->power_reads++;
	if (gpu->model == GB200 && module)
		shown += gpu->module * 1000;
	if (gpu->model != GB200 && !module)
		shown -= gpu->module * 1000;
	*milliwatts = shown > 0 ? shown : 0;
	return gpu->power == POWER_MISSING ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *milliwatts)
{
	ASK(device);
	return read_power(gpu, at_ns, profile_of(gpu)->usage_is_mean, false, milliwatts);
}

#ifndef BARE

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned size)
{
	const struct gpu *gpu = gpu_of(device);

	snprintf(name, size, "Simulated %s", profile_of(gpu)->name);
	if (offset_of(device)) {
		int slices = gpu->mig[offset_of(device) - 1];

		snprintf(name + strlen(name), size - strlen(name), " MIG %dg.%dgb", slices, 5 * slices);
	}
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci)
{
	*pci = (nvmlPciInfo_t){ .bus = gpu_of(device)->bus };
	snprintf(pci->busId, sizeof(pci->busId), "00000000:%02X:00.0", pci->bus);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPowerManagementLimitConstraints(nvmlDevice_t device, unsigned *lowest, unsigned *highest)
{
	*lowest = lowest_watts(gpu_of(device)) * 1000;
	*highest = profile_of(gpu_of(device))->limit_watts * 1000;
	return NVML_SUCCESS;
}

#define GIVE(where, value) (*(where) = (value), NVML_SUCCESS)

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned size) { return snprintf(version, size, "580.65.06") < 0; }

nvmlReturn_t nvmlSystemGetCudaDriverVersion(int *version) { return GIVE(version, 13000); }

nvmlReturn_t nvmlDeviceGetArchitecture(nvmlDevice_t device, nvmlDeviceArchitecture_t *architecture)
{
	static const nvmlDeviceArchitecture_t by_major[] = {
		[7] = NVML_DEVICE_ARCH_VOLTA, [8] = NVML_DEVICE_ARCH_AMPERE,
		[9] = NVML_DEVICE_ARCH_HOPPER, [10] = NVML_DEVICE_ARCH_BLACKWELL,
	};

	return GIVE(architecture, by_major[profile_of(gpu_of(device))->capability / 10]);
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int *major, int *minor)
{
	const int capability = profile_of(gpu_of(device))->capability;

	*major = capability / 10;
	return GIVE(minor, capability % 10);
}

nvmlReturn_t nvmlDeviceGetNumGpuCores(nvmlDevice_t device, unsigned *cores) { return (void)device, GIVE(cores, 6912); }

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned *limit)
{
	ASK(device);
	return GIVE(limit, enforced_milliwatts(gpu));
}

nvmlReturn_t nvmlDeviceGetPowerManagementLimit(nvmlDevice_t device, unsigned *limit)
{
	ASK(device);
	return GIVE(limit, gpu->limit_milliwatts);
}

nvmlReturn_t nvmlDeviceGetPowerManagementDefaultLimit(nvmlDevice_t device, unsigned *limit)
{
	ASK(device);
	return GIVE(limit, profile_of(gpu)->limit_watts * 1000);
}

/* Only root may set a control, and only on a whole GPU. Nothing is clamped. */
static nvmlReturn_t set_control(nvmlDevice_t device, enum control control, unsigned value, bool valid)
{
	static const nvmlReturn_t codes[] = {
		[WRITE_REFUSED] = NVML_ERROR_NO_PERMISSION, [WRITE_UNSUPPORTED] = NVML_ERROR_NOT_SUPPORTED,
		[WRITE_INVALID] = NVML_ERROR_INVALID_ARGUMENT,
	};
	enum outcome outcome = valid && !offset_of(device) ? WRITE_OK : WRITE_INVALID;

	ASK(device);
	if (geteuid() != 0)
		outcome = WRITE_REFUSED;
	return codes[write_control(gpu, control, value, outcome, false)];
}

nvmlReturn_t nvmlDeviceSetPowerManagementLimit(nvmlDevice_t device, unsigned limit)
{
	const struct gpu *gpu = gpu_of(device);

	return set_control(device, LIMIT, limit, limit >= lowest_watts(gpu) * 1000 && limit <= profile_of(gpu)->limit_watts * 1000);
}

/* The module's own limit is not simulated. */
nvmlReturn_t nvmlDeviceSetPowerManagementLimit_v2(nvmlDevice_t device, nvmlPowerValue_v2_t *value)
{
	if (value->version != nvmlPowerValue_v2)
		return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	if (value->powerScope != NVML_POWER_SCOPE_GPU)
		return NVML_ERROR_NOT_SUPPORTED;
	return nvmlDeviceSetPowerManagementLimit(device, value->powerValueMw);
}

/* A clock between two that it supports becomes the lower. No call reads the lock back. */
nvmlReturn_t nvmlDeviceSetGpuLockedClocks(nvmlDevice_t device, unsigned lowest, unsigned highest)
{
	const unsigned within = highest < LOWEST_MHZ ? LOWEST_MHZ : highest > TOP_MHZ ? TOP_MHZ : highest;

	return set_control(device, CEILING, within - within % STEP_MHZ, lowest <= highest);
}

nvmlReturn_t nvmlDeviceResetGpuLockedClocks(nvmlDevice_t device) { return set_control(device, CEILING, 0, true); }

/* Lists clocks from the highest down. */
static nvmlReturn_t list_clocks(unsigned highest, unsigned lowest, unsigned *count, unsigned *clocks)
{
	const unsigned room = *count;

	*count = (highest - lowest) / STEP_MHZ + 1;
	if (*count > room)
		return NVML_ERROR_INSUFFICIENT_SIZE;
	for (unsigned i = 0; i < *count; i++)
		clocks[i] = highest - i * STEP_MHZ;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetSupportedMemoryClocks(nvmlDevice_t device, unsigned *count, unsigned *clocks)
{
	ASK(device);
	return list_clocks(MEMORY_MHZ, MEMORY_MHZ, count, clocks);
}

nvmlReturn_t nvmlDeviceGetSupportedGraphicsClocks(nvmlDevice_t device, unsigned memory, unsigned *count, unsigned *clocks)
{
	ASK(device);
	return memory == MEMORY_MHZ ? list_clocks(TOP_MHZ, LOWEST_MHZ, count, clocks) : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *clock)
{
	ASK(device);
	return GIVE(clock, type == NVML_CLOCK_MEM ? MEMORY_MHZ : core_megahertz(gpu));
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *clock)
{
	return (void)device, GIVE(clock, type == NVML_CLOCK_MEM ? MEMORY_MHZ : TOP_MHZ);
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates)
{
	ASK(device);
	return gpu->mig[0] ? NVML_ERROR_NOT_SUPPORTED : GIVE(&rates->gpu, busy_percent(gpu));
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long *reasons)
{
	ASK(device);
	if (!busy_percent(gpu))
		return GIVE(reasons, nvmlClocksEventReasonGpuIdle);
	return GIVE(reasons, is_throttled(gpu) ? nvmlClocksEventReasonSwPowerCap : 0);
}

static nvmlReturn_t read_field(struct gpu *gpu, int64_t at_ns, nvmlFieldValue_t *field)
{
	const bool module = field->scopeId == NVML_POWER_SCOPE_MODULE;

	field->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
	if (!answers(gpu))
		return state_of(gpu);
	if (field->fieldId == NVML_FI_DEV_GET_GPU_RECOVERY_ACTION)
		return GIVE(&field->value.uiVal, gpu->recovery);
	if (module && !gpu->module)
		return NVML_ERROR_NOT_SUPPORTED;
	if (field->fieldId == NVML_FI_DEV_POWER_INSTANT && profile_of(gpu)->instant_field && gpu->power != POWER_MEAN)
		return read_power(gpu, at_ns, false, module, &field->value.uiVal);
	if (field->fieldId == NVML_FI_DEV_POWER_AVERAGE && profile_of(gpu)->usage_is_mean)
		return read_power(gpu, at_ns, true, module, &field->value.uiVal);
	return NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *fields)
{
	struct gpu *gpu = gpu_of(device);
	const int64_t at_ns = sim_call(gpu);

	for (int i = 0; i < count; i++)
		fields[i].nvmlReturn = read_field(gpu, at_ns, &fields[i]);
	return gpu->fault == FAULT_UNKNOWN ? NVML_ERROR_UNKNOWN : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long *millijoules)
{
	ASK(device);
	*millijoules = read_counter(gpu, at_ns) / 1000;
	return gpu->counter == COUNTER_MISSING ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

/* The last entry is nonsense, as some drivers' have been. */
nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t *samples, unsigned *count,
					     unsigned long long since)
{
	ASK(device);
	(void)since;
	if (gpu->mig[0])
		return NVML_ERROR_NOT_SUPPORTED;
	if (!samples || *count <= MAX_PROCESSES) {
		*count = samples || gpu->process_lists != 1 ? MAX_PROCESSES + 1 : 1; /* once, the list grows between two calls */
		gpu->process_lists += samples != NULL;
		return NVML_ERROR_INSUFFICIENT_SIZE;
	}
	gpu->process_lists++;
	*count = 0;
	for (int i = 0; i < MAX_PROCESSES; i++)
		if (gpu->processes[i].pid)
			samples[(*count)++] = (nvmlProcessUtilizationSample_t){
				.pid = gpu->processes[i].pid, .timeStamp = sim_now() / 1000, .smUtil = gpu->processes[i].percent
			};
	if (*count == 0)
		return NVML_ERROR_NOT_FOUND;
	samples[(*count)++] = (nvmlProcessUtilizationSample_t){ .pid = samples[0].pid, .smUtil = 4000000 };
	return NVML_SUCCESS;
}

static int part_of(nvmlDevice_t device) { return offset_of(device) ? offset_of(device) - 1 : 0; }

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory)
{
	ASK(device);
	if (memory->version != nvmlMemory_v2)
		return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	memory->used = used_bytes(gpu, part_of(device));
	memory->free = (offset_of(device) ? GPU_BYTES / 8 * gpu->mig[part_of(device)] : GPU_BYTES) - memory->used;
	memory->reserved = 600 << 20;
	memory->total = memory->reserved + memory->used + memory->free;
	return NVML_SUCCESS;
}

static nvmlReturn_t list_processes(nvmlDevice_t device, bool graphics, unsigned *count, nvmlProcessInfo_t *processes)
{
	ASK(device);
	const unsigned room = *count;
	nvmlProcessInfo_t found[MAX_PROCESSES];

	*count = 0;
	for (int i = 0; i < MAX_PROCESSES; i++)
		if (gpu->processes[i].pid && gpu->processes[i].part == part_of(device) && gpu->processes[i].graphics == graphics)
			found[(*count)++] = (nvmlProcessInfo_t){
				.pid = gpu->processes[i].pid, .usedGpuMemory = (uint64_t)gpu->processes[i].megabytes << 20
			};
	if (*count > room)
		return NVML_ERROR_INSUFFICIENT_SIZE;
	gpu->tenant_lists += !graphics;
	for (unsigned i = 0; i < *count; i++)
		processes[i] = found[i];
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *processes)
{
	return list_processes(device, false, count, processes);
}

nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *processes)
{
	return list_processes(device, true, count, processes);
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending)
{
	*current = *pending = gpu_of(device)->mig[0] ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *count)
{
	(void)device;
	*count = MAX_MIG;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t *instance)
{
	*instance = handle_of(gpu_of(device), index + 1);
	return gpu_of(device)->mig[index] ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t instance, unsigned *id)
{
	*id = offset_of(instance);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeInstanceId(nvmlDevice_t instance, unsigned *id)
{
	(void)instance;
	*id = 0;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetAttributes_v2(nvmlDevice_t instance, nvmlDeviceAttributes_t *attributes)
{
	unsigned slices = gpu_of(instance)->mig[offset_of(instance) - 1];

	*attributes = (nvmlDeviceAttributes_t){
		.gpuInstanceSliceCount = slices, .computeInstanceSliceCount = slices, .memorySizeMB = 5000 * slices
	};
	return NVML_SUCCESS;
}

#ifdef EARLY_R535
nvmlReturn_t nvmlDeviceGetConfComputeMemSizeInfo(nvmlDevice_t device, nvmlConfComputeMemSizeInfo_t *sizes)
{
	return (void)device, (void)sizes, NVML_ERROR_NOT_SUPPORTED;
}
#endif

/* Only Slurm's own NVML plugin calls these. */

nvmlReturn_t nvmlSystemGetNVMLVersion(char *version, unsigned size) { return snprintf(version, size, "13.580.65.06") < 0; }

nvmlReturn_t nvmlDeviceGetCpuAffinity(nvmlDevice_t device, unsigned size, unsigned long *cpus)
{
	memset(cpus, 0, size * sizeof(*cpus));
	return (void)device, GIVE(cpus, 3);
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t *state)
{
	return (void)device, (void)link, (void)state, NVML_ERROR_NOT_SUPPORTED;
}

#endif
