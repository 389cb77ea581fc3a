#pragma once

#include "common/os/event_loop.hpp"
#include "launcher/status/idleness.hpp"
#include "launcher/status/stack_comparison.hpp"

namespace xrun {

// Looks at a job that has long printed nothing, and says if it is idle or if one rank stands out.
// A job that prints is never asked, and a quiet one once in each interval.
class SilenceWatch {
 public:
  using OnStatuses = std::function<void(const RankStatuses&)>;
  struct Handlers {
    std::function<const Plan&()> plan;
    // Ranks run, and nothing keeps them from printing.
    std::function<bool()> could_print;
    std::function<void(bool stacks, const OnStatuses&)> query;
    std::function<void(const std::string&)> say;
  };

  SilenceWatch(const EventLoop& loop, std::string job_id, Handlers handlers);

  // For output, or a new attempt.
  void end_silence() { is_broken_ = true; }

 private:
  bool is_silent() const { return !is_broken_ && handlers_.could_print(); }
  Duration interval() const { return hint_time_ / Idleness::intervals_needed; }
  void wait();
  void note_hidden_output(const RankStatuses& statuses);
  void look(const RankStatuses& statuses);
  void sample_stacks();

  std::string job_id_;
  Handlers handlers_;
  Duration hint_time_;
  Timer timer_;
  bool is_broken_ = false;
  int silent_intervals_ = 0;
  int next_comparison_ = Idleness::intervals_needed;
  Idleness idleness_;
  bool has_hinted_ = false;
  StackComparison stacks_;
  std::vector<int> named_;
};

}  // namespace xrun
