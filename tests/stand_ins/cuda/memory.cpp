// Allocations and copies. The address of device memory is a reservation that faults; its bytes
// are elsewhere.
#include <sys/mman.h>

#include <cstring>
#include <map>

#include "driver.hpp"

using namespace stand_in;

namespace {

enum class Kind { pageable, pinned, managed, device };

struct Block {
  Kind kind = Kind::pageable;
  char* bytes;
  size_t size;
  CUcontext context = nullptr;

  bool on_gpu() const { return kind == Kind::managed || kind == Kind::device; }
};

auto& blocks = *new std::map<char*, Block>;

char* pointer(CUdeviceptr address) {
  return reinterpret_cast<char*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// The part of a block that the range covers, which must not run past its end.
Block locate(const void* address, size_t size) {
  char* start = const_cast<char*>(static_cast<const char*>(address));
  if (auto next = blocks.upper_bound(start); next != blocks.begin()) {
    const auto& [base, block] = *--next;
    if (const size_t offset = start - base; offset < block.size) {
      require(size <= block.size - offset);
      return {block.kind, block.bytes + offset, size, block.context};
    }
  }
  return {Kind::pageable, start, size};
}

char* map(size_t size, int protection) {
  void* start = mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(start != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
  return static_cast<char*>(start);
}

CUresult allocate(void* result, size_t size, Kind kind) {
  return call_in_context([&] {
    refuse_beside_capture();
    require(size > 0);
    char* bytes = map(size, PROT_READ | PROT_WRITE);
    std::memset(bytes, 0xcd, std::min<size_t>(size, 1 << 20));  // a real GPU promises no zeros
    char* address = kind == Kind::device ? map(size, PROT_NONE) : bytes;
    blocks[address] = {kind, bytes, size, current_context()};
    std::memcpy(result, &address, sizeof address);
  });
}

CUresult release(char* address, bool on_gpu) {
  return call_in_context([&] {
    if (!address) return;
    refuse_beside_capture();
    require(blocks.contains(address) && blocks[address].on_gpu() == on_gpu);
    const Block block = blocks[address];
    blocks.erase(address);
    synchronise_exclusively(block.context);
    munmap(block.bytes, block.size);
    if (address != block.bytes) munmap(address, block.size);
  });
}

enum class Side { host, gpu, either };
enum class Form { synchronous, asynchronous };

Block locate(const void* address, size_t size, Side side) {
  const Block block = locate(address, size);
  require(address && (side != Side::host || block.kind != Kind::device));
  require(side != Side::gpu || block.kind != Kind::pageable);
  return block;
}

// Returns as early as CUDA's "API synchronization behavior" allows, whatever the call's name says.
CUresult copy(void* target, Side target_side, const void* source, Side source_side, size_t size,
              Form form, CUstream stream = nullptr) {
  return call_in_context([&] {
    if (size == 0) return;
    const Block to = locate(target, size, target_side);
    const Block from = locate(source, size, source_side);
    const bool captured = is_capturing(stream);
    if (from.kind == Kind::pageable && to.kind == Kind::device && !captured) {
      if (form == Form::synchronous) synchronise(stream);
      const auto staged = std::make_shared<std::string>(from.bytes, size);
      return enqueue(stream, [=] { std::memcpy(to.bytes, staged->data(), size); });
    }
    enqueue(stream, [=] { std::memmove(to.bytes, from.bytes, size); });
    const bool pageable = to.kind == Kind::pageable || from.kind == Kind::pageable;
    const bool within_gpu = to.kind == Kind::device && from.kind == Kind::device;
    if (!captured && (pageable || (form == Form::synchronous && !within_gpu))) synchronise(stream);
  });
}

}  // namespace

char* stand_in::device_bytes(const void* address, size_t size, CUdevice device) {
  const Block block = locate(address, size);
  const bool own = block.kind == Kind::device && block.context->device == device;
  return own || block.kind == Kind::managed ? block.bytes : nullptr;
}

Allocation stand_in::allocation_at(CUdeviceptr address, CUdevice device) {
  if (!device_bytes(pointer(address), 0, device)) return {};
  const auto& [base, block] = *std::prev(blocks.upper_bound(pointer(address)));
  return {reinterpret_cast<CUdeviceptr>(base), block.size, block.bytes};
}

char* stand_in_device_bytes(const void* address, size_t size, CUdevice device) {
  char* bytes = nullptr;
  call([&] { bytes = device_bytes(address, size, device); });
  return bytes;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  return allocate(address, size, Kind::device);
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t size, unsigned flags) {
  if (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST) return CUDA_ERROR_INVALID_VALUE;
  return allocate(address, size, Kind::managed);
}

CUresult cuMemHostAlloc(void** address, size_t size, unsigned /*flags*/) {
  return allocate(static_cast<void*>(address), size, Kind::pinned);
}

CUresult cuMemFree(CUdeviceptr address) { return release(pointer(address), true); }

CUresult cuMemFreeHost(void* address) { return release(static_cast<char*>(address), false); }

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                                CUdeviceptr address) {
  return call([&] {
    const Block block = locate(pointer(address), 0);
    const unsigned host_type = block.kind == Kind::pinned ? CU_MEMORYTYPE_HOST : 0;
    const unsigned type = block.on_gpu() ? unsigned{CU_MEMORYTYPE_DEVICE} : host_type;
    const auto base =
        block.context ? std::prev(blocks.upper_bound(pointer(address))) : blocks.end();
    for (unsigned i = 0; i < count; ++i) {
      const auto give = [&](auto value) { *static_cast<decltype(value)*>(values[i]) = value; };
      switch (attributes[i]) {
        case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: give(type); break;
        case CU_POINTER_ATTRIBUTE_IS_MANAGED: give(unsigned{block.kind == Kind::managed}); break;
        case CU_POINTER_ATTRIBUTE_CONTEXT: give(block.context); break;
        case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
          give(block.context ? block.context->device : CU_DEVICE_INVALID);
          break;
        case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
          if (block.context) give(base->first);
          break;
        case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
          if (block.context) give(base->second.size);
          break;
        default: require(false);
      }
    }
  });
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t size) {
  return copy(pointer(to), Side::gpu, from, Side::host, size, Form::synchronous);
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) {
  return copy(to, Side::host, pointer(from), Side::gpu, size, Form::synchronous);
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return copy(pointer(to), Side::gpu, pointer(from), Side::gpu, size, Form::synchronous);
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return copy(pointer(to), Side::either, pointer(from), Side::either, size, Form::synchronous);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream stream) {
  return copy(pointer(to), Side::gpu, from, Side::host, size, Form::asynchronous, stream);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy(to, Side::host, pointer(from), Side::gpu, size, Form::asynchronous, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy(pointer(to), Side::gpu, pointer(from), Side::gpu, size, Form::asynchronous, stream);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy(pointer(to), Side::either, pointer(from), Side::either, size, Form::asynchronous,
              stream);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
  return call_in_context([&] {
    char* bytes = locate(pointer(to), size, Side::gpu).bytes;
    enqueue(stream, [=] { std::memset(bytes, value, size); });
  });
}
