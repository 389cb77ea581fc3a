#include "scheduler_adapters/interface/listed_job.hpp"

#include "common/error.hpp"
#include "common/os/program_output.hpp"
#include "common/text/text.hpp"

namespace xrun {

std::optional<JobAndTask> split_job_name(std::string_view name, std::string_view separators) {
  const size_t separator = name.find_first_of(separators);
  const std::optional<int> job = parse_int(name.substr(0, separator), 1, INT32_MAX);
  if (!job) return std::nullopt;
  if (separator == std::string_view::npos) return JobAndTask{std::to_string(*job)};
  const std::optional<int> task = parse_int(name.substr(separator + 1), 0, INT32_MAX);
  if (!task) return std::nullopt;
  return JobAndTask{std::to_string(*job), std::to_string(*task)};
}

std::optional<std::string> list_jobs_with(std::vector<std::string> argv, Environment environment,
                                          std::string_view no_such_job) {
  const std::string name = argv.front().substr(argv.front().rfind('/') + 1);
  ProgramOutcome outcome =
      run_program({.argv = std::move(argv), .environment = std::move(environment)},
                  {time_to_list_jobs, 64 << 20});
  if (!outcome.end) fail("{} did not answer in {}", name, format_duration(time_to_list_jobs));
  if (outcome.errors.find(no_such_job) != std::string::npos) return std::nullopt;
  outcome.throw_if_failed(name);
  return std::move(outcome.output);
}

}  // namespace xrun
