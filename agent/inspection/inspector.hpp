#pragma once

#include "agent/inspection/activity_sampler.hpp"
#include "agent/inspection/oom_kills.hpp"
#include "agent/inspection/output_tail.hpp"
#include "agent/inspection/usage/gpu_use.hpp"
#include "agent/inspection/usage/slow_reading.hpp"
#include "agent/inspection/watched_calls.hpp"
#include "agent/process/rank_plan.hpp"
#include "common/os/background_thread.hpp"
#include "common/os/event_loop.hpp"
#include "rendezvous/protocol/job_messages.hpp"
#include "rendezvous/status/status_messages.hpp"

namespace xrun {

// Keeps what is worth knowing about the node's ranks in one attempt, and answers status queries.
class Inspector {
 public:
  // What the references name outlives the inspector.
  struct Context {
    const EventLoop& loop;
    const Launch& launch;
    std::string job_id;
    std::string socket_name;
    int job_size = 0;
    int node = 0;
    std::function<RankPhase(int rank)> phase_of;
    std::function<LibxrunMeters::Clients()> libxrun_clients;
    std::function<void(const Frame&)> to_parent;
    Callback on_alarm;
    std::function<void(Fd)> on_debugger;
    std::function<void(int rank, pid_t)> on_stopped_by_tracer;
    std::function<bool(int rank)> is_in_debugger;
  };
  using OnSummary = std::function<void(CallSummary)>;

  Inspector(Context context, const std::vector<RankPlan>& plans);

  void rank_started(int rank, pid_t pid);
  void rank_joined(int rank);
  void rank_wrote(int rank, Stream stream, std::string_view bytes);
  // Sends ExitDetails if it failed or is hidden.
  void rank_ended(int rank, ProcessEnd end);
  void answer(const StatusQuery& request);
  void answer(const CallQuery& request, const OnSummary& on_summary);
  void pause_deadlines(bool pauses) { calls_.pause(pauses); }
  // Once the ranks have ended.
  CallSummary last_calls();
  void send_last_activity();

 private:
  struct Rank {
    RankStatus status;
    Environment gpu_variables;
    Clock::time_point last_heard = Clock::now();
    OutputTail tail;
  };

  void note(Milestone milestone);
  void send_milestones();
  std::vector<RankStatus> phases() const;
  std::vector<RankStatus> glance();
  // All that the agent knows without reading /proc.
  StatusReply look(std::map<int, pid_t>& callers);
  void look_closely(const StatusQuery& request, std::function<void(StatusReply)> on_reply);
  void add_usage(std::vector<RankStatus>& statuses);

  Context context_;
  // Tasks hold it weakly, since they may outlive the attempt.
  std::shared_ptr<char> alive_ = std::make_shared<char>();
  Environment tool_environment_;
  std::map<int, Rank> ranks_;
  std::vector<std::pair<Milestone, Clock::time_point>> unsent_;
  Timer sending_;
  OomKills oom_kills_;
  WatchedCalls calls_;
  std::optional<ActivitySampler> sampler_;
  BackgroundThread quick_looks_;
  BackgroundThread stack_taking_;
  SlowReading<std::map<int, int64_t>> helpers_memory_{context_.loop};
  SlowReading<std::map<int, GpuUse>> gpu_use_{context_.loop};
};

}  // namespace xrun
