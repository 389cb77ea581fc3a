#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <span>

namespace xrun::worker {

pid_t own_thread_id();

// For a thread that only serves sockets, and runs none of the program's code.
void mark_as_socket_thread();

// Nothing unless every thread of the process, apart from those and `exempt`, sleeps until another
// of them wakes it: on a lock, a condition or a join, with no timeout. The number stays the same
// for as long as none of them runs.
std::optional<uint64_t> fingerprint_of_sleepers(std::span<const pid_t> exempt);

}  // namespace xrun::worker
