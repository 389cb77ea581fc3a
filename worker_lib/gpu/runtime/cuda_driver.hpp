// The part of the CUDA driver's interface that libxrun uses. It is declared here so that building
// needs no CUDA; check_gpu_abi.cpp holds it against the real header and library.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace xrun::worker::cuda {

using Result = int;
using Context = struct OpaqueContext*;
using Event = struct OpaqueEvent*;
using Module = struct OpaqueModule*;
using Function = struct OpaqueFunction*;
using Stream = void*;
using Uuid = std::array<uint8_t, 16>;

inline constexpr Result success = 0;
inline constexpr Result invalid_value = 1;
inline constexpr Result deinitialized = 4;
inline constexpr Result invalid_context = 201;
inline constexpr Result not_ready = 600;

inline constexpr int attribute_memory_type = 2;
inline constexpr int attribute_is_managed = 8;
inline constexpr int attribute_device_ordinal = 9;
inline constexpr unsigned memory_type_host = 1;
inline constexpr unsigned stream_non_blocking = 1;
inline constexpr unsigned event_without_timing = 2;
inline constexpr uintptr_t stream_legacy = 1;  // the same as null
inline constexpr uintptr_t stream_per_thread = 2;
inline constexpr int capture_status_none = 0;
inline constexpr int capture_mode_relaxed = 2;

struct Driver {
  Result (*init)(unsigned flags) = nullptr;
  Result (*get_version)(int*) = nullptr;
  Result (*get_error_string)(Result, const char**) = nullptr;
  Result (*count_devices)(int*) = nullptr;
  Result (*get_device)(int* device, int ordinal) = nullptr;
  Result (*get_uuid)(Uuid*, int device) = nullptr;
  Result (*get_bus_id)(char*, int capacity, int device) = nullptr;
  Result (*can_access_peer)(int*, int device, int peer) = nullptr;
  Result (*retain_primary_context)(Context*, int device) = nullptr;
  Result (*release_primary_context)(int device) = nullptr;
  Result (*push_context)(Context) = nullptr;
  Result (*pop_context)(Context*) = nullptr;
  Result (*get_current_device)(int*) = nullptr;
  Result (*get_pointer_attributes)(unsigned count, int* attributes, void** values,
                                   const void*) = nullptr;
  Result (*allocate)(void**, size_t) = nullptr;
  Result (*free)(void*) = nullptr;
  Result (*allocate_pinned)(void**, size_t, unsigned flags) = nullptr;
  Result (*free_pinned)(void*) = nullptr;
  Result (*copy)(void* to, const void* from, size_t, Stream) = nullptr;
  Result (*create_stream)(Stream*, unsigned flags) = nullptr;
  Result (*destroy_stream)(Stream) = nullptr;
  Result (*get_stream_context)(Stream, Context*) = nullptr;
  Result (*get_capture_status)(Stream, int*) = nullptr;
  Result (*get_capture_info)(Stream, int* status, uint64_t* id) = nullptr;
  Result (*wait_for_event)(Stream, Event, unsigned flags) = nullptr;
  Result (*exchange_capture_mode)(int*) = nullptr;
  Result (*create_event)(Event*, unsigned flags) = nullptr;
  Result (*destroy_event)(Event) = nullptr;
  Result (*record_event)(Event, Stream) = nullptr;
  Result (*query_event)(Event) = nullptr;
  Result (*load_module)(Module*, const void* image) = nullptr;
  Result (*unload_module)(Module) = nullptr;
  Result (*get_function)(Function*, Module, const char* name) = nullptr;
  Result (*launch_kernel)(Function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                          unsigned block_x, unsigned block_y, unsigned block_z,
                          unsigned shared_bytes, Stream, void** arguments, void** extra) = nullptr;

  static void each_symbol(auto& m, const auto& visit) {
    visit("cuInit", m.init);
    visit("cuDriverGetVersion", m.get_version);
    visit("cuGetErrorString", m.get_error_string);
    visit("cuDeviceGetCount", m.count_devices);
    visit("cuDeviceGet", m.get_device);
    visit("cuDeviceGetUuid_v2", m.get_uuid);
    visit("cuDeviceGetPCIBusId", m.get_bus_id);
    visit("cuDeviceCanAccessPeer", m.can_access_peer);
    visit("cuDevicePrimaryCtxRetain", m.retain_primary_context);
    visit("cuDevicePrimaryCtxRelease_v2", m.release_primary_context);
    visit("cuCtxPushCurrent_v2", m.push_context);
    visit("cuCtxPopCurrent_v2", m.pop_context);
    visit("cuCtxGetDevice", m.get_current_device);
    visit("cuPointerGetAttributes", m.get_pointer_attributes);
    visit("cuMemAlloc_v2", m.allocate);
    visit("cuMemFree_v2", m.free);
    visit("cuMemHostAlloc", m.allocate_pinned);
    visit("cuMemFreeHost", m.free_pinned);
    visit("cuMemcpyAsync", m.copy);
    visit("cuStreamCreate", m.create_stream);
    visit("cuStreamDestroy_v2", m.destroy_stream);
    visit("cuStreamGetCtx", m.get_stream_context);
    visit("cuStreamIsCapturing", m.get_capture_status);
    visit("cuStreamGetCaptureInfo", m.get_capture_info);
    visit("cuStreamWaitEvent", m.wait_for_event);
    visit("cuThreadExchangeStreamCaptureMode", m.exchange_capture_mode);
    visit("cuEventCreate", m.create_event);
    visit("cuEventDestroy_v2", m.destroy_event);
    visit("cuEventRecord", m.record_event);
    visit("cuEventQuery", m.query_event);
    visit("cuModuleLoadData", m.load_module);
    visit("cuModuleUnload", m.unload_module);
    visit("cuModuleGetFunction", m.get_function);
    visit("cuLaunchKernel", m.launch_kernel);
  }

  // A function that this driver is too old to have, or null.
  const char* missing = nullptr;

  // Throws an Error that says what could not be done, and CUDA's reason.
  void check(Result result, const char* action) const;
  int device_count() const;
  // As in a program's last destructors.
  bool is_gone() const;
};

// The driver, once the program has loaded it. Until then no memory can be a GPU's.
class LazyDriver {
 public:
  const Driver* if_loaded();
  // Loads and initialises it, or throws.
  const Driver& load();

 private:
  uint64_t libraries_seen_ = 0;
  std::optional<Driver> driver_;
};

}  // namespace xrun::worker::cuda
