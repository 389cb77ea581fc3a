#include "scheduler_adapters/slurm/listing.hpp"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "common/text/text.hpp"
#include "scheduler_adapters/hosts/hostlist.hpp"
#include "scheduler_adapters/slurm/squeue.hpp"
#include "scheduler_adapters/slurm/srun.hpp"

namespace xrun {
namespace {

constexpr std::string_view no_such_job = "Invalid job id";

struct SqueueRow {
  static constexpr std::string_view columns =
      "JobID,JobArrayID,HetJobID,UserID,UserName,State,BatchFlag,BatchHost,AllocNodes,Reason";
  std::string id, name, first_component, user_id, user, state, is_batch, batch_host, submit_host,
      reason;

  ListedJob::State meaning() const {
    using State = ListedJob::State;
    static constexpr std::string_view live[] = {"RUNNING", "RESIZING", "SIGNALING"};
    static constexpr std::string_view waiting[] = {"PENDING", "CONFIGURING", "REQUEUE*", "RESV_*",
                                                   "SPECIAL_EXIT"};
    if (user_id != std::to_string(geteuid())) return State::not_ours;
    if (state == "SUSPENDED" || state == "STOPPED") return State::suspended;
    if (is_among(state, waiting)) return State::pending;
    return is_among(state, live) ? State::running : State::ended;
  }
};

// The user may be in another job, or have defaults that Slurm's commands read as options.
Environment outside_any_job(Environment environment) {
  static constexpr std::string_view dropped[] = {"SLURM_*", "SLURMD_*", "SRUN_*"};
  static constexpr std::string_view kept[] = {"SLURM_CONF*", "SLURM_CLUSTERS", "SLURM_JWT"};
  std::erase_if(environment, [](const auto& each) {
    return is_among(each.first, dropped) && !is_among(each.first, kept);
  });
  return environment;
}

std::string list_with_squeue(std::vector<std::string> argv, const Environment& environment) {
  return list_jobs_with(std::move(argv), environment_for_squeue(outside_any_job(environment)),
                        no_such_job)
      .value_or("");
}

std::vector<SqueueRow> rows_of_job(std::string_view name, const Environment& environment) {
  const std::string output =
      list_with_squeue(squeue_command(name, SqueueRow::columns), environment);
  std::vector<SqueueRow> rows;
  for (const std::string_view line : split(output, '\n')) {
    const std::vector<std::string_view> views = split(line, '|');
    const std::vector<std::string> f(views.begin(), views.end());
    if (f.size() > 9 && parse_int(f[0], 1, INT32_MAX))
      rows.push_back({f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7], f[8], f[9]});
  }
  return rows;
}

ListedJob describe_row(const SqueueRow& row, const Environment& environment) {
  ListedJob job{"Slurm job " + row.name, row.meaning(), row.state};
  if (job.state == ListedJob::State::not_ours) job.detail = row.user;
  if (row.state == "PENDING" && job.state == ListedJob::State::pending)
    job.detail = row.reason == "None" ? "" : row.reason;
  if (job.state != ListedJob::State::running) return job;
  job.id = row.id;
  job.variables = {{"SLURM_JOB_ID", row.id}};
  job.has_components = row.first_component == row.id;
  // salloc runs its command where it was called, or else in a step.
  if (row.is_batch == "0") job.host_outside = row.submit_host;
  job.likely_hosts = {row.is_batch == "0" ? row.submit_host : row.batch_host};
  add_hosts_of_steps(list_with_squeue({"squeue", "--noheader", "--all", "--steps",
                                       "--jobs=" + row.id, "--format=%i|%N|%j"},
                                      environment),
                     job);
  return job;
}

}  // namespace

std::optional<JobAndTask> split_slurm_job_name(std::string_view name) {
  return split_job_name(name, "_+");
}

std::optional<ListedJob> look_up_slurm_job(std::string_view name, const Environment& environment) {
  if (!split_slurm_job_name(name)) return std::nullopt;
  std::vector<SqueueRow> rows = rows_of_job(name, environment);
  if (!rows.empty() && parse_int(rows.front().first_component, 1, INT32_MAX)) {
    // The first component has the script.
    rows = rows_of_job(std::string(rows.front().first_component), environment);
    std::erase_if(rows, [](const SqueueRow& row) { return row.id != row.first_component; });
  }
  if (rows.empty()) return std::nullopt;

  std::ranges::stable_sort(rows, {}, [](const SqueueRow& row) {
    return std::tuple(row.meaning(), row.name.size(), row.name);
  });
  std::vector<std::string> running;
  for (const SqueueRow& row : rows) {
    if (row.meaning() == ListedJob::State::running) running.push_back(row.name);
  }
  if (running.size() < 2) return describe_row(rows.front(), environment);
  return ListedJob{"Slurm job " + std::string(name), ListedJob::State::several_tasks,
                   list_some(running)};
}

void add_hosts_of_steps(std::string_view steps, ListedJob& job) {
  static constexpr std::string_view without_launcher[] = {"batch", "extern", "xrun-agent",
                                                          "xrun-signals", "xrun-status"};
  std::vector<std::string> others;
  std::set<std::string> seen(job.likely_hosts.begin(), job.likely_hosts.end());
  for (const std::string_view line : split(steps, '\n')) {
    const std::vector<std::string_view> row = split(line, '|');
    if (row.size() < 3 || row[1].empty() || is_among(row[2], without_launcher)) continue;
    const std::vector<std::string> hosts = expand_hostlist(row[1], "squeue");
    if (seen.insert(hosts.front()).second) job.likely_hosts.push_back(hosts.front());
    others.insert(others.end(), hosts.begin(), hosts.end());
  }
  for (const std::string& host : others) {
    if (host == job.host_outside) job.host_outside.clear();
    if (seen.insert(host).second) job.other_hosts.push_back(host);
  }
}

StartCommand step_beside_job(const ListedJob& job, const std::string& host,
                             const std::vector<std::string>& argv, const Environment& environment) {
  std::vector<std::string> srun = one_task_per_node(1);
  // Before Slurm 22.05, --overlap shares only CPUs. These take no GPU or memory from other steps.
  srun.insert(srun.end(), {"--jobid=" + job.id, "--nodelist=" + host, "--overlap", "--gres=none",
                           "--mem=0", "--job-name=xrun-status"});
  if (job.has_components) srun.emplace_back("--het-group=0");
  srun.insert(srun.end(), argv.begin(), argv.end());
  return {.name = "srun",
          .argv = std::move(srun),
          .environment = outside_any_job(environment),
          .cancel_signal = SIGTERM};
}

}  // namespace xrun
