#pragma once

#include "common/os/background_thread.hpp"
#include "common/os/event_loop.hpp"
#include "launcher/plan/options.hpp"
#include "launcher/time_limit/countdown.hpp"
#include "launcher/time_limit/requeue.hpp"

namespace xrun {

// Carries out --checkpoint-signal and --requeue. With neither, it does nothing and asks nobody.
class TimeLimit {
 public:
  using Say = std::function<void(const std::string&)>;

  struct Handlers {
    Say say;
    std::function<void(const Frame&)> broadcast;
    // They have been launched, and the attempt has neither failed nor finished.
    std::function<bool()> ranks_are_at_work;
    // They are gone or going, and the job means to start them again.
    std::function<bool()> awaits_restart;
    std::function<bool(int signal)> has_killed_a_rank;  // in this attempt
    std::function<void(const std::string& reason)> rule_out_restarts;
    std::function<void(int status, const std::string& text)> end_job;
  };

  TimeLimit(const EventLoop& loop, const Options& options, const Environment& environment,
            Handlers handlers);

  // When --timeout begins.
  void begin();
  void attempt_began();
  void attempt_ended();
  // For a signal that tells xrun to end.
  void interrupted(int signal);

  // Once the ranks have been warned, one that fails must not cut the others' checkpoint short. So
  // their Stop is kept until their time is up, or release_stop() is called. True if it was kept.
  bool keeps_back(const Frame& frame);
  void release_stop();
  bool has_warned_ranks() const { return since_warning_.has_value(); }

  // What the other nodes' xruns are to exit with.
  int status_for_members(int status) const;

  // These two block, and are called in this order once the loop has stopped and the ranks' output
  // is written. Each gives xrun's exit status. A requeue may end the process.
  int settle(int status, const Say& say);
  int requeue(int status, const Say& say);
  // After settle(). A rank may exit with the same status by itself.
  bool requeues() const { return is_to_requeue_ || has_requeued_; }

 private:
  struct Limit {
    Duration left;
    std::string name;
  };

  bool is_wanted() const { return options_.checkpoint_signal != 0 || options_.requeue; }
  bool will_requeue() const { return options_.requeue && standing_.requeue_obstacle.empty(); }
  bool has_work() const { return options_.checkpoint_signal != 0 || will_requeue(); }
  std::string job_name() const;
  std::optional<Duration> lead() const;
  std::optional<Limit> nearest_limit() const;
  RunHistory history() const;
  JobStanding ask() const;
  void ask_in_background();
  void note(JobStanding standing);
  void take_standing(JobStanding standing);
  void remark_on_first_answer(const Say& say) const;
  void review();
  Duration count_down(const Limit& limit);
  void warn_ranks(const Limit& limit);
  void withdraw_warning();
  void stop_ranks(const Limit& limit);
  void requeue_if_evicted();

  EventLoop loop_;
  const Options& options_;
  const Environment& environment_;
  const Scheduler& scheduler_;
  Handlers handlers_;

  JobStanding standing_;  // with the last limit that was known
  bool has_asked_ = false;
  Clock::time_point began_;
  Clock::time_point ranks_began_;
  int attempts_ = 0;
  RunHistory history_;
  std::optional<Countdown> since_warning_;
  bool has_told_of_short_lead_ = false;
  bool has_stopped_ranks_ = false;
  bool may_keep_stop_ = true;
  std::optional<Frame> kept_stop_;
  bool has_requeued_ = false;
  bool is_to_requeue_ = false;

  BackgroundThread thread_;
  Timer timer_;
  Timer kill_timer_;
};

}  // namespace xrun
