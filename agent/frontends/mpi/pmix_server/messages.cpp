#include "agent/frontends/mpi/pmix_server/messages.hpp"

#include <climits>

#include "common/text/text.hpp"

namespace xrun {

std::string job_name(const Launch& launch) {
  return fmt::format("xrun-{}-{}", launch.mpi_secret, launch.attempt);
}

// Open MPI 5 numbers a job's worlds by what follows the '@'. It would otherwise go by a hash of 16
// bits, and confuse some.
std::string namespace_of(const std::string& job_name, int spawn) {
  return spawn == 0 ? job_name : fmt::format("{}@{}", job_name, spawn);
}

std::optional<int> spawn_named(const std::string& job_name, std::string_view name) {
  if (name == job_name) return 0;
  if (!name.starts_with(job_name + '@')) return std::nullopt;
  return parse_int(name.substr(job_name.size() + 1), 1, INT_MAX);
}

}  // namespace xrun
