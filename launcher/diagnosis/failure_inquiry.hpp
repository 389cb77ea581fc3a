#pragma once

#include "launcher/diagnosis/calls/departures.hpp"
#include "launcher/diagnosis/calls/mismatches.hpp"
#include "launcher/diagnosis/status_collector.hpp"

namespace xrun {

// For a job that xrun ends over a fault, although no rank has failed by itself.
inline constexpr int proved_fault_status = 1;

// Why an attempt ends.
struct Verdict {
  int status = 0;
  std::optional<int> culprit;
  Diagnostic reason;
  std::vector<std::string> details;
  std::vector<int> suspects;  // whose stacks to show before they are stopped
};

// How a rank has ended, in words. Nothing while it lives.
using DescribeEnd = std::function<std::optional<std::string>(int rank)>;

// "rank 2 on node2 exited with status 0 while other ranks wait for it in call 6, barrier"
std::string describe(const Departure& departure, const Plan& plan, const CallSummary& calls,
                     const DescribeEnd& describe_end);

// The first rank to fail may be a victim, of a mismatch or of a peer that left. This looks at the
// ranks' calls before any of them is stopped. It owns no socket or clock.
class FailureInquiry {
 public:
  using OnVerdict = std::function<void(const Verdict&)>;
  // A mismatch that ranks were seen to get over explains no later failure.
  using IsHarmless = std::function<bool(const MismatchExplanation&)>;

  FailureInquiry(const Plan& plan, StatusCollector& collector, const RootEffects& effects,
                 DescribeEnd describe_end, IsHarmless is_harmless);

  // Calls back once, within a few seconds, with `apparent` or a better one. It must have a culprit.
  void begin(Verdict apparent, OnVerdict on_verdict);
  bool is_open() const { return on_verdict_ != nullptr; }
  void rank_ended(int rank);
  // Its program has ended without MPI_Finalize.
  void note_unfinalized(int rank) { unfinalized_.add(rank); }
  // By MPI_Abort, or a fatal error in MPI.
  void note_aborted(int rank) { aborted_.add(rank); }
  // No agent is left to ask.
  void settle();

 private:
  void look();
  // False if it is worth looking again.
  bool weigh(const CallSummary& calls);
  // The call that the failed rank ended in, unless it was killed there.
  const Wait* fatal_call(const CallSummary& calls) const;
  bool was_killed(int rank) const;
  std::optional<Departure> find_deserter(const WaitGraph& graph) const;
  void conclude();

  const Plan& plan_;
  StatusCollector& collector_;
  const RootEffects& effects_;
  DescribeEnd describe_end_;
  IsHarmless is_harmless_;
  OnVerdict on_verdict_;
  Verdict apparent_;
  Verdict verdict_;
  CallSummary latest_;
  RankSet unfinalized_;
  RankSet aborted_;
  size_t looks_ = 0;
};

}  // namespace xrun
