#pragma once

#include <list>

#include "launcher/status/live/view.hpp"
#include "rendezvous/net/link.hpp"

namespace xrun {

// Serves --follow. All who follow share one reading of the ranks, and none is taken unless somebody
// waits for it.
class Followers {
 public:
  using OnSnapshot = std::function<void(const Plan&, const Snapshot&)>;
  using TakeSnapshot = std::function<void(OnSnapshot)>;

  Followers(const EventLoop& loop, TakeSnapshot take)
      : take_(std::move(take)), pause_timer_(loop) {}

  void add(std::unique_ptr<Link> link, const FollowRequest& request);
  void job_ended(JobSummary job, const Outcome& outcome);

 private:
  struct Follower {
    std::unique_ptr<Link> link;
    FollowRequest request;
    bool is_waiting = true;
    bool is_up_to_date = false;
  };

  void serve(Follower& follower);
  void look_if_wanted();
  void take_in(const Plan& plan, const Snapshot& snapshot, Clock::time_point asked);

  TakeSnapshot take_;
  std::list<Follower> followers_;
  std::optional<std::pair<JobSummary, Outcome>> ending_;

  bool is_looking_ = false;
  Timer pause_timer_;
  Duration pause_{};
  Clock::time_point last_asked_;
  std::pair<int, int> attempt_and_size_;
  ViewMaker maker_;
  // These two are empty when they are out of date.
  std::optional<LiveView> view_;
  std::string json_;
};

// Between two readings, so that they take a small share of the job's time.
Duration pause_between_readings(int ranks, Duration last_took);

}  // namespace xrun
