#include "scheduler_adapters/starters.hpp"

#include "scheduler_adapters/schedulers.hpp"
#include "scheduler_adapters/ssh/ssh_starter.hpp"
#include "scheduler_adapters/ssh_fallback.hpp"
#include "scheduler_adapters/start/local_starter.hpp"

namespace xrun {

Starters::Starters(StartContext context, const Scheduler& scheduler, StartMethod method,
                   ssh::Overrides ssh_overrides)
    : context_(std::move(context)),
      scheduler_(scheduler),
      method_(method),
      ssh_overrides_(std::move(ssh_overrides)) {}

void Starters::start(const std::vector<Route>& routes, int first_node) {
  std::map<Route, std::vector<int>> nodes_by_route;
  for (int node = first_node; node < std::ssize(routes); ++node)
    nodes_by_route[routes[node]].push_back(node);
  for (const auto& [route, nodes] : nodes_by_route) add(route).start(nodes);

  if (method_ != StartMethod::automatic || routes != std::vector{Route::local}) return;
  // Any scheduler may be asked, since a task's variables may describe no allocation.
  for (const Scheduler* each : all_schedulers()) {
    if (each->traits.starter.make == nullptr || !each->is_task(context_.environment)) continue;
    signal_relay_ = each->traits.starter.make(context_);
    return signal_relay_->relay_signals();
  }
}

std::optional<int> Starters::node_named(const std::string& name) const {
  for (const auto& [route, starter] : by_route_) {
    if (const std::optional<int> node = starter->node_named(name)) return node;
  }
  return std::nullopt;
}

std::unique_ptr<Starter> Starters::make(Route route) const {
  if (route == Route::local) return make_local_starter(context_);
  if (route == Route::joined) return context_.make_joined_starter(context_);
  if (route == Route::scheduler) {
    const auto& native = scheduler_.traits.starter;
    if (method_ != StartMethod::automatic || !native.falls_back_on_ssh())
      return native.make(context_);
    return with_ssh_fallback(context_, native.make(context_), make(Route::ssh));
  }
  const SshMethod method = method_ == StartMethod::ssh       ? SshMethod::program
                           : method_ == StartMethod::libssh2 ? SshMethod::libssh2
                                                             : SshMethod::automatic;
  return make_ssh_starter(context_, method, ssh_overrides_);
}

}  // namespace xrun
