/* A stand-in for NVML, whose GPUs have the bus ids and UUIDs of the stand-in for CUDA.
 *
 *   STAND_IN_GPUS      how many there are (4)
 *   STAND_IN_DENIED    how many of the first are hidden, as by a device cgroup (0)
 *   STAND_IN_REVERSED  1: NVML's indices run against bus order
 *   STAND_IN_DRIVER    the error of nvmlInit, such as 9 (not loaded) or 18 (version mismatch)
 *   STAND_IN_BREAKS    a file; the errors here hold only once it exists
 *   STAND_IN_FAILS_IN  the one function that gives the errors (all that take a GPU)
 *   STAND_IN_PID       a file with the pid of each GPU's first process (4000)
 *
 * These hold a number for each GPU, in bus order:
 *
 *   STAND_IN_NEAR_CPU  the CPU that it is next to (not supported)
 *   STAND_IN_MODEL     its PCI device id (all alike)
 *   STAND_IN_MIG       its MIG instances (0: not in MIG mode)
 *   STAND_IN_ERROR     its error. A GPU that fell off the bus is still counted, and has no handle:
 *                      that gives 15 (lost), or on many drivers 999 (unknown).
 *   STAND_IN_ECC       its uncorrected ECC errors since the driver was loaded (not supported)
 *   STAND_IN_MODE      its compute mode: 2 is prohibited, and 3 exclusive (0)
 *   STAND_IN_BUSY      how many other processes compute on it (0)
 *   STAND_IN_PERCENT   how busy it is (0)
 *   STAND_IN_USED      the GiB of its memory that are in use (0)
 */
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include NVML_HEADER

enum { most_gpus = 15, mig_places = 7 };

/* A handle points into its GPU's row: at the start for the GPU, further on for an instance. */
static char handles[most_gpus][1 + mig_places];
static int initialized;

static int gpu_of(nvmlDevice_t device) { return ((char*)device - handles[0]) / (1 + mig_places); }
static int part_of(nvmlDevice_t device) { return ((char*)device - handles[0]) % (1 + mig_places); }

static int nth_setting(const char* name, int nth, int otherwise) {
  const char* text = getenv(name);
  for (char* end = NULL; text != NULL; text = end) {
    const long value = strtol(text, &end, 10);
    if (end == text) break;
    if (nth-- == 0) return (int)value;
  }
  return otherwise;
}

static nvmlReturn_t error_from(const char* setting, int nth) {
  const char* trigger = getenv("STAND_IN_BREAKS");
  return trigger && access(trigger, F_OK) != 0 ? NVML_SUCCESS : nth_setting(setting, nth, 0);
}

static nvmlReturn_t error_of(int gpu, const char* function) {
  const char* only = getenv("STAND_IN_FAILS_IN");
  return only && strcmp(only, function) != 0 ? NVML_SUCCESS : error_from("STAND_IN_ERROR", gpu);
}

static unsigned gpu_count(void) {
  const unsigned count = nth_setting("STAND_IN_GPUS", 0, 4);
  return count < most_gpus ? count : most_gpus;
}

static nvmlReturn_t check_whole_gpu(nvmlDevice_t device, const char* function) {
  if (!initialized) return NVML_ERROR_UNINITIALIZED;
  if (device == NULL || part_of(device) != 0) return NVML_ERROR_INVALID_ARGUMENT;
  return error_of(gpu_of(device), function);
}

#define REQUIRE_WHOLE_GPU(device) \
  if (check_whole_gpu(device, __func__)) return check_whole_gpu(device, __func__)

const char* nvmlErrorString(nvmlReturn_t result) {
  switch (result) {
    case NVML_SUCCESS: return "Success";
    case NVML_ERROR_NOT_SUPPORTED: return "Not Supported";
    case NVML_ERROR_NO_PERMISSION: return "Insufficient Permissions";
    case NVML_ERROR_INSUFFICIENT_POWER: return "Insufficient External Power";
    case NVML_ERROR_DRIVER_NOT_LOADED: return "Driver Not Loaded";
    case NVML_ERROR_IRQ_ISSUE: return "Interrupt Request Issue";
    case NVML_ERROR_GPU_IS_LOST: return "GPU is lost";
    case NVML_ERROR_RESET_REQUIRED: return "GPU requires reset";
    case NVML_ERROR_OPERATING_SYSTEM: return "GPU access blocked by the operating system";
    case NVML_ERROR_LIB_RM_VERSION_MISMATCH: return "Driver/library version mismatch";
    default: return "Unknown Error";
  }
}

nvmlReturn_t nvmlInit_v2(void) {
  const nvmlReturn_t result = error_from("STAND_IN_DRIVER", 0);
  initialized += result == NVML_SUCCESS;
  return result;
}

nvmlReturn_t nvmlShutdown(void) {
  if (!initialized) return NVML_ERROR_UNINITIALIZED;
  --initialized;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
  if (!initialized) return NVML_ERROR_UNINITIALIZED;
  *count = gpu_count();
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  if (!initialized) return NVML_ERROR_UNINITIALIZED;
  if (index >= gpu_count()) return NVML_ERROR_INVALID_ARGUMENT;
  const int gpu = nth_setting("STAND_IN_REVERSED", 0, 0) ? gpu_count() - 1 - index : index;
  if (gpu < nth_setting("STAND_IN_DENIED", 0, 0)) return NVML_ERROR_NO_PERMISSION;
  if (error_of(gpu, __func__)) return error_of(gpu, __func__);
  *device = (nvmlDevice_t)handles[gpu];
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned length) {
  if (!initialized) return NVML_ERROR_UNINITIALIZED;
  if (error_of(gpu_of(device), __func__)) return error_of(gpu_of(device), __func__);
  char host[256] = "";
  gethostname(host, sizeof host - 1);
  uint32_t hash = 2166136261; /* FNV-1a */
  for (const char* letter = host; *letter; ++letter) hash = (hash ^ (uint8_t)*letter) * 16777619;
  const int part = part_of(device);
  const unsigned needed = snprintf(uuid, length, "%s-%08x-%04x-0000-0000-%012x",
                                   part == 0 ? "GPU" : "MIG", hash, part, gpu_of(device));
  return needed < length ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t* pci) {
  REQUIRE_WHOLE_GPU(device);
  memset(pci, 0, sizeof *pci);
  pci->bus = 0x10 * (gpu_of(device) + 1);
  pci->pciDeviceId = nth_setting("STAND_IN_MODEL", gpu_of(device), 1) << 16 | 0x10de;
  snprintf(pci->busId, sizeof pci->busId, "00000000:%02X:00.0", pci->bus);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCpuAffinityWithinScope(nvmlDevice_t device, unsigned words,
                                                 unsigned long* mask, nvmlAffinityScope_t scope) {
  REQUIRE_WHOLE_GPU(device);
  if (words == 0 || scope != NVML_AFFINITY_SCOPE_NODE) return NVML_ERROR_INVALID_ARGUMENT;
  const int cpu = nth_setting("STAND_IN_NEAR_CPU", gpu_of(device), -1);
  if (cpu < 0) return NVML_ERROR_NOT_SUPPORTED;
  const unsigned bits = sizeof *mask * CHAR_BIT;
  for (unsigned word = 0; word < words; ++word) {
    mask[word] = word == cpu / bits ? 1UL << cpu % bits : 0;
  }
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned* current, unsigned* pending) {
  REQUIRE_WHOLE_GPU(device);
  const int instances = nth_setting("STAND_IN_MIG", gpu_of(device), -1);
  if (instances < 0) return NVML_ERROR_NOT_SUPPORTED;
  *current = *pending = instances > 0 ? NVML_DEVICE_MIG_ENABLE : 0;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned* count) {
  REQUIRE_WHOLE_GPU(device);
  *count = mig_places;
  return NVML_SUCCESS;
}

/* The instances take the last places, since real ones leave gaps too. */
nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index,
                                                 nvmlDevice_t* instance) {
  REQUIRE_WHOLE_GPU(device);
  if (index >= mig_places) return NVML_ERROR_INVALID_ARGUMENT;
  const int part = (int)index + 1 + nth_setting("STAND_IN_MIG", gpu_of(device), 0) - mig_places;
  if (part < 1) return NVML_ERROR_NOT_FOUND;
  *instance = (nvmlDevice_t)((char*)device + part);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeMode(nvmlDevice_t device, nvmlComputeMode_t* mode) {
  REQUIRE_WHOLE_GPU(device);
  *mode = nth_setting("STAND_IN_MODE", gpu_of(device), NVML_COMPUTEMODE_DEFAULT);
  return NVML_SUCCESS;
}

/* Corrected errors, and those from before the driver was loaded, are common and do no harm. */
nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t kind,
                                         nvmlEccCounterType_t since, unsigned long long* count) {
  REQUIRE_WHOLE_GPU(device);
  const int errors = nth_setting("STAND_IN_ECC", gpu_of(device), -1);
  if (errors < 0) return NVML_ERROR_NOT_SUPPORTED;
  const int others = kind != NVML_MEMORY_ERROR_TYPE_UNCORRECTED || since != NVML_VOLATILE_ECC;
  *count = errors + 100 * others;
  return NVML_SUCCESS;
}

static unsigned first_pid(void) {
  const char* path = getenv("STAND_IN_PID");
  FILE* file = path ? fopen(path, "r") : NULL;
  if (file == NULL) return 4000;
  char text[16] = "";
  const unsigned pid = fgets(text, sizeof text, file) ? strtoul(text, NULL, 10) : 4000;
  fclose(file);
  return pid;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* count,
                                                     nvmlProcessInfo_t* processes) {
  REQUIRE_WHOLE_GPU(device);
  if (nth_setting("STAND_IN_MIG", gpu_of(device), 0) > 0) return NVML_ERROR_NO_PERMISSION;
  const unsigned room = *count;
  *count = nth_setting("STAND_IN_BUSY", gpu_of(device), 0);
  if (room < *count) return NVML_ERROR_INSUFFICIENT_SIZE;
  const unsigned first = first_pid();
  for (unsigned i = 0; i < *count; ++i) {
    processes[i] = (nvmlProcessInfo_t){first + i, 1ULL << 30, UINT_MAX, UINT_MAX};
  }
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* rates) {
  REQUIRE_WHOLE_GPU(device);
  if (nth_setting("STAND_IN_MIG", gpu_of(device), 0) > 0) return NVML_ERROR_NOT_SUPPORTED;
  *rates = (nvmlUtilization_t){.gpu = nth_setting("STAND_IN_PERCENT", gpu_of(device), 0)};
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  REQUIRE_WHOLE_GPU(device);
  memory->total = 80ULL << 30;
  memory->used = (unsigned long long)nth_setting("STAND_IN_USED", gpu_of(device), 0) << 30;
  memory->free = memory->total - memory->used;
  return NVML_SUCCESS;
}
