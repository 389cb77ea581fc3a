#include "scheduler_adapters/sge/listing.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "common/text/text.hpp"
#include "scheduler_adapters/sge/programs.hpp"

namespace xrun {
namespace {

// qstat escapes every '<' in a value, so a tag cannot be mistaken.
std::string_view element(std::string_view xml, std::string_view name) {
  const std::string tag = fmt::format("<{}>", name);
  const size_t start = xml.find(tag);
  if (start == std::string_view::npos) return "";
  xml.remove_prefix(start + tag.size());
  return trim(xml.substr(0, xml.find('<')));
}

// "4", or "3-9:2,12".
bool includes_task(std::string_view ranges, int task) {
  const auto number = [](std::string_view text) {
    return parse_int(text, 1, INT32_MAX).value_or(1);
  };
  return !ranges.empty() && std::ranges::any_of(split(ranges, ','), [&](std::string_view range) {
    const std::vector<std::string_view> parts = split(range, ':');
    const std::vector<std::string_view> ends = split(parts.front(), '-');
    const int first = number(ends.front());
    const int step = parts.size() > 1 ? number(parts[1]) : 1;
    return first <= task && task <= number(ends.back()) && (task - first) % step == 0;
  });
}

ListedJob describe_entry(std::string_view entry, const JobAndTask& wanted) {
  const std::string_view letters = element(entry, "state");
  const std::string_view queue = element(entry, "queue_name");
  ListedJob job{.title = "SGE job " + wanted.job + (wanted.task.empty() ? "" : "." + wanted.task),
                .detail = fmt::format("state {}", letters)};
  if (queue.empty()) job.state = ListedJob::State::pending;
  if (letters.find_first_of("sST") != std::string_view::npos)
    job.state = ListedJob::State::suspended;
  if (job.state != ListedJob::State::running) return job;
  const std::string task(element(entry, "tasks"));
  job.title = "SGE job " + wanted.job + (task.empty() ? "" : "." + task);
  job.id = wanted.job;
  job.variables = {{"JOB_ID", wanted.job}, {"SGE_TASK_ID", task.empty() ? "undefined" : task}};
  job.likely_hosts = {std::string(queue.substr(queue.find('@') + 1))};
  return job;
}

}  // namespace

std::optional<JobAndTask> split_sge_job_name(std::string_view name) {
  return split_job_name(name, ".");
}

std::optional<ListedJob> find_in_qstat(std::string_view xml, const JobAndTask& wanted) {
  constexpr std::string_view entry_end = "</job_list>";
  const std::optional<int> task = parse_int(wanted.task, 0, INT32_MAX);
  std::optional<ListedJob> best;
  std::vector<std::string> running;
  for (size_t end = 0; (end = xml.find(entry_end)) != std::string_view::npos;
       xml.remove_prefix(end + entry_end.size())) {
    const std::string_view entry = xml.substr(0, end);
    const std::string_view tasks = element(entry, "tasks");
    if (element(entry, "JB_job_number") != wanted.job || (task && !includes_task(tasks, *task)))
      continue;
    ListedJob job = describe_entry(entry, wanted);
    if (job.state == ListedJob::State::running && !tasks.empty())
      running.push_back(fmt::format("{}.{}", wanted.job, tasks));
    if (!best || job.state < best->state) best = std::move(job);
  }
  if (running.size() < 2) return best;
  return ListedJob{"SGE job " + wanted.job, ListedJob::State::several_tasks, list_some(running)};
}

std::optional<ListedJob> look_up_sge_job(std::string_view name, const Environment& environment) {
  constexpr std::string_view no_such_job = "do not exist";
  const std::optional<JobAndTask> wanted = split_sge_job_name(name);
  if (!wanted) return std::nullopt;
  const std::string qstat = find_sge_program("qstat", environment);
  const auto job = list_jobs_with({qstat, "-xml", "-j", wanted->job}, environment, no_such_job);
  const std::string owner(job ? element(*job, "JB_owner") : "");
  if (owner.empty()) return std::nullopt;
  if (element(*job, "JB_uid") != std::to_string(geteuid()))
    return ListedJob{"SGE job " + wanted->job, ListedJob::State::not_ours, owner};
  // Only this form names the host of the job's script.
  const auto jobs =
      list_jobs_with({qstat, "-xml", "-s", "prs", "-u", owner}, environment, no_such_job);
  return find_in_qstat(jobs.value_or(""), *wanted);
}

}  // namespace xrun
