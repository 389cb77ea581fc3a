#pragma once

#include <list>

#include "launcher/plan/options.hpp"
#include "launcher/status/client/local_launchers.hpp"
#include "launcher/status/client/remote_launchers.hpp"

namespace xrun {

// Finds the launcher that --status names: on this host, or else wherever a scheduler has its job.
class JobSearch {
 public:
  struct Found {
    Launchers& launchers;
    JobSummary job;
  };

  JobSearch(const EventLoop& loop, const Options& options, const Environment& environment);
  JobSearch(const JobSearch&) = delete;
  JobSearch& operator=(const JobSearch&) = delete;
  // Runs the loop until what it has started has ended.
  ~JobSearch();

  // Runs the loop. Throws, with the bad-input status if there is no such launcher or are several.
  Found find();

  // "; Slurm job 7 has ended (TIMEOUT)", for a launcher that has gone. It may be empty.
  std::string what_became_of_job() const;

 private:
  std::optional<std::string> ask_schedulers();
  void search_job();
  void search_hosts(const std::vector<std::string>& hosts);
  std::deque<StartCommand> ways_to(const std::string& host) const;
  bool may_go_inside() const;
  std::vector<Found> all_found();
  Found the_only(const std::vector<Found>& found) const;
  [[noreturn]] void explain_absence() const;

  EventLoop loop_;
  const Options& options_;
  const Environment& environment_;
  // JOB is NAME, or NAME/LAUNCHER for one of several in a scheduler's job.
  std::string name_;
  std::string launcher_name_;

  const Scheduler* scheduler_ = Scheduler::none;
  ListedJob job_;
  std::optional<LocalLaunchers> here_;
  AgentProcesses processes_;
  RemoteLaunchers::Context context_;
  std::list<RemoteLaunchers> elsewhere_;
  size_t hosts_left_out_ = 0;
};

}  // namespace xrun
