// Holds libxrun's own declarations against the real headers, and prints the symbols that it opens.
// With the argument `ptx` it prints libxrun's kernels instead.
#include <cuda.h>
#include <cudaTypedefs.h>
#include <nccl.h>
#include <xrun/xrun.h>

#include <cstdio>
#include <string_view>
#include <type_traits>

#include "worker_lib/gpu/runtime/average_kernels.hpp"
#include "worker_lib/gpu/runtime/cuda_driver.hpp"
#include "worker_lib/gpu/runtime/nccl_library.hpp"

namespace {

using namespace xrun::worker;

// Passed alike: the same size, and for pointers to numbers or handles the same size behind them.
template <typename Ours, typename Real>
constexpr bool is_passed_alike() {
  using OurTarget = std::remove_pointer_t<Ours>;
  using RealTarget = std::remove_pointer_t<Real>;
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Real> && std::is_scalar_v<OurTarget> &&
                std::is_scalar_v<RealTarget>) {
    return sizeof(OurTarget) == sizeof(RealTarget);  // NOLINT(bugprone-sizeof-expression)
  } else {
    return sizeof(Ours) == sizeof(Real) &&
           std::is_class_v<Ours> == std::is_class_v<Real>;  // NOLINT(bugprone-sizeof-expression)
  }
}

template <typename OurResult, typename... Ours, typename RealResult, typename... Real>
constexpr bool is_called_alike(OurResult (*)(Ours...), RealResult (*)(Real...)) {
  return is_passed_alike<OurResult, RealResult>() && (is_passed_alike<Ours, Real>() && ...);
}

#define CHECK_FUNCTION(ours, real) \
  static_assert(is_called_alike(decltype(ours){}, decltype(&(real)){}))

CHECK_FUNCTION(cuda::Driver::init, cuInit);
CHECK_FUNCTION(cuda::Driver::get_version, cuDriverGetVersion);
CHECK_FUNCTION(cuda::Driver::get_error_string, cuGetErrorString);
CHECK_FUNCTION(cuda::Driver::count_devices, cuDeviceGetCount);
CHECK_FUNCTION(cuda::Driver::get_device, cuDeviceGet);
CHECK_FUNCTION(cuda::Driver::get_uuid, cuDeviceGetUuid_v2);
CHECK_FUNCTION(cuda::Driver::get_bus_id, cuDeviceGetPCIBusId);
CHECK_FUNCTION(cuda::Driver::can_access_peer, cuDeviceCanAccessPeer);
CHECK_FUNCTION(cuda::Driver::retain_primary_context, cuDevicePrimaryCtxRetain);
CHECK_FUNCTION(cuda::Driver::release_primary_context, cuDevicePrimaryCtxRelease_v2);
CHECK_FUNCTION(cuda::Driver::push_context, cuCtxPushCurrent_v2);
CHECK_FUNCTION(cuda::Driver::pop_context, cuCtxPopCurrent_v2);
CHECK_FUNCTION(cuda::Driver::get_current_device, cuCtxGetDevice);
CHECK_FUNCTION(cuda::Driver::get_pointer_attributes, cuPointerGetAttributes);
CHECK_FUNCTION(cuda::Driver::allocate_pinned, cuMemHostAlloc);
CHECK_FUNCTION(cuda::Driver::free_pinned, cuMemFreeHost);
CHECK_FUNCTION(cuda::Driver::copy, cuMemcpyAsync);
CHECK_FUNCTION(cuda::Driver::create_stream, cuStreamCreate);
CHECK_FUNCTION(cuda::Driver::destroy_stream, cuStreamDestroy_v2);
CHECK_FUNCTION(cuda::Driver::get_stream_context, cuStreamGetCtx);
CHECK_FUNCTION(cuda::Driver::get_capture_status, cuStreamIsCapturing);
CHECK_FUNCTION(cuda::Driver::wait_for_event, cuStreamWaitEvent);
CHECK_FUNCTION(cuda::Driver::exchange_capture_mode, cuThreadExchangeStreamCaptureMode);
CHECK_FUNCTION(cuda::Driver::create_event, cuEventCreate);
CHECK_FUNCTION(cuda::Driver::destroy_event, cuEventDestroy_v2);
CHECK_FUNCTION(cuda::Driver::record_event, cuEventRecord);
CHECK_FUNCTION(cuda::Driver::query_event, cuEventQuery);
CHECK_FUNCTION(cuda::Driver::allocate, cuMemAlloc_v2);
CHECK_FUNCTION(cuda::Driver::free, cuMemFree_v2);
CHECK_FUNCTION(cuda::Driver::load_module, cuModuleLoadData);
CHECK_FUNCTION(cuda::Driver::unload_module, cuModuleUnload);
CHECK_FUNCTION(cuda::Driver::get_function, cuModuleGetFunction);
CHECK_FUNCTION(cuda::Driver::launch_kernel, cuLaunchKernel);
// cuda.h gives this name to a later form.
static_assert(is_called_alike(decltype(cuda::Driver::get_capture_info){},
                              PFN_cuStreamGetCaptureInfo_v10010{}));
CHECK_FUNCTION(nccl::Library::get_version, ncclGetVersion);
CHECK_FUNCTION(nccl::Library::get_error_string, ncclGetErrorString);
CHECK_FUNCTION(nccl::Library::get_last_error, ncclGetLastError);
CHECK_FUNCTION(nccl::Library::get_unique_id, ncclGetUniqueId);
CHECK_FUNCTION(nccl::Library::init, ncclCommInitRankConfig);
CHECK_FUNCTION(nccl::Library::get_state, ncclCommGetAsyncError);
CHECK_FUNCTION(nccl::Library::count_ranks, ncclCommCount);
CHECK_FUNCTION(nccl::Library::abort, ncclCommAbort);
CHECK_FUNCTION(nccl::Library::finalize, ncclCommFinalize);
CHECK_FUNCTION(nccl::Library::destroy, ncclCommDestroy);
CHECK_FUNCTION(nccl::Library::allreduce, ncclAllReduce);
CHECK_FUNCTION(nccl::Library::broadcast, ncclBroadcast);
CHECK_FUNCTION(nccl::Library::allgather, ncclAllGather);
CHECK_FUNCTION(nccl::Library::reduce_scatter, ncclReduceScatter);
CHECK_FUNCTION(nccl::Library::reduce, ncclReduce);
CHECK_FUNCTION(nccl::Library::send, ncclSend);
CHECK_FUNCTION(nccl::Library::receive, ncclRecv);
CHECK_FUNCTION(nccl::Library::start_group, ncclGroupStart);
CHECK_FUNCTION(nccl::Library::end_group, ncclGroupEnd);
CHECK_FUNCTION(nccl::Library::split, ncclCommSplit);

static_assert(cuda::success == CUDA_SUCCESS && cuda::invalid_value == CUDA_ERROR_INVALID_VALUE);
static_assert(cuda::deinitialized == CUDA_ERROR_DEINITIALIZED);
static_assert(cuda::invalid_context == CUDA_ERROR_INVALID_CONTEXT);
static_assert(cuda::not_ready == CUDA_ERROR_NOT_READY && sizeof(cuda::Uuid) == sizeof(CUuuid));
static_assert(cuda::attribute_memory_type == CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
static_assert(cuda::attribute_is_managed == CU_POINTER_ATTRIBUTE_IS_MANAGED);
static_assert(cuda::attribute_device_ordinal == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
static_assert(cuda::memory_type_host == CU_MEMORYTYPE_HOST);
static_assert(cuda::stream_non_blocking == CU_STREAM_NON_BLOCKING);
static_assert(cuda::event_without_timing == CU_EVENT_DISABLE_TIMING);
static_assert(cuda::capture_status_none == CU_STREAM_CAPTURE_STATUS_NONE);
static_assert(cuda::capture_mode_relaxed == CU_STREAM_CAPTURE_MODE_RELAXED);

static_assert(nccl::success == ncclSuccess && nccl::in_progress == ncclInProgress);
static_assert(nccl::oldest_version == NCCL_VERSION(2, 19, 0));
static_assert(nccl::first_to_connect_lazily == NCCL_VERSION(2, 22, 0));
static_assert(nccl::Config{}.version == NCCL_VERSION(2, 14, 0));
static_assert(nccl::types[XRUN_F16] == ncclFloat16 && nccl::types[XRUN_BF16] == ncclBfloat16);
static_assert(nccl::types[XRUN_F32] == ncclFloat32 && nccl::types[XRUN_F64] == ncclFloat64);
static_assert(nccl::types[XRUN_I32] == ncclInt32 && nccl::types[XRUN_I64] == ncclInt64);
static_assert(nccl::types[XRUN_U8] == ncclUint8 && nccl::types[XRUN_I8] == ncclInt8);
static_assert(nccl::no_color == NCCL_SPLIT_NOCOLOR);
static_assert(nccl::ops[XRUN_SUM] == ncclSum && nccl::ops[XRUN_AVG] == ncclAvg);
static_assert(nccl::ops[XRUN_PROD] == ncclProd && nccl::ops[XRUN_MIN] == ncclMin);
static_assert(nccl::ops[XRUN_MAX] == ncclMax);
static_assert(offsetof(nccl::Config, magic) == offsetof(ncclConfig_t, magic));
static_assert(offsetof(nccl::Config, version) == offsetof(ncclConfig_t, version));
static_assert(offsetof(nccl::Config, blocking) == offsetof(ncclConfig_t, blocking));
constexpr ncclConfig_t real_config = NCCL_CONFIG_INITIALIZER;
static_assert(nccl::Config{}.magic == real_config.magic);

}  // namespace

int main(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[1]) == "ptx")
    return std::fputs(average_kernels::ptx().c_str(), stdout) < 0;
  const auto print = [](const char* symbol, auto) { std::puts(symbol); };
  const cuda::Driver driver;
  const nccl::Library library;
  cuda::Driver::each_symbol(driver, print);
  nccl::Library::each_symbol(library, print);
}
