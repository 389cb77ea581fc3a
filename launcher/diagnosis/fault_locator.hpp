#pragma once

#include <set>

#include "launcher/diagnosis/rank_details.hpp"

namespace xrun {

// A rank knows only the neighbour that it waits for or differs from. This asks all the agents, to
// find who is really at fault.
class FaultLocator {
 public:
  // The abort with its true culprit and reason, and lines of detail for the user.
  using OnVerdict = std::function<void(const Abort&, const std::vector<std::string>& details)>;

  FaultLocator(const Plan& plan, StatusCollector& collector, const RootEffects& effects)
      : plan_(plan), collector_(collector), effects_(effects) {}

  // Calls back once, at once if there is nothing to ask.
  void examine(const Abort& abort, const OnVerdict& on_verdict);
  // Tells the user of a long wait.
  void warn(const Notice& notice);

 private:
  void examine_departure(const Abort& abort, bool is_second_look, const OnVerdict& on_verdict);
  void examine_mismatch(const Abort& abort, Duration next_pause, const OnVerdict& on_verdict);
  void examine_stall(const Abort& abort, const OnVerdict& on_verdict);

  const Plan& plan_;
  StatusCollector& collector_;
  const RootEffects& effects_;
  std::set<std::string> warnings_;
};

}  // namespace xrun
