#pragma once

#include <string>
#include <vector>

#include "common/os/environment.hpp"
#include "common/text/duration.hpp"

namespace xrun {

// For each command that looks a job up.
inline constexpr Duration time_to_list_jobs = 10s;

// What a scheduler tells of a job, to somebody outside it.
struct ListedJob {
  enum class State { running, pending, suspended, ended, not_ours, several_tasks };

  std::string title;  // "Slurm job 123_4"
  State state = State::running;
  // In the scheduler's words, why it is pending or how it ended; or its user; or its tasks' names.
  std::string detail;

  // The rest is known only while it runs.
  std::string id;         // as Scheduler::job_id gives it inside
  Environment variables;  // by which its processes can be told from other jobs'
  // Where its script or shell runs, and the first host of anything that those have started.
  std::vector<std::string> likely_hosts;
  std::vector<std::string> other_hosts;  // on which xrun may have been started too
  std::string host_outside;              // among the likely ones, but not allocated to it
  bool has_components = false;
};

// "123_4" is {"123", "4"}, if '_' is among the separators.
struct JobAndTask {
  std::string job;
  std::string task;
};
// Nothing unless they are numbers, so what passes is safe as an argument.
std::optional<JobAndTask> split_job_name(std::string_view name, std::string_view separators);

// Runs a scheduler's command and gives its output, or nothing if it fails with the words
// `no_such_job`. Throws if it fails otherwise.
std::optional<std::string> list_jobs_with(std::vector<std::string> argv, Environment environment,
                                          std::string_view no_such_job);

}  // namespace xrun
