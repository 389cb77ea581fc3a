#include "scheduler_adapters/slurm/squeue.hpp"

#include <fmt/core.h>

#include "common/os/program_output.hpp"
#include "common/text/text.hpp"

namespace xrun {

std::optional<std::string> ask_squeue(Environment environment, std::string_view columns,
                                      Duration limit) {
  const int job = number_in(environment, "SLURM_JOB_ID").value_or(0);
  if (job == 0) return std::nullopt;
  // The user's defaults could filter the job out.
  std::erase_if(environment, [](const auto& each) { return each.first.starts_with("SQUEUE_"); });
  environment["SLURM_TIME_FORMAT"] = "%s";
  const std::vector<std::string> argv = {
      "squeue",
      "--noheader",
      "--all",
      "--states=all",
      fmt::format("--jobs={}", job),
      fmt::format("--Format={}:|", replace_all(columns, ",", ":|,"))};
  // Slurm's signal may still be on its way to this node, and then ends squeue too.
  const Clock::time_point deadline = Clock::now() + limit;
  for (int tries = 0; tries < 3 && Clock::now() < deadline; ++tries) {
    if (auto output = capture_output(argv, environment, time_until(deadline))) return output;
  }
  return std::nullopt;
}

}  // namespace xrun
