#include "scheduler_adapters/slurm/extra_launchers.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "common/os/environment.hpp"
#include "common/os/program_output.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/slurm/allocation.hpp"

namespace xrun {
namespace {

// A shell that runs xrun in one task alone may exec it, so the process id proves nothing. But a
// step is named after srun's command.
bool srun_was_given_xrun(const Environment& environment) {
  const std::string step = fmt::format("{}.{}", number_in(environment, "SLURM_JOB_ID").value_or(-1),
                                       number_in(environment, "SLURM_STEP_ID").value_or(-1));
  const auto output = capture_output({"scontrol", "show", "step", step}, environment, 10s);
  const std::string own_name = fmt::format("Name={}", program_invocation_short_name);
  return !output || std::ranges::count(split_words(*output), own_name) > 0;
}

}  // namespace

std::optional<ExtraLaunchers> find_launchers_in_step(const Environment& environment) {
  const int tasks = number_in(environment, "SLURM_STEP_NUM_TASKS").value_or(-1);
  if (tasks < 2 || !inside_slurm_step(environment)) return std::nullopt;
  const int task = number_in(environment, "SLURM_PROCID").value_or(-1);
  const bool is_the_task = number_in(environment, "SLURM_TASK_PID") == getpid();
  constexpr std::string_view remedy =
      "leave out srun, since xrun starts the ranks itself, or give each its own node with -H "
      "localhost:N, or join them into one job with --nnodes and --rdzv-endpoint";
  if (is_the_task && srun_was_given_xrun(environment)) {
    if (task != 0) return ExtraLaunchers{.must_end = true};
    return ExtraLaunchers{
        true, fmt::format("srun started xrun {} times, and each would run the whole job; {}", tasks,
                          remedy)};
  }
  // Task 0 may well be the only one, as under `srun --pty bash`.
  if (task != 1) return ExtraLaunchers{.must_end = is_the_task && task != 0};
  return ExtraLaunchers{
      is_the_task,
      fmt::format("this is task 1 of srun's {}, and each task that runs xrun would run the "
                  "whole job; {}",
                  tasks, remedy)};
}

}  // namespace xrun
