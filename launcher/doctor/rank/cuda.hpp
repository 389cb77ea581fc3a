// The few calls of the CUDA driver that an examination needs.
#pragma once

#include "common/error.hpp"
#include "common/os/shared_library.hpp"

namespace xrun::doctor {

struct Cuda {
  static constexpr const char* file = "libcuda.so.1";
  static constexpr int no_device = 100;

  int (*init)(unsigned flags);
  int (*get_error_string)(int, const char**);
  int (*count_devices)(int*);
  int (*get_device)(int* device, int ordinal);
  int (*get_name)(char*, int capacity, int device);
  int (*can_access_peer)(int*, int device, int peer);
  int (*retain_primary_context)(void**, int device);
  int (*set_context)(void*);
  int (*allocate)(void**, size_t);
  int (*copy_in)(void* to, const void* from, size_t);
  int (*copy_out)(void* to, const void* from, size_t);

  static void each_symbol(auto& m, const auto& visit) {
    visit("cuInit", m.init);
    visit("cuGetErrorString", m.get_error_string);
    visit("cuDeviceGetCount", m.count_devices);
    visit("cuDeviceGet", m.get_device);
    visit("cuDeviceGetName", m.get_name);
    visit("cuDeviceCanAccessPeer", m.can_access_peer);
    visit("cuDevicePrimaryCtxRetain", m.retain_primary_context);
    visit("cuCtxSetCurrent", m.set_context);
    visit("cuMemAlloc_v2", m.allocate);
    visit("cuMemcpyHtoD_v2", m.copy_in);
    visit("cuMemcpyDtoH_v2", m.copy_out);
  }

  static Cuda from(const SharedLibrary& library);

  void check(int result, const char* action) const;

  int device(int ordinal) const;
};

}  // namespace xrun::doctor
