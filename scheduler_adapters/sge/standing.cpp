#include "scheduler_adapters/sge/standing.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <fstream>
#include <set>

#include "common/os/program_output.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/sge/programs.hpp"

namespace xrun {
namespace {

constexpr Duration time_for_qmaster = 5s;

std::optional<std::string> ask_qmaster(std::vector<std::string> argv,
                                       const Environment& environment) {
  argv.front() = find_sge_program(argv.front(), environment);
  return capture_output(std::move(argv), environment, time_for_qmaster);
}

std::string text_of_file(const std::string& path) {
  std::string text;
  std::ifstream file(path);
  std::getline(file, text, '\0');
  return text;
}

// What follows `label` in the first of the items that begins with it.
std::string_view value_after(std::string_view label, std::string_view items, char separator) {
  for (const std::string_view item : split(items, separator)) {
    if (item.starts_with(label)) return trim(item.substr(label.size()));
  }
  return "";
}

// "90", "0:1:30", "::90" or, with days, "1:00:00:00". Nothing for "INFINITY".
std::optional<Duration> parse_sge_time(std::string_view text) {
  constexpr Duration units[] = {24h, 1h, 1min, 1s};
  const std::vector<std::string_view> parts = split(text, ':');
  if (text.empty() || parts.size() > std::size(units)) return std::nullopt;
  Duration total = 0s;
  for (size_t i = 0; i < parts.size(); ++i) {
    const std::string_view whole = parts[i].substr(0, parts[i].find('.'));
    const std::optional<int> count = whole.empty() ? 0 : parse_int(whole, 0, INT32_MAX);
    if (!count) return std::nullopt;
    total += *count * units[std::size(units) - parts.size() + i];
  }
  return total < 24h * 365 * 60 ? std::optional(total) : std::nullopt;
}

// Each host enforces the limits of its own queue instance.
std::string queue_instances(std::string_view config, const Environment& environment) {
  std::set<std::string> all = {fmt::format("{}@{}", value_after("queue=", config, '\n'),
                                           value_after("host=", config, '\n'))};
  const std::string hosts = text_of_file(lookup(environment, "PE_HOSTFILE").value_or(""));
  for (const std::string_view line : split(hosts, '\n')) {
    const std::vector<std::string_view> columns = split_words(line);
    if (columns.size() > 2) all.emplace(columns[2]);
  }
  return join({all.begin(), all.end()}, ",");
}

// An array's tasks share one context.
std::string name_of_count(const Environment& environment) {
  const std::optional<int> task = number_in(environment, "SGE_TASK_ID");
  return task ? fmt::format("xrun_requeues_{}", *task) : "xrun_requeues";
}

std::string obstacle_in(std::string_view config) {
  static constexpr std::string_view interactive[] = {"INTERACTIVE", "QLOGIN", "QRLOGIN", "QRSH"};
  if (is_among(value_after("script_file=", config, '\n'), interactive))
    return "SGE runs a job again only if it was submitted with qsub";
  if (value_after("forbid_reschedule=", config, '\n') == "1")
    return "this cluster has FORBID_RESCHEDULE set";
  return "";
}

}  // namespace

std::optional<Duration> read_sge_run_time(std::string_view job, std::string_view queues) {
  std::optional<Duration> least;
  const auto take = [&](std::string_view text) {
    const std::optional<Duration> time = parse_sge_time(text);
    if (time && (!least || *time < *least)) least = time;
  };
  for (const char* label : {"hard resource_list:", "hard_resource_list:"}) {
    for (const char* name : {"h_rt=", "s_rt="})
      take(value_after(name, value_after(label, job, '\n'), ','));
  }
  for (const std::string_view line : split(queues, '\n')) {
    const std::vector<std::string_view> words = split_words(line);
    if (words.size() == 2 && (words[0] == "h_rt" || words[0] == "s_rt")) take(words[1]);
  }
  return least;
}

JobStanding ask_sge_for_standing(const Environment& environment) {
  // The execution daemon writes this file as it starts the job, which is when the limits begin.
  const std::string path = lookup(environment, "SGE_JOB_SPOOL_DIR").value_or("") + "/config";
  struct stat file {};
  if (!environment.contains("SGE_JOB_SPOOL_DIR") || stat(path.c_str(), &file) != 0)
    return {.why_limit_is_unknown = "the job's folder, SGE_JOB_SPOOL_DIR, cannot be read"};
  const std::string config = text_of_file(path);
  JobStanding standing{.requeue_obstacle = obstacle_in(config)};

  const std::string id = std::to_string(number_in(environment, "JOB_ID").value_or(0));
  const auto job = ask_qmaster({"qstat", "-j", id}, environment);
  const auto queues =
      job ? ask_qmaster({"qconf", "-sq", queue_instances(config, environment)}, environment) : job;
  if (!job || !queues) {
    standing.why_limit_is_unknown =
        fmt::format("{} fails here, as it does on a host that is no submit host",
                    job ? "`qconf -sq`" : "`qstat -j`");
    return standing;
  }
  standing.state = JobStanding::State::running;
  if (const std::optional<Duration> time = read_sge_run_time(*job, *queues))
    standing.limit = std::chrono::system_clock::from_time_t(file.st_mtime) + *time;
  const std::string_view context = value_after("context:", *job, '\n');
  standing.requeues =
      parse_int(value_after(name_of_count(environment) + "=", context, ','), 0, INT32_MAX - 1)
          .value_or(0);
  return standing;
}

bool count_sge_requeue(const JobStanding& standing, const Environment& environment) {
  return ask_qmaster({"qalter", "-ac",
                      fmt::format("{}={}", name_of_count(environment), standing.requeues + 1),
                      std::to_string(number_in(environment, "JOB_ID").value_or(0))},
                     environment)
      .has_value();
}

}  // namespace xrun
