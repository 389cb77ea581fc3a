// What `ulimit` shows: this process's limits, and those that its children get.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

namespace xrun {

// For the start of a program's main. A limit that is too low then ends it with a message that names
// the limit, and not with a crash. Children get the original limits back.
void guard_against_low_limits(const char* program);

// Raises this process's limit on open files as far as allowed, and returns it.
// Children get the original limit back. It is cheapest before any thread has started.
size_t raise_open_file_limit();

struct SoftLimit {
  int resource = 0;
  uint64_t value = 0;
  bool may_lower = false;  // otherwise a host keeps a higher one of its own

  static auto fields(auto& m) { return std::tie(m.resource, m.value, m.may_lower); }
};

// Those that this process was started with, for ranks on other hosts.
std::vector<SoftLimit> soft_limits_to_forward();

// Children get these, as far as this host's hard limits allow. No other thread may be running.
// Returns a remark for the user if the stack stays smaller than asked.
std::string adopt_soft_limits(const std::vector<SoftLimit>& limits);

// For a child, before it execs. It makes only system calls.
void apply_limits_for_children();

}  // namespace xrun
