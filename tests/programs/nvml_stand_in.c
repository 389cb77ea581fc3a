/* A stand-in for NVML: STAND_IN_GPUS devices (4), of which the first STAND_IN_DENIED (0) are
 * hidden as by a device cgroup. */
#include <stdlib.h>

enum { success = 0, uninitialized = 1, invalid_argument = 2, no_permission = 4 };

static int initialized;

static unsigned setting(const char* name, unsigned otherwise) {
  const char* value = getenv(name);
  return value ? (unsigned)strtoul(value, NULL, 10) : otherwise;
}

int nvmlInit_v2(void) {
  initialized = 1;
  return success;
}

int nvmlShutdown(void) {
  initialized = 0;
  return success;
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  if (!initialized) return uninitialized;
  *count = setting("STAND_IN_GPUS", 4);
  return success;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** device) {
  if (!initialized) return uninitialized;
  if (index >= setting("STAND_IN_GPUS", 4)) return invalid_argument;
  if (index < setting("STAND_IN_DENIED", 0)) return no_permission;
  *device = &initialized;
  return success;
}
