#pragma once

#include <set>

#include "launcher/diagnosis/explanations.hpp"

namespace xrun {

// A rank knows only the neighbour that it waits for or differs from. This asks all the agents, to
// find who is really at fault.
class Inquiry {
 public:
  // The abort with its true culprit and story, and lines of detail for the user.
  using OnVerdict = std::function<void(const Abort&, const std::vector<std::string>& details)>;

  Inquiry(const Plan& plan, CensusTaker& census, const RootEffects& effects)
      : plan_(plan), census_(census), effects_(effects) {}

  // Calls back once, at once if there is nothing to ask.
  void examine(const Abort& abort, const OnVerdict& on_verdict);
  // Tells the user of a long wait.
  void warn(const Notice& notice);

 private:
  void examine_departure(const Abort& abort, bool is_second_look, const OnVerdict& on_verdict);
  void examine_mismatch(const Abort& abort, Duration next_pause, const OnVerdict& on_verdict);
  void examine_stall(const Abort& abort, const OnVerdict& on_verdict);

  const Plan& plan_;
  CensusTaker& census_;
  const RootEffects& effects_;
  std::set<std::string> warnings_;
};

}  // namespace xrun
