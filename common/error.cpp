#include "common/error.hpp"

#include <cerrno>
#include <system_error>

namespace xrun {

int status_of(const std::exception& error) {
  const auto* ours = dynamic_cast<const Error*>(&error);
  return ours != nullptr ? ours->status() : exit_status::own_failure;
}

Diagnostic diagnostic_of(const std::exception& error) {
  const auto* ours = dynamic_cast<const Error*>(&error);
  return {error.what(), ours != nullptr ? ours->cause() : Cause::other};
}

std::string errno_text(int code) {
  return std::generic_category().message(code) + (code == EMFILE ? " (see ulimit -Hn)" : "");
}

void fail_with_errno(std::string_view action) { fail("{}: {}", action, errno_text(errno)); }

void fail_to_start(std::string_view what, int code) {
  fail("cannot start a {}: {} (see ulimit -u, -v and -d, and the cgroup's pids.max)", what,
       errno_text(code));
}

}  // namespace xrun
