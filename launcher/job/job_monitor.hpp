#pragma once

#include "launcher/io/console.hpp"
#include "launcher/job/report_recorder.hpp"
#include "launcher/job/silence_watch.hpp"
#include "launcher/job/supervisor.hpp"
#include "launcher/startup/startup.hpp"
#include "launcher/status/live/followers.hpp"
#include "launcher/status/server.hpp"
#include "launcher/status/snapshot.hpp"

namespace xrun {

// Looks on while a job runs, and decides nothing: keeps the timeline, answers --status, shows a
// slow start, and hints at a job that has gone idle.
class JobMonitor {
 public:
  JobMonitor(const EventLoop& loop, const Plan& plan, const Environment& environment,
             const Startup& startup, Console& console, Supervisor& supervisor);

  // The plan must last until the next attempt begins.
  void attempt_began(const Plan& plan);
  void spawn_began(const Plan& plan);
  // Only the first call for an attempt counts.
  void attempt_ended();
  // Sees every frame from the tree. True if the frame was for it alone.
  bool hear(const Frame& frame);
  // For output that another xrun has printed.
  void note_output() { silence_.end_silence(); }

  // Those with ranks that have not been heard to start.
  std::vector<int> nodes_yet_to_start() const;

  // Says what --status --stacks would. It calls back within a query's deadline, written or not.
  void show_ranks(const Callback& then);

  // These three are for --report-html, and do nothing without it. See ReportRecorder.
  void note_message(const Diagnostic& message);
  bool keeps_back(const Frame& frame, const Callback& release);
  History take_history();

  // Tells those who follow the job. Only the first call counts.
  void job_ended();
  Timeline finish();

 private:
  using OnStatuses = SilenceWatch::OnStatuses;

  JobState& state() const { return supervisor_.state(); }
  JobSummary summary() const;
  Outcome outcome() const;
  bool hear(int spawn, const Frame& frame);
  AttemptRecord& record_of(int spawn);
  std::vector<JobState*> live_spawns() const;
  void query_status(const StatusQuery& query, const OnStatuses& on_statuses);
  void query_world(JobState& world, const StatusQuery& query, const OnStatuses& on_statuses);
  void take_snapshot(const StatusQuery& query,
                     const std::function<void(const Snapshot&)>& on_taken);
  void answer(const StatusRequest& request, const StatusServer::Reply& reply);
  std::string progress() const;
  void show_progress(Duration pause);

  EventLoop loop_;
  const Plan* plan_;
  const Startup& startup_;
  Console& console_;
  Supervisor& supervisor_;
  Timeline timeline_;
  std::optional<ReportRecorder> recorder_;
  bool in_attempt_ = false;
  Followers followers_;
  std::optional<StatusServer> server_;
  // Status queries under way. The end of an attempt would take them with it, unanswered.
  std::map<uint64_t, std::pair<int, OnStatuses>> queries_;  // each with its spawn
  uint64_t last_query_ = 0;

  Timer progress_timer_;
  std::string progress_shown_;

  SilenceWatch silence_;
};

}  // namespace xrun
