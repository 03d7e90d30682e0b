/* A double of libnvidia-ml. With -DBARE it has only what the oldest drivers have, and with -DEARLY_R535 that driver's mark. */
#include <stdio.h>
#include <string.h>

#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#include "sim.h"

/* A handle points at the GPU, or for MIG instance i, at its i+1th byte. */
static nvmlDevice_t handle_of(struct gpu *gpu, int offset) { return (nvmlDevice_t){ (void *)((char *)gpu + offset) }; }

static size_t offset_of(nvmlDevice_t device) { return ((char *)device.handle - (char *)sim_open()->gpus) % sizeof(struct gpu); }

static struct gpu *gpu_of(nvmlDevice_t device) { return (struct gpu *)((char *)device.handle - offset_of(device)); }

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

const char *nvmlErrorString(nvmlReturn_t code) { return code == NVML_ERROR_GPU_IS_LOST ? "GPU is lost" : "Simulated error"; }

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
	return gpu->fault == FAULT_LOST ? NVML_ERROR_GPU_IS_LOST : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, unsigned *minor)
{
	*minor = gpu_of(device)->minor;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned size)
{
	snprintf(uuid, size, "%s-%08zx-0000-0000-0000-%012x", offset_of(device) ? "MIG" : "GPU", offset_of(device), (unsigned)gpu_of(device)->bus);
	return NVML_SUCCESS;
}

static nvmlReturn_t read_power(struct gpu *gpu, unsigned *milliwatts)
{
	if (!sim_enter(gpu))
		return NVML_ERROR_GPU_IS_LOST;
	gpu->power_reads++;
	*milliwatts = shown_milliwatts(gpu) - (gpu->model == GB200 ? 0 : gpu->module * 1000);
	return gpu->power == POWER_MISSING ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *milliwatts) { return read_power(gpu_of(device), milliwatts); }

#ifndef BARE

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned size)
{
	const struct gpu *gpu = gpu_of(device);

	snprintf(name, size, "Simulated %s", gpu->model == GB200 ? "GB200" : gpu->module ? "GH200 480GB" : "A100-SXM4-40GB");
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
	(void)device;
	*lowest = 100000;
	*highest = 700000;
	return NVML_SUCCESS;
}

#define GIVE(where, value) (*(where) = (value), NVML_SUCCESS)

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned size) { return snprintf(version, size, "580.65.06") < 0; }

nvmlReturn_t nvmlSystemGetCudaDriverVersion(int *version) { return GIVE(version, 13000); }

nvmlReturn_t nvmlDeviceGetArchitecture(nvmlDevice_t device, nvmlDeviceArchitecture_t *architecture)
{
	return (void)device, GIVE(architecture, NVML_DEVICE_ARCH_AMPERE);
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int *major, int *minor)
{
	return (void)device, *major = 8, GIVE(minor, 0);
}

nvmlReturn_t nvmlDeviceGetNumGpuCores(nvmlDevice_t device, unsigned *cores) { return (void)device, GIVE(cores, 6912); }

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned *limit) { return GIVE(limit, gpu_of(device)->limit * 1000); }

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *clock)
{
	return GIVE(clock, type == NVML_CLOCK_MEM ? 1215 : core_megahertz(gpu_of(device)));
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *clock)
{
	return (void)device, GIVE(clock, type == NVML_CLOCK_MEM ? 1215 : 1410);
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates)
{
	return gpu_of(device)->mig[0] ? NVML_ERROR_NOT_SUPPORTED : GIVE(&rates->gpu, busy_percent(gpu_of(device)));
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long *reasons)
{
	const struct gpu *gpu = gpu_of(device);

	if (!busy_percent(gpu))
		return GIVE(reasons, nvmlClocksEventReasonGpuIdle);
	return GIVE(reasons, true_milliwatts(gpu) >= gpu->limit * 1000 ? nvmlClocksEventReasonSwPowerCap : 0);
}

static nvmlReturn_t read_field(struct gpu *gpu, nvmlFieldValue_t *field)
{
	bool module = field->scopeId == NVML_POWER_SCOPE_MODULE;
	nvmlReturn_t result;

	if (!sim_enter(gpu))
		return NVML_ERROR_GPU_IS_LOST;
	if (field->fieldId != NVML_FI_DEV_POWER_INSTANT || gpu->power == POWER_MEAN || (module && !gpu->module))
		return NVML_ERROR_NOT_SUPPORTED;
	result = read_power(gpu, &field->value.uiVal);
	field->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
	field->value.uiVal += module ? gpu->module * 1000 : 0;
	return result;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *fields)
{
	for (int i = 0; i < count; i++)
		fields[i].nvmlReturn = read_field(gpu_of(device), &fields[i]);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long *millijoules)
{
	struct gpu *gpu = gpu_of(device);

	if (!sim_enter(gpu))
		return NVML_ERROR_GPU_IS_LOST;
	*millijoules = read_counter(gpu) / 1000;
	return gpu->counter == COUNTER_MISSING ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

/* The last entry is nonsense, as some drivers' have been. */
nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t *samples, unsigned *count,
					     unsigned long long since)
{
	struct gpu *gpu = gpu_of(device);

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
	struct gpu *gpu = gpu_of(device);

	if (memory->version != nvmlMemory_v2)
		return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	if (!sim_enter(gpu))
		return NVML_ERROR_GPU_IS_LOST;
	memory->used = used_bytes(gpu, part_of(device));
	memory->free = (offset_of(device) ? GPU_BYTES / 8 * gpu->mig[part_of(device)] : GPU_BYTES) - memory->used;
	memory->reserved = 600 << 20;
	memory->total = memory->reserved + memory->used + memory->free;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *processes)
{
	struct gpu *gpu = gpu_of(device);

	if (*count < MAX_PROCESSES)
		return NVML_ERROR_INSUFFICIENT_SIZE;
	gpu->tenant_lists++;
	*count = 0;
	for (int i = 0; i < MAX_PROCESSES; i++)
		if (gpu->processes[i].pid && gpu->processes[i].part == part_of(device))
			processes[(*count)++] = (nvmlProcessInfo_t){
				.pid = gpu->processes[i].pid, .usedGpuMemory = (uint64_t)gpu->processes[i].megabytes << 20
			};
	return NVML_SUCCESS;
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

nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *processes)
{
	return (void)device, (void)processes, GIVE(count, 0);
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t *state)
{
	return (void)device, (void)link, (void)state, NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetSupportedMemoryClocks(nvmlDevice_t device, unsigned *count, unsigned *clocks)
{
	return (void)device, (void)count, (void)clocks, NVML_ERROR_NOT_SUPPORTED;
}

#endif
