#pragma once

#include <map>

#include "scheduler_adapters/routes.hpp"
#include "scheduler_adapters/ssh/config/overrides.hpp"

namespace xrun {

// A job's starters: one for each route that it uses.
class Starters {
 public:
  Starters(StartContext context, const Scheduler& scheduler, StartMethod method,
           ssh::Overrides ssh_overrides);
  Starters(const Starters&) = delete;
  Starters& operator=(const Starters&) = delete;

  // Starts every node's agent, from `first_node` on.
  void start(const std::vector<Route>& routes, int first_node = 0);

  // The route must be in use.
  Starter& of(Route route) const { return *by_route_.at(route); }
  // For an agent whose ticket had no node.
  std::optional<int> node_named(const std::string& name) const;

 private:
  Starter& add(Route route) { return *(by_route_[route] = make(route)); }
  std::unique_ptr<Starter> make(Route route) const;

  StartContext context_;
  const Scheduler& scheduler_;
  StartMethod method_;
  ssh::Overrides ssh_overrides_;
  std::map<Route, std::unique_ptr<Starter>> by_route_;
  std::unique_ptr<Starter> signal_relay_;  // for a job that needed no starter of its scheduler
};

}  // namespace xrun
