#include "launcher/diagnosis/fault_locator.hpp"

#include <algorithm>

#include "launcher/diagnosis/calls/mismatches.hpp"
#include "launcher/diagnosis/calls/stalls.hpp"
#include "rendezvous/protocol/silence.hpp"

namespace xrun {
namespace {

// Who is in the minority shows only when the others have made the call too.
constexpr Duration first_pause = 10ms;
constexpr Duration last_pause = 640ms;

GroupId group_of(const Abort& abort) {
  return GroupId::of_libxrun(abort.scope.generation, abort.group);
}

// A dying process may be slow to close its line to the agent, but its call log is gone at once.
bool is_still_in(const GroupId& group, int rank, const RankStatuses& statuses) {
  const auto found = statuses.ranks.find(rank);
  if (found == statuses.ranks.end()) return false;
  return found->second.phase != RankPhase::finalized &&
         std::ranges::any_of(statuses.calls.cohorts, [&](const Cohort& cohort) {
           return cohort.group == group && !cohort.has_left && cohort.ranks.contains(rank);
         });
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
  collector_.take({.ranks = {abort.culprit}}, [=, this](const RankStatuses& statuses) {
    if (!is_still_in(group_of(abort), abort.culprit, statuses)) return on_verdict(abort, {});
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
  collector_.take_calls(false, [=, this](const CallSummary& calls) {
    const WaitGraph graph(plan_, calls);
    const auto explanation = explain_mismatch(graph, group_of(abort));
    if (!explanation) return on_verdict(abort, {});
    if (!explanation->all_have_arrived && next_pause <= last_pause &&
        graph.silent_nodes().empty()) {
      return effects_.after(next_pause,
                            [=, this] { examine_mismatch(abort, next_pause * 4, on_verdict); });
    }
    on_verdict({abort.scope, abort.cause, explanation->culprits.front(), explanation->text}, {});
  });
}

void FaultLocator::examine_stall(const Abort& abort, const OnVerdict& on_verdict) {
  collector_.take_calls(false, [=, this](const CallSummary& calls) {
    const WaitGraph graph(plan_, calls);
    // Other parts of the job may have waits of their own, which have nothing to do with it.
    const auto is_in_group = [&](const Wait& wait) { return wait.group == group_of(abort); };
    auto explanation = explain_stall(graph, [&](const Wait& wait) {
      return is_in_group(wait) && abort.witness && wait.ranks.contains(*abort.witness);
    });
    // A wait for NCCL is in no log.
    if (!explanation) {
      explanation = explain_stall(
          graph, [&](const Wait& wait) { return is_in_group(wait) && wait.call.is_collective(); });
    }
    Abort verdict = abort;
    std::vector<int> culprits = {abort.culprit};
    if (explanation) {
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
    if (!calls.nodes.contains(plan_.ranks.node_of(culprits.front()))) culprits.clear();
    // The program may recover from its own deadline, and a debugger would disturb it.
    take_details(plan_, collector_, culprits, abort.cause != AbortCause::own_deadline,
                 std::bind_front(on_verdict, verdict));
  });
}

void FaultLocator::warn(const Notice& notice) {
  collector_.take_calls(false, [=, this](const CallSummary& calls) {
    // The notice is of the wait that has been the last to reach that age.
    std::optional<Duration> age;
    for (const Wait& wait : calls.waits) {
      if (is_libxruns(wait) && wait.longest + 1s >= wait_age::to_warn)
        age = std::min(age.value_or(wait.longest), wait.longest);
    }
    auto explanation = explain_stall(WaitGraph(plan_, calls), [&](const Wait& wait) {
      return is_libxruns(wait) && wait.longest == age.value_or(wait.longest);
    });
    if (!explanation) return effects_.say({notice.text, Cause::still_waiting});
    // Ranks that wait in different calls report the same stall.
    const std::string warning = explanation->wait.as_warning();
    if (!warnings_.insert(warning).second) return;
    warn_of(plan_, collector_, effects_, warning, explanation->culprits, false);
  });
}

}  // namespace xrun
