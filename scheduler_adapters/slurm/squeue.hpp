#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/os/environment.hpp"
#include "common/text/duration.hpp"

namespace xrun {

// Blocks for up to `limit`. The job's row, with '|' after each of the `columns`, which have commas
// between them. Times are seconds since 1970. One id can stand for a whole array or heterogeneous
// job, and bring a row for each part. Nothing if Slurm does not answer.
std::optional<std::string> ask_squeue(Environment environment, std::string_view columns,
                                      Duration limit);

// What that runs.
std::vector<std::string> squeue_command(std::string_view job, std::string_view columns);
Environment environment_for_squeue(Environment environment);

}  // namespace xrun
