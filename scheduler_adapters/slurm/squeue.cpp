#include "scheduler_adapters/slurm/squeue.hpp"

#include <fmt/core.h>

#include "common/os/program_output.hpp"
#include "common/text/text.hpp"

namespace xrun {

std::vector<std::string> squeue_command(std::string_view job, std::string_view columns) {
  return {"squeue",
          "--noheader",
          "--all",
          "--states=all",
          fmt::format("--jobs={}", job),
          fmt::format("--Format={}:|", replace_all(columns, ",", ":|,"))};
}

Environment environment_for_squeue(Environment environment) {
  // The user's defaults could filter the job out.
  std::erase_if(environment, [](const auto& each) { return each.first.starts_with("SQUEUE_"); });
  environment["SLURM_TIME_FORMAT"] = "%s";
  return environment;
}

std::optional<std::string> ask_squeue(Environment environment, std::string_view columns,
                                      Duration limit) {
  const int job = number_in(environment, "SLURM_JOB_ID").value_or(0);
  if (job == 0) return std::nullopt;
  environment = environment_for_squeue(std::move(environment));
  const std::vector<std::string> argv = squeue_command(std::to_string(job), columns);
  // Slurm's signal may still be on its way to this node, and then ends squeue too.
  const Clock::time_point deadline = Clock::now() + limit;
  for (int tries = 0; tries < 3 && Clock::now() < deadline; ++tries) {
    if (auto output = capture_output(argv, environment, time_until(deadline))) return output;
  }
  return std::nullopt;
}

}  // namespace xrun
