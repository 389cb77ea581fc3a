#include "launcher/diagnosis/fault_locator.hpp"

#include <algorithm>

#include "rendezvous/protocol/silence.hpp"

namespace xrun {
namespace {

// Who is in the minority shows only when the others have made the call too.
constexpr Duration first_pause = 10ms;
constexpr Duration last_pause = 640ms;

// A dying process may be slow to close its line to the agent, but its call log is gone at once.
bool is_still_in(const Scope& scope, int rank, const RankStatuses& statuses) {
  const auto found = statuses.ranks.find(rank);
  if (found == statuses.ranks.end()) return false;
  const RankStatus& status = found->second;
  return status.phase != RankPhase::finalized &&
         std::ranges::count(status.histories, scope.generation, &CallHistory::generation) > 0;
}

}  // namespace

void FaultLocator::examine(const Abort& abort, const OnVerdict& on_verdict) {
  switch (abort.cause) {
    case AbortCause::mismatch: return examine_mismatch(abort, first_pause, on_verdict);
    case AbortCause::deadline:
    case AbortCause::own_deadline: return examine_stall(abort, on_verdict);
    case AbortCause::peer_left: return examine_departure(abort, false, on_verdict);
    default: return on_verdict(abort, {});
  }
}

// All that a rank on another host has seen is the end of a connection, which a firewall causes too.
void FaultLocator::examine_departure(const Abort& abort, bool is_second_look,
                                     const OnVerdict& on_verdict) {
  const RankMap& map = plan_.ranks;
  if (!abort.witness || map.node_of(*abort.witness) == map.node_of(abort.culprit)) {
    return on_verdict(abort, {});
  }
  collector_.take({.only_rank = abort.culprit}, [=, this](const RankStatuses& statuses) {
    if (!is_still_in(abort.scope, abort.culprit, statuses)) return on_verdict(abort, {});
    if (!is_second_look) {
      return effects_.after(time_to_finish_leaving,
                            [=, this] { examine_departure(abort, true, on_verdict); });
    }
    on_verdict({abort.scope, AbortCause::broken_connection, abort.culprit,
                describe_broken_connection(plan_.name_ranks({*abort.witness}),
                                           plan_.name_ranks({abort.culprit}))},
               {});
  });
}

void FaultLocator::examine_mismatch(const Abort& abort, Duration next_pause,
                                    const OnVerdict& on_verdict) {
  collector_.take({}, [=, this](const RankStatuses& statuses) {
    const auto explanation = explain_mismatch(plan_, statuses, abort.scope.generation);
    if (!explanation) return on_verdict(abort, {});
    if (!explanation->all_have_arrived && next_pause <= last_pause &&
        statuses.silent_nodes.empty()) {
      return effects_.after(next_pause,
                            [=, this] { examine_mismatch(abort, next_pause * 4, on_verdict); });
    }
    on_verdict({abort.scope, abort.cause, explanation->culprits.front(), explanation->text}, {});
  });
}

void FaultLocator::examine_stall(const Abort& abort, const OnVerdict& on_verdict) {
  collector_.take({}, [=, this](const RankStatuses& statuses) {
    Abort verdict = abort;
    std::vector<int> culprits = {abort.culprit};
    if (const auto explanation = explain_stall(plan_, statuses, abort.scope.generation)) {
      culprits = explanation->culprits;
      verdict.culprit = culprits.front();
      WaitReport wait = explanation->wait;
      if (abort.cause == AbortCause::own_deadline) {
        wait.setting = "the program's own stall_timeout_seconds";
      } else {
        wait.waited = explanation->in_init ? plan_.launch.init_timeout : plan_.launch.stall_timeout;
        wait.setting = explanation->in_init ? "--init-timeout" : "--stall-timeout";
      }
      verdict.reason = wait.as_failure();
    }
    // The program may recover from its own deadline, and a debugger would disturb it.
    if (abort.cause == AbortCause::own_deadline || !statuses.silent_nodes.empty()) {
      return on_verdict(verdict, detail_lines(plan_, statuses, culprits));
    }
    culprits.resize(std::min(culprits.size(), most_ranks_in_detail));
    collector_.take({.stacks_of = culprits}, [=, this](const RankStatuses& with_stacks) {
      on_verdict(verdict, detail_lines(plan_, with_stacks, culprits));
    });
  });
}

void FaultLocator::warn(const Notice& notice) {
  collector_.take({}, [=, this](const RankStatuses& statuses) {
    const std::optional<int> generation = busiest_generation(statuses);
    const auto explanation =
        generation ? explain_stall(plan_, statuses, *generation) : std::nullopt;
    if (!explanation) return effects_.say({notice.text, Cause::still_waiting});
    // Ranks that wait in different calls report the same stall.
    const std::string warning = explanation->wait.as_warning();
    if (!warnings_.insert(warning).second) return;
    effects_.say({warning, Cause::still_waiting});
    for (const std::string& line : detail_lines(plan_, statuses, explanation->culprits))
      effects_.say({line, Cause::still_waiting});
  });
}

}  // namespace xrun
