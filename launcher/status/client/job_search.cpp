#include "launcher/status/client/job_search.hpp"

#include <algorithm>
#include <filesystem>

#include "common/text/text.hpp"
#include "launcher/io/launcher_signals.hpp"
#include "launcher/plan/this_machine.hpp"
#include "launcher/status/snapshot.hpp"
#include "scheduler_adapters/hosts/folded_hosts.hpp"
#include "scheduler_adapters/hosts/names.hpp"
#include "scheduler_adapters/ssh/ssh_starter.hpp"

namespace xrun {
namespace {

constexpr size_t most_hosts_at_once = 16;
constexpr Duration time_to_reach_host = 15s;
constexpr Duration time_for_relays_to_end = 2s;

void tell(const std::string& text) { write_all(STDERR_FILENO, as_message(text)); }

bool is_called(const JobSummary& job, const std::string& name) {
  return name == job.id || name == job.scheduler_job || name == std::to_string(job.pid);
}

// A whole id of any kind wins over the beginning of one.
std::vector<JobSummary> named(std::vector<JobSummary> jobs, const std::string& name) {
  const auto is_exactly = [&](const JobSummary& job) { return is_called(job, name); };
  const bool exact = !name.empty() && std::ranges::any_of(jobs, is_exactly);
  std::erase_if(jobs, [&](const JobSummary& job) {
    return exact ? !is_exactly(job) : !job.id.starts_with(name);
  });
  return jobs;
}

std::string why_it_has_no_launcher(const ListedJob& job) {
  const std::string detail = job.detail.empty() ? "" : " (" + job.detail + ")";
  switch (job.state) {
    case ListedJob::State::pending: return job.title + " has not started" + detail;
    case ListedJob::State::suspended: return job.title + " is suspended";
    case ListedJob::State::ended: return job.title + " has ended" + detail;
    case ListedJob::State::not_ours:
      return fmt::format("{} belongs to {}, and only its user may look", job.title, job.detail);
    case ListedJob::State::several_tasks:
      return fmt::format("{} is an array; name one of its tasks: {}", job.title, job.detail);
    default: return "";
  }
}

// The others are not asked.
const Scheduler* chosen_scheduler(StartMethod method) {
  for (const Scheduler* each : all_schedulers()) {
    if (each->traits.starter.make != nullptr && start_method_of(*each) == method) return each;
  }
  return nullptr;
}

}  // namespace

JobSearch::JobSearch(const EventLoop& loop, const Options& options, const Environment& environment)
    : loop_(loop),
      options_(options),
      environment_(environment),
      name_(options.status_job.value_or("")),
      processes_(loop),
      context_{.loop = loop,
               .processes = processes_,
               .time_to_start =
                   options.start_timeout_is_chosen ? options.start_timeout : time_to_reach_host,
               .say = tell} {
  if (const size_t slash = name_.find('/'); slash != std::string::npos && slash > 0) {
    launcher_name_ = name_.substr(slash + 1);
    name_.erase(slash);
  }
}

JobSearch::~JobSearch() {
  for (RemoteLaunchers& host : elsewhere_) host.hang_up();
  bool is_done = false;
  processes_.wind_up(time_for_relays_to_end, [&] {
    is_done = true;
    loop_.stop();
  });
  while (!is_done) loop_.run();
}

JobSearch::Found JobSearch::find() {
  std::vector<JobSummary> local = named(find_launchers(), name_);
  if (chosen_scheduler(options_.start_method) != nullptr && !name_.empty()) local.clear();
  here_.emplace(loop_, std::move(local));
  const bool is_settled =
      name_.empty() || (!all_found().empty() && is_called(here_->jobs.front(), name_));
  const std::optional<std::string> objection = is_settled ? "" : ask_schedulers();
  if (!objection) search_job();
  const std::vector<Found> found = all_found();
  if (!found.empty()) return the_only(found);
  if (!objection) explain_absence();
  if (!objection->empty()) refuse_input("{}", *objection);
  refuse_input(
      "you have no job {}on {}; give a Slurm or SGE job's id, or ask on the host where "
      "xrun was started",
      name_.empty() ? "" : quote(*options_.status_job) + " ", here_->host);
}

// Nothing if one of them runs the job. Otherwise why not, which is empty if none could be asked.
std::optional<std::string> JobSearch::ask_schedulers() {
  if (options_.start_method == StartMethod::local) return "";
  const Scheduler* const chosen = chosen_scheduler(options_.start_method);
  std::vector<std::string> objections;
  std::vector<std::string> absences;
  for (const Scheduler* each : all_schedulers()) {
    if ((chosen != nullptr && each != chosen) || !each->may_know_job(name_, environment_)) continue;
    std::optional<ListedJob> job;
    try {
      job = each->look_up_job(name_, environment_);
      if (!job) absences.push_back(fmt::format("{} lists none", each->traits.title));
    } catch (const Error& error) {
      absences.emplace_back(error.what());
    }
    if (!job) continue;
    if (job->state != ListedJob::State::running) {
      objections.push_back(why_it_has_no_launcher(*job));
    } else if (scheduler_ == Scheduler::none) {
      scheduler_ = each;
      job_ = std::move(*job);
    } else {
      refuse_input("{} and {} are both yours; add --launcher {} or --launcher {}", job_.title,
                   job->title, scheduler_->traits.name, each->traits.name);
    }
  }
  if (scheduler_ != Scheduler::none) return std::nullopt;
  if (!objections.empty() || absences.empty()) return join(objections, "; ");
  return fmt::format("you have no job {} on {}; {}", quote(name_), here_->host,
                     join(absences, "; "));
}

void JobSearch::search_job() {
  here_.emplace(loop_, find_launchers_in(job_.id, job_.variables));
  if (!all_found().empty()) return;
  for (const std::string& remark : options_.remarks) tell(remark);
  context_.search = {job_.id, job_.variables};
  const LauncherSignals signals(loop_, LauncherSignals::before_the_job());
  search_hosts(job_.likely_hosts);
  if (all_found().empty()) search_hosts(job_.other_hosts);
}

void JobSearch::search_hosts(const std::vector<std::string>& hosts) {
  ThisMachine this_machine(environment_);
  size_t started = 0;
  for (const std::string& host : hosts) {
    check_host_name(host);
    if (this_machine.is({.name = host})) continue;
    if (started == most_hosts_at_once) {
      ++hosts_left_out_;
      continue;
    }
    elsewhere_.emplace_back(context_, host, ways_to(host));
    ++started;
  }
  if (started == 0) return;
  context_.on_settled = after_calls(started, [this] { loop_.stop(); });
  loop_.run();
}

// A view may be left open for days, on a login node where long processes get killed.
bool JobSearch::may_go_inside() const {
  if (options_.start_method != StartMethod::automatic)
    return chosen_scheduler(options_.start_method) != nullptr;
  return !options_.follow || !scheduler_->traits.ends_job_with_killed_task;
}

std::deque<StartCommand> JobSearch::ways_to(const std::string& host) const {
  const std::filesystem::path agent = options_.agent_path.value_or(agent_beside_this_program());
  const std::vector<std::string> relay = {std::filesystem::absolute(agent).parent_path() / "xrun",
                                          std::string(relay_flag)};
  const bool is_inside = host != job_.host_outside;
  std::deque<StartCommand> ways;
  if (!is_inside || chosen_scheduler(options_.start_method) == nullptr)
    ways.push_back(remote_command({.name = host}, relay, environment_, options_.ssh));
  if (is_inside && may_go_inside()) {
    ways.insert(scheduler_->traits.ends_job_with_killed_task ? ways.end() : ways.begin(),
                scheduler_->command_inside(job_, host, relay, environment_));
  }
  return ways;
}

std::vector<JobSearch::Found> JobSearch::all_found() {
  std::vector<Found> found;
  const auto add = [&](Launchers& host) {
    for (JobSummary& job : named(host.jobs, launcher_name_))
      found.push_back({host, std::move(job)});
  };
  add(*here_);
  std::ranges::for_each(elsewhere_, add);
  return found;
}

JobSearch::Found JobSearch::the_only(const std::vector<Found>& found) const {
  if (found.size() == 1) return found.front();
  std::vector<JobSummary> jobs;
  for (const auto& [host, job] : found) {
    jobs.push_back(job);
    if (&host != &*here_) jobs.back().id.insert(0, name_ + "/");
  }
  refuse_input("{}; name one of these:\n{}",
               !name_.empty()    ? quote(*options_.status_job) + " fits several jobs"
               : options_.follow ? "--follow takes one job"
                                 : "--stacks takes one job",
               join(job_table(jobs), "\n"));
}

void JobSearch::explain_absence() const {
  std::vector<std::string> searched;
  if (elsewhere_.empty()) searched.push_back(here_->host);
  for (const RemoteLaunchers& host : elsewhere_) {
    searched.push_back(host.host);
    if (host.was_reached()) continue;
    const bool held_back = options_.start_method == StartMethod::automatic && !may_go_inside();
    fail("cannot look for xrun on {}, in {}:\n  {}{}", host.host, job_.title,
         join(host.failures(), "\n  "),
         held_back
             ? fmt::format("\n  --launcher {} would follow it through {}, but {} ends the job if "
                           "that is killed",
                           scheduler_->traits.name, scheduler_->traits.starter.name,
                           scheduler_->traits.title)
             : "");
  }
  refuse_input(
      "{} is running, but has no xrun {}on {} now{}", job_.title,
      launcher_name_.empty() ? "" : quote(launcher_name_) + " ", fold_hosts(searched),
      hosts_left_out_ == 0 ? "" : fmt::format("; {} more were not searched", hosts_left_out_));
}

std::string JobSearch::what_became_of_job() const {
  try {
    const std::optional<ListedJob> job = scheduler_->look_up_job(name_, environment_);
    const std::string why = job ? why_it_has_no_launcher(*job) : "";
    return why.empty() ? "" : "; " + why;
  } catch (const Error&) {
    return "";
  }
}

}  // namespace xrun
