#pragma once

#include "agent/inspection/oom_kills.hpp"
#include "agent/process/rank_plan.hpp"
#include "common/os/background_thread.hpp"
#include "common/os/event_loop.hpp"
#include "rendezvous/protocol/job_messages.hpp"
#include "rendezvous/protocol/status_messages.hpp"

namespace xrun {

// Keeps what is worth knowing about the node's ranks in one attempt, and answers status queries.
class Inspector {
 public:
  Inspector(const EventLoop& loop, std::string job_id, int node, const std::vector<RankPlan>& plans,
            std::function<RankPhase(int rank)> phase_of,
            std::function<void(const Frame&)> to_parent);

  void rank_started(int rank, pid_t pid);
  void rank_joined(int rank);
  void rank_wrote(int rank, Stream stream, std::string_view bytes);
  // Sends ExitDetails if it failed.
  void rank_ended(int rank, ProcessEnd end);
  void answer(const StatusQuery& request);

 private:
  struct Rank {
    RankStatus status;
    Clock::time_point last_heard = Clock::now();
    Stream last_stream = Stream::out;
    std::string tails[2];  // by stream
  };

  void note(Milestone milestone);
  void send_milestones();

  EventLoop loop_;
  std::string job_id_;
  int node_;
  std::function<RankPhase(int rank)> phase_of_;
  // Tasks hold it weakly, since they may outlive the attempt.
  std::shared_ptr<std::function<void(const Frame&)>> to_parent_;
  Environment tool_environment_;
  std::map<int, Rank> ranks_;
  std::vector<std::pair<Milestone, Clock::time_point>> unsent_;
  Timer sending_;
  OomKills oom_kills_;
  BackgroundThread quick_looks_;
  BackgroundThread stack_taking_;
};

// At most `most` of them, leaving out blank ones, and what a carriage return has overwritten.
std::vector<std::string> last_lines(std::string_view text, size_t most);

}  // namespace xrun
