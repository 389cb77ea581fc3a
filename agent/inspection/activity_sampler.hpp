#pragma once

#include "agent/inspection/libxrun_meters.hpp"
#include "common/os/event_loop.hpp"
#include "rendezvous/protocol/job_messages.hpp"
#include "rendezvous/status/activity.hpp"

namespace xrun {

// The time between samples. It grows with the job's age and size, and with the node's ranks.
Duration sampling_interval(Duration age, int job_size, int local_size);

// Sends the Activity of one world's ranks on this node. It lists no processes, and so is cheap.
class ActivitySampler {
 public:
  struct Handlers {
    // Each rank's phase, its program's pid, and its meter of the watched libraries.
    std::function<std::vector<RankStatus>()> glance;
    std::function<LibxrunMeters::Clients()> libxrun_clients;
    std::function<void(const Frame&)> to_parent;
  };

  ActivitySampler(const EventLoop& loop, std::string job_id, int job_size, int local_size,
                  Handlers handlers);

  void rank_wrote(int rank, Stream stream, std::string_view bytes);
  void rank_ended(int rank) { ranks_[rank].ended = age(); }
  // Sends the rest.
  void finish();

 private:
  struct Rank {
    Doing doing = Doing::before_init;
    Duration watched_wait{};  // at the last sample
    std::optional<Duration> ended;
    std::string output;
    std::optional<Stream> open_line;
  };

  Duration age() const { return std::chrono::duration_cast<Duration>(Clock::now() - began_); }
  void schedule();
  void sample();

  int job_size_;
  int local_size_;
  Handlers handlers_;
  Clock::time_point began_ = Clock::now();
  Duration sampled_{};
  std::map<int, Rank> ranks_;
  LibxrunMeters libxrun_;
  Timer timer_;
};

}  // namespace xrun
