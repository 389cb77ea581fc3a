// All that the doctor's jobs found, and what follows from it about pairs of hosts.
#pragma once

#include <set>

#include "launcher/doctor/findings/findings.hpp"

namespace xrun::doctor {

struct JobOutcome {
  bool failed = false;
  std::vector<Diagnostic> messages;  // xrun's own, or else whatever was printed

  std::string text() const;
  // The last that is known, since notices come before the message that ends a job.
  Cause cause() const;
};

struct HostExamination {
  Findings findings;
  JobOutcome job;
  std::vector<int> called;  // the nodes whose addresses it tried
};

struct Examination {
  std::vector<std::string> programs;  // each once
  std::vector<HostExamination> hosts;
  std::vector<int> allreduce_nodes;
  JobOutcome allreduce_job;

  std::optional<Timing> timing(Timing::Kind memory) const;
  // One for each address that was tried.
  std::vector<Call> calls(int from, int to) const;
};

inline constexpr int most_hosts_for_all_pairs = 32;

// Beyond that, the hosts 1, 2, 4 ... places away in both directions, as trees and rings use them.
std::set<int> positions_to_call(int position, int hosts);

struct BrokenPair {
  int from = 0;
  int to = 0;
  std::string reason;
};

// Once a job has picked a host's address, its other addresses are no help.
std::vector<BrokenPair> broken_pairs(const Examination& found);

// Few nodes that between them have a part in every pair, the worst first.
std::vector<int> nodes_behind(std::vector<BrokenPair> pairs);

}  // namespace xrun::doctor
