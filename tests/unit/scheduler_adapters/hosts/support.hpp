#pragma once

#include <fmt/core.h>
#include <sys/mman.h>

#include <string>
#include <string_view>
#include <vector>

#include "common/error.hpp"
#include "common/os/fd.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/hosts/allocation.hpp"

namespace xrun {

// A file that has a path and leaves nothing on disk.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view content) : fd_(memfd_create("hosts", MFD_CLOEXEC)) {
    if (write_all(fd_.get(), content) != 0) fail_with_errno("cannot write a test file");
  }
  std::string path() const { return fmt::format("/proc/self/fd/{}", fd_.get()); }

 private:
  Fd fd_;
};

// "a:2 ana@b:1"
inline std::string summary(const Allocation& allocation) {
  std::vector<std::string> hosts;
  hosts.reserve(allocation.hosts.size());
  for (const Host& host : allocation.hosts) {
    hosts.push_back(
        fmt::format("{}{}{}:{}", host.user, host.user.empty() ? "" : "@", host.name, host.slots));
  }
  return join(hosts, " ");
}

// The message with which `read` refuses its input. Empty if it does anything else.
template <typename Read>
std::string refusal(const Read& read) {
  try {
    read();
  } catch (const Error& error) {
    if (error.status() == exit_status::bad_input) return error.what();
  }
  return {};
}

}  // namespace xrun
