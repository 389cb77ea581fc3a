#pragma once

#include "launcher/io/console.hpp"
#include "launcher/job/job_state.hpp"
#include "launcher/job/silence_watch.hpp"
#include "launcher/job/startup.hpp"
#include "launcher/status/server.hpp"

namespace xrun {

// Looks on while a job runs, and decides nothing: keeps the timeline, answers --status, shows a
// slow start, and hints at a job that has gone idle.
class JobMonitor {
 public:
  // `state` gives that of the current attempt.
  JobMonitor(const EventLoop& loop, const Plan& plan, const Environment& environment,
             const Startup& startup, Console& console, std::function<JobState&()> state);

  // The plan must last until the next attempt begins.
  void attempt_began(const Plan& plan);
  // Only the first call for an attempt counts.
  void attempt_ended();
  // Sees every frame from the tree. True if the frame was for it alone.
  bool hear(const Frame& frame);

  // Those with ranks that have not been heard to start.
  std::vector<int> nodes_yet_to_start() const;

  // Says what --status --stacks would. It calls back within a query's deadline, written or not.
  void show_ranks(const Callback& then);

  Timeline finish();

 private:
  using OnStatuses = SilenceWatch::OnStatuses;

  JobSummary summary() const;
  Outcome outcome() const;
  void query_status(bool stacks, const OnStatuses& on_statuses);
  void answer(const StatusRequest& request, const StatusServer::Reply& reply);
  std::string progress() const;
  void show_progress(Duration pause);

  EventLoop loop_;
  const Plan* plan_;
  const Startup& startup_;
  Console& console_;
  std::function<JobState&()> state_;
  Timeline timeline_;
  bool in_attempt_ = false;
  std::optional<StatusServer> server_;
  // Status queries under way. The end of an attempt would take them with it, unanswered.
  std::map<uint64_t, OnStatuses> queries_;
  uint64_t last_query_ = 0;

  Timer progress_timer_;
  std::string progress_shown_;

  SilenceWatch silence_;
};

}  // namespace xrun
