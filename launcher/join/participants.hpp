#pragma once

#include <map>

#include "rendezvous/protocol/join_messages.hpp"
#include "rendezvous/protocol/wait_report.hpp"

namespace xrun {

// The xruns that have asked to form a job, known by their callers' ids. The launcher is node 0.
class Participants {
 public:
  static constexpr int launcher = 0;

  explicit Participants(JoinRequest own);

  // Why the request is for some other job; nothing if it is for this one.
  std::optional<std::string> why_foreign(const JoinRequest& request) const;
  // Throws if the request is for this job, but does not fit it.
  void check(const JoinRequest& request) const;
  // Throws if the request shows that the job can never form.
  void add(int id, JoinRequest request);
  void remove(int id) { requests_.erase(id); }
  const JoinRequest& of(int id) const { return requests_.at(id); }

  int size() const { return static_cast<int>(requests_.size()); }
  bool has_enough() const { return size() >= of(launcher).least_nodes; }
  bool is_full() const { return size() == of(launcher).most_nodes; }
  // The ids by node. Those that named no node rank fill the gaps, in the order of their hosts.
  std::vector<int> in_order() const;
  // For while it has too few.
  WaitReport wait() const;

 private:
  std::map<int, int> ids_by_node_rank() const;

  bool has_node_rank_;  // the launcher was given one, so the others are likely to be
  std::map<int, JoinRequest> requests_;
};

}  // namespace xrun
