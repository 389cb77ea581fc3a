#pragma once

#include <set>

#include "rendezvous/store/node_fences.hpp"

namespace xrun {

// Passes a subtree's aborts and notices up. Every rank of a stalled job sends the same ones, and
// the root heeds only the first, so repeats stop here.
class ReportFilter {
 public:
  explicit ReportFilter(SendFrame to_parent) : to_parent_(std::move(to_parent)) {}

  void pass_up(const Abort& abort);
  void pass_up(const Notice& notice);

 private:
  SendFrame to_parent_;
  std::set<Scope> aborted_;
  std::set<std::string> slow_calls_;
};

}  // namespace xrun
