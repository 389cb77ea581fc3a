#include "launcher/plan/extra_launchers.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "common/os/process.hpp"
#include "common/os/program_output.hpp"
#include "common/os/variables.hpp"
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

// One xrun on each node may be meant, so this ends nothing.
ExtraLaunchers warn_under_mpirun(const Environment& environment) {
  const int rank = std::max(number_in(environment, "OMPI_COMM_WORLD_RANK").value_or(-1),
                            number_in(environment, "PMI_RANK").value_or(-1));
  if (rank != 1) return {};
  return {false,
          "mpirun started xrun several times, and each runs the whole job; leave out mpirun, since "
          "xrun starts the ranks itself"};
}

}  // namespace

ExtraLaunchers check_for_extra_launchers(const Environment& environment) {
  const int tasks = number_in(environment, "SLURM_STEP_NUM_TASKS").value_or(-1);
  if (environment.contains("XRUN_RANK")) return {};
  if (tasks < 2 || !inside_slurm_step(environment)) return warn_under_mpirun(environment);
  const int task = number_in(environment, "SLURM_PROCID").value_or(-1);
  const bool is_the_task = number_in(environment, "SLURM_TASK_PID") == getpid();
  constexpr std::string_view remedy =
      "leave out srun, since xrun starts the ranks itself, or give each its own node with -H "
      "localhost:N";
  if (is_the_task && srun_was_given_xrun(environment)) {
    if (task != 0) return {.must_end = true};
    return {true, fmt::format("srun started xrun {} times, and each would run the whole job; {}",
                              tasks, remedy)};
  }
  // Task 0 may well be the only one, as under `srun --pty bash`.
  if (task != 1) return {.must_end = is_the_task && task != 0};
  return {is_the_task,
          fmt::format("this is task 1 of srun's {}, and each task that runs xrun would run the "
                      "whole job; {}",
                      tasks, remedy)};
}

}  // namespace xrun
