#pragma once

#include "launcher/job/supervisor.hpp"
#include "launcher/report/history.hpp"
#include "launcher/status/snapshot.hpp"

namespace xrun {

// Keeps the History for --report-html, and has the ranks looked at before they are stopped.
class ReportRecorder {
 public:
  using TakeSnapshot =
      std::function<void(const StatusQuery&, std::function<void(const Snapshot&)>)>;

  ReportRecorder(const Timeline& timeline, Supervisor& supervisor)
      : timeline_(timeline), supervisor_(supervisor) {}

  void world_began(const Plan& plan);
  void attempt_ended();
  void hear(int spawn, const Frame& frame);
  void note_message(const std::string& text);
  // Of ranks that are about to be stopped.
  void note_last_look(const Snapshot& snapshot);

  // False if the frame is not a Stop that should wait for stacks. Otherwise it takes a snapshot
  // with them, and calls `release` in good time, unless the attempt ends first.
  bool keeps_back(const Frame& frame, const TakeSnapshot& take_snapshot, const Callback& release);

  History finish();

 private:
  std::vector<JobState*> worlds() const;
  void look_for_ending();

  const Timeline& timeline_;
  Supervisor& supervisor_;
  History history_;
  std::optional<Duration> last_stacks_;
  std::optional<Duration> ending_;
  bool has_seen_stop_ = false;
  std::shared_ptr<Callback> release_;
};

}  // namespace xrun
