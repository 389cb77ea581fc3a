#include "worker_lib/gpu/runtime/memory.hpp"

#include "worker_lib/core/arguments.hpp"

namespace xrun::worker {
namespace {

Memory locate(const cuda::Driver& driver, const void* pointer) {
  unsigned type = 0;
  unsigned is_managed = 0;
  int ordinal = -1;
  int attributes[] = {cuda::attribute_memory_type, cuda::attribute_is_managed,
                      cuda::attribute_device_ordinal};
  void* values[] = {&type, &is_managed, &ordinal};
  const cuda::Result result = driver.get_pointer_attributes(3, attributes, values, pointer);
  if (result != cuda::success) {
    int devices = 0;
    const bool knows_no_such_memory =
        result == cuda::invalid_value || result == cuda::invalid_context;
    if (knows_no_such_memory || driver.count_devices(&devices) != cuda::success) return {};
    // As after a kernel's crash. Guessing at host memory could crash the process too.
    driver.check(result, "tell what memory a buffer is in");
  }
  if (is_managed != 0) return {Memory::Kind::managed, ordinal};
  if (type == 0) return {};
  return type == cuda::memory_type_host ? Memory{Memory::Kind::pinned}
                                        : Memory{Memory::Kind::device, ordinal};
}

std::string describe(const Memory& memory) {
  if (memory.kind == Memory::Kind::device) return fmt::format("on GPU {}", memory.gpu);
  return memory.kind == Memory::Kind::managed ? "in managed memory" : "in host memory";
}

}  // namespace

Memory locate_buffers(const cuda::Driver& driver, const Call& call, cuda::Stream stream) {
  const char* source = call.in;
  const char* target = call.out;
  if (call.signature.kind == Kind::alltoallv) {
    const bool reads = call.uneven->in.back() > 0;
    const bool writes = call.uneven->out.back() > 0;
    if (writes && !reads) source = nullptr;
    if (reads && !writes) target = nullptr;
    // Frameworks give null for an empty array, yet this rank must take its peers' route.
    if (source == nullptr && target == nullptr && stream != nullptr) return {Memory::Kind::managed};
  }
  if (target == nullptr) return locate(driver, source);
  const Memory out = locate(driver, target);
  if (source == nullptr || source == target) return out;
  const Memory in = locate(driver, source);
  if (are_on_two_gpus(in, out) || in.is_on_gpu() != out.is_on_gpu()) {
    refuse("in is {} but out is {}; both must be on one GPU, or both in host memory", describe(in),
           describe(out));
  }
  return in.kind > out.kind ? in : out;
}

}  // namespace xrun::worker
