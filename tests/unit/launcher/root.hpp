// The root of a job on two nodes, with a clock that the test moves.
#pragma once

#include "launcher/job/job_state.hpp"
#include "unit/launcher/plan_from.hpp"

namespace xrun {

using Words = std::vector<std::string>;

struct Root {
  Plan plan = plan_from("-H a:2,b:2 --init-timeout 60 program");
  std::vector<Frame> broadcasts;
  Words said;
  Duration now{};
  std::multimap<Duration, std::function<void()>> timers;
  JobState state{
      plan,
      2,
      {[this](const Frame& frame) { broadcasts.push_back(frame); },
       [this](const Diagnostic& message) { said.push_back(message.text); },
       [this](Duration delay, const auto& action) { timers.emplace(now + delay, action); }}};

  void hear(const auto& message) { state.from_tree(encode(message)); }

  // Answers the latest status query for both nodes.
  void answer_status_query(const std::vector<RankStatus>& ranks = {},
                           const CallSummary& calls = {}) {
    const int id = decode<StatusQuery>(broadcasts.back()).id;
    hear(StatusReply{id, 0, ranks, calls});
    hear(StatusReply{id, 1, ranks});
  }

  void answer_call_query(CallSummary calls) {
    const int id = decode<CallQuery>(broadcasts.back()).id;
    calls.nodes = {0, 1};
    hear(CallReply{id, 0, calls});
    hear(CallReply{id, 1});
  }

  void advance_to(Duration time) {
    while (!timers.empty() && timers.begin()->first <= time) {
      const auto timer = timers.extract(timers.begin());
      now = timer.key();
      timer.mapped()();
    }
  }
};

}  // namespace xrun
