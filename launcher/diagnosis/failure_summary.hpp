#pragma once

#include "common/os/process.hpp"
#include "launcher/plan/plan.hpp"
#include "rendezvous/status/exit_details.hpp"

namespace xrun {

// Keeps the last words of one world's ranks, and tells once of those that failed alike.
class FailureSummary {
 public:
  using Lines = std::vector<std::string>;

  struct Blame {
    std::optional<int> culprit;
    int stop_signal = 0;  // that xrun sent the ranks
  };

  FailureSummary(const Plan& plan, const std::map<int, ProcessEnd>& ended)
      : plan_(plan), ended_(ended) {}

  void add(ExitDetails details, std::optional<int> culprit);
  void note_killed(const std::vector<int>& ranks);
  // "rank 2 on node2 exited with status 1", for a rank that has ended.
  std::string describe_end(int rank) const;

  // What the console has not shown, because the ranks are hidden.
  Lines hidden_others(const Blame& blame) const;
  Lines hidden_culprit(const Blame& blame) const;
  // The reason again, the culprit's last lines, and a line for each other kind of failure. Empty
  // if there is only the reason, and no output has followed it.
  Lines closing_lines(const Blame& blame, const std::string& reason, bool reason_is_buried) const;

 private:
  struct Group {
    RankSet ranks;
    RankSet stopped;                          // those of them that died of xrun's signals
    std::vector<const ExitDetails*> samples;  // the first speaks for all
    bool has_culprit = false;

    const ExitDetails& speaker() const { return *samples.front(); }
  };

  bool was_stopped(int rank, const Blame& blame) const;
  // The culprit's is first, if it is known how that ended.
  std::vector<Group> groups(const Blame& blame) const;
  std::string describe_end(const Group& group) const;
  Lines last_words(const Group& group) const;

  const Plan& plan_;
  const std::map<int, ProcessEnd>& ended_;
  RankSet killed_;  // after the grace period
  LastWordsFilter filter_;
  std::map<int, ExitDetails> details_;
};

}  // namespace xrun
