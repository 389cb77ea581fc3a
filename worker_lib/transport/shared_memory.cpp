#include "worker_lib/transport/shared_memory.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

#include "common/error.hpp"
#include "worker_lib/transport/memory_handover.hpp"
#include "worker_lib/transport/wait.hpp"

namespace xrun::worker {
namespace {

constexpr int memory_spins = 256;

// Each rank locks its own byte of the file. The kernel lets go when the process ends, however it
// ends, and a forked child does not inherit the lock.
struct flock byte_of(int local_rank) {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = local_rank, .l_len = 1};
}

}  // namespace

// Two lines apart, because processors fetch lines in pairs.
struct alignas(2 * cache_line) SharedMemory::Presence {
  std::atomic<uint32_t> attached;
  std::atomic<uint32_t> sleepers;  // ranks asleep until this one's next step
  std::atomic<uint64_t> gpu_progress;
};

size_t SharedMemory::file_bytes(const Layout& layout) {
  return layout.ranks * sizeof(Presence) + layout.total_bytes();
}

SharedMemory::SharedMemory(int file, const Layout& layout, const Place& place,
                           const Watchdog& watchdog)
    : SharedSlots(layout, place.local_rank),
      file_(file),
      mapped_bytes_(file_bytes(layout)),
      world_ranks_(place.map.ranks_on(place.node)),
      watchdog_(watchdog) {
  struct flock own = byte_of(me());
  if (file >= 0 && fcntl(file, F_SETLK, &own) != 0) {
    throw NoSharedMemory::after("cannot lock the memory");
  }
  void* base = mmap(nullptr, mapped_bytes_, PROT_READ | PROT_WRITE,
                    file >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, file, 0);
  if (base == MAP_FAILED && file < 0) fail_with_errno("cannot allocate buffers");
  if (base == MAP_FAILED) throw NoSharedMemory::after("cannot map the memory");
  presence_ = static_cast<Presence*>(base);
  memory_ = reinterpret_cast<char*>(presence_ + ranks());
  presence_[me()].attached = 1;
}

SharedMemory::~SharedMemory() { munmap(presence_, mapped_bytes_); }

void SharedMemory::step() {
  Header& own = header(me(), ++step_);
  own.signature = watchdog_.call();
  // Sequentially consistent, so that a sleeper sees it or we see the sleeper.
  own.step.store(step_);
  if (presence_[me()].sleepers.load() != 0) {
    syscall(SYS_futex, &own.step, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
  }
  for (int peer = 0; peer < ranks(); ++peer) {
    if (peer == me()) continue;
    const Header& theirs = header(peer, step_);
    if (theirs.step.load(std::memory_order_acquire) != step_) await(peer);
    watchdog_.compare(theirs.signature, world_ranks_[peer]);
  }
}

void SharedMemory::await(int peer) {
  std::atomic<uint32_t>& flag = header(peer, step_).step;
  Wait wait(watchdog_, memory_spins);
  for (uint32_t seen; (seen = flag.load(std::memory_order_acquire)) != step_;) {
    if (wait.pause()) continue;
    const timespec slice{0, std::chrono::nanoseconds(Wait::slice).count()};
    ++presence_[peer].sleepers;
    syscall(SYS_futex, &flag, FUTEX_WAIT, seen, &slice, nullptr, 0);
    --presence_[peer].sleepers;
    if (flag.load() == step_) return;
    // It may have taken the step just before it left.
    if (has_left(peer) && flag.load() != step_) watchdog_.report_departure(world_ranks_[peer]);
    wait.check(world_ranks_[peer]);
  }
}

bool SharedMemory::has_left(int peer) const {
  struct flock theirs = byte_of(peer);
  return presence_[peer].attached != 0 && fcntl(file_, F_GETLK, &theirs) == 0 &&
         theirs.l_type == F_UNLCK;
}

std::optional<int> SharedMemory::departed_rank() const {
  for (int peer = 0; peer < ranks(); ++peer) {
    if (peer != me() && has_left(peer)) return world_ranks_[peer];
  }
  return std::nullopt;
}

void SharedMemory::publish_gpu_progress(uint64_t call) {
  std::atomic<uint64_t>& progress = presence_[me()].gpu_progress;
  for (uint64_t seen = progress; seen < call && !progress.compare_exchange_weak(seen, call);) {
  }
}

std::optional<int> SharedMemory::rank_whose_gpu_is_before(uint64_t call) const {
  for (int peer = 0; peer < ranks(); ++peer) {
    if (peer != me() && presence_[peer].gpu_progress < call && !has_left(peer))
      return world_ranks_[peer];
  }
  return std::nullopt;
}

}  // namespace xrun::worker
