// Initialisation, errors, devices and contexts.
#include <pthread.h>

#include <cstdio>
#include <cstring>
#include <sstream>

#include "driver.hpp"

using namespace stand_in;

namespace {

struct Device {
  int index;  // on the machine, whatever CUDA_VISIBLE_DEVICES says
  CUctx_st primary;
};

auto& visible = *new std::vector<Device>;
std::atomic<bool> forked;
thread_local std::vector<CUcontext> context_stack;

CUuuid uuid_of(int index) {
  uint32_t hash = 2166136261;  // FNV-1a
  for (const unsigned char letter : host_name()) hash = (hash ^ letter) * 16777619;
  CUuuid uuid{};
  for (int i = 0; i < 4; ++i) uuid.bytes[i] = static_cast<char>(hash >> (24 - 8 * i));
  uuid.bytes[15] = static_cast<char>(index);
  return uuid;
}

std::string uuid_text(int index) {
  const CUuuid uuid = uuid_of(index);
  std::string text = "GPU";
  for (int i = 0; i < 16; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    for (const int shift : {4, 0}) text += "0123456789abcdef"[uuid.bytes[i] >> shift & 15];
  }
  return text;
}

std::vector<int> indices_named(const std::string& entry, int count) {
  std::vector<int> indices;
  for (int index = 0; index < count; ++index) {
    if (entry == std::to_string(index) ||
        (entry.starts_with("GPU-") && uuid_text(index).starts_with(entry))) {
      indices.push_back(index);
    }
  }
  return indices;
}

void find_devices() {
  const int count = knob("STAND_IN_GPUS", 4);
  const auto add = [](int index) {
    visible.push_back({index, {static_cast<int>(visible.size())}});
  };
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  for (int index = 0; !list && index < count; ++index) add(index);
  std::istringstream entries(list ? list : "");
  for (std::string entry; std::getline(entries, entry, ',');) {
    const std::vector<int> indices = indices_named(entry, count);
    if (indices.size() != 1) break;
    add(indices[0]);
  }
}

Device& device_at(CUdevice ordinal) {
  require(ordinal >= 0 && ordinal < std::ssize(visible), CUDA_ERROR_INVALID_DEVICE);
  return visible[ordinal];
}

int bus_of(CUdevice ordinal) { return 0x10 * (device_at(ordinal).index + 1); }

}  // namespace

CUresult stand_in::call(const std::function<void()>& body) {
  if (!initialised || forked) return CUDA_ERROR_NOT_INITIALIZED;
  if (in_host_function) return CUDA_ERROR_NOT_PERMITTED;
  const std::lock_guard lock(driver_lock);
  try {
    body();
    return CUDA_SUCCESS;
  } catch (const Refusal& refusal) {
    return refusal.result;
  }
}

CUresult stand_in::call_in_context(const std::function<void()>& body) {
  return call([&] {
    current_context();
    body();
  });
}

CUcontext stand_in::current_context() {
  require(!context_stack.empty(), CUDA_ERROR_INVALID_CONTEXT);
  require(context_stack.back()->retained > 0, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return context_stack.back();
}

CUresult cuInit(unsigned flags) {
  if (forked) return CUDA_ERROR_NOT_INITIALIZED;
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  const std::lock_guard lock(driver_lock);
  if (initialised) return CUDA_SUCCESS;
  find_devices();
  if (visible.empty()) return CUDA_ERROR_NO_DEVICE;
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
  initialised = true;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = knob("STAND_IN_DRIVER_VERSION", CUDA_VERSION);
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
#define NAME(result) \
  if (error == (result)) *name = #result
  *name = nullptr;
  NAME(CUDA_SUCCESS);
  NAME(CUDA_ERROR_INVALID_VALUE);
  NAME(CUDA_ERROR_OUT_OF_MEMORY);
  NAME(CUDA_ERROR_NOT_INITIALIZED);
  NAME(CUDA_ERROR_NO_DEVICE);
  NAME(CUDA_ERROR_INVALID_DEVICE);
  NAME(CUDA_ERROR_INVALID_IMAGE);
  NAME(CUDA_ERROR_INVALID_CONTEXT);
  NAME(CUDA_ERROR_INVALID_PTX);
  NAME(CUDA_ERROR_JIT_COMPILATION_DISABLED);
  NAME(CUDA_ERROR_INVALID_HANDLE);
  NAME(CUDA_ERROR_ILLEGAL_STATE);
  NAME(CUDA_ERROR_NOT_FOUND);
  NAME(CUDA_ERROR_NOT_READY);
  NAME(CUDA_ERROR_ILLEGAL_ADDRESS);
  NAME(CUDA_ERROR_CONTEXT_IS_DESTROYED);
  NAME(CUDA_ERROR_NOT_PERMITTED);
  NAME(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  NAME(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  NAME(CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  NAME(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  NAME(CUDA_ERROR_CAPTURED_EVENT);
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char** text) { return cuGetErrorName(error, text); }

CUresult cuDeviceGetCount(int* count) {
  return call([&] { *count = std::ssize(visible); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call([&] { *device = device_at(ordinal).primary.device; });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return call([&] { std::snprintf(name, size, "Stand-in GPU %d", device_at(device).index); });
}

#undef cuDeviceGetUuid
extern "C" [[gnu::visibility("default")]] CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return call([&] { *uuid = uuid_of(device_at(device).index); });
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) { return cuDeviceGetUuid(uuid, device); }

CUresult cuDeviceGetPCIBusId(char* id, int size, CUdevice device) {
  return call([&] { std::snprintf(id, size, "0000:%02X:00.0", bus_of(device)); });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return call([&] {
    const int bus = bus_of(device);
    switch (attribute) {
      case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID: *value = bus; break;
      case CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID:
      case CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID:
      case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE: *value = 0; break;
      case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
      case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY: *value = 1; break;
      default: require(false);
    }
  });
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  return call([&] { *can = bus_of(device) != bus_of(peer) && !knob("STAND_IN_NO_PEER", 0); });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return call([&] {
    *context = &device_at(device).primary;
    ++(*context)->retained;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return call([&] {
    require(device_at(device).primary.retained > 0, CUDA_ERROR_INVALID_CONTEXT);
    --device_at(device).primary.retained;
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return call([&] { *context = context_stack.empty() ? nullptr : context_stack.back(); });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return call([&] {
    if (!context_stack.empty()) context_stack.pop_back();
    if (context) context_stack.push_back(context);
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return call([&] {
    require(context, CUDA_ERROR_INVALID_CONTEXT);
    context_stack.push_back(context);
  });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return call([&] {
    require(!context_stack.empty(), CUDA_ERROR_INVALID_CONTEXT);
    if (context) *context = context_stack.back();
    context_stack.pop_back();
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return call([&] { *device = current_context()->device; });
}

CUresult cuCtxSynchronize() {
  return call([] { synchronise(current_context()); });
}
