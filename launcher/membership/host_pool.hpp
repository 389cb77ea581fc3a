#pragma once

#include "launcher/diagnosis/root_effects.hpp"
#include "launcher/membership/roster.hpp"

namespace xrun {

// The hosts on which a job that grows may start agents, and those that are left out for a while
// because they have failed. It owns no socket or clock.
class HostPool {
 public:
  // `on_readmitted` is called when a host's time out is over. The options must outlive it.
  HostPool(const Options& options, RootEffects::After after, Callback on_readmitted);

  // Replaces the list. Each host has the slots that the job would use.
  void list(std::vector<Host> hosts);
  // With that many slots.
  bool lists(const std::string& name, int slots) const;

  // Returns how long it is left out, which is longer after each recent failure.
  Duration note_failure(const std::string& name);
  bool is_left_out(const std::string& name) const;

  // Those that the job could use, besides its agents and those that are `starting`.
  std::vector<Host> choose(const Roster& roster, const std::vector<Host>& starting) const;

 private:
  struct Record {
    int failures = 0;
    int bans = 0;
  };

  const Options& options_;
  RootEffects::After after_;
  Callback on_readmitted_;
  std::vector<Host> hosts_;
  std::map<std::string, int> slots_by_name_;
  std::map<std::string, Record> records_;
};

}  // namespace xrun
