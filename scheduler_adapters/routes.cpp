#include "scheduler_adapters/routes.hpp"

#include <algorithm>

#include "common/error.hpp"

namespace xrun {
namespace {

bool has_starter(const Scheduler* scheduler) { return scheduler->traits.starter.make != nullptr; }

void require_allocation_for(StartMethod method, const Scheduler* detected) {
  for (const Scheduler* each : all_schedulers()) {
    if (each == detected || !has_starter(each) || start_method_of(*each) != method) continue;
    refuse_input("--launcher {} needs {}", each->traits.name, each->traits.starter.needs);
  }
}

}  // namespace

std::string_view start_method_names() {
  static const std::string names = [] {
    std::string text = "auto|local|ssh|libssh2";
    for (const Scheduler* scheduler : all_schedulers()) {
      if (has_starter(scheduler)) text.append("|").append(scheduler->traits.name);
    }
    return text;
  }();
  return names;
}

StartMethod start_method_of(const Scheduler& scheduler) {
  const auto all = all_schedulers();
  const auto before = std::count_if(all.begin(), std::ranges::find(all, &scheduler), has_starter);
  return static_cast<StartMethod>(static_cast<int>(StartMethod::first_scheduler) + before);
}

std::string_view route_name(Route route, const Scheduler& scheduler) {
  if (route == Route::scheduler) return scheduler.traits.starter.name;
  if (route == Route::joined) return "joins";
  return route == Route::local ? "local" : "ssh";
}

std::vector<Route> choose_routes(const std::vector<Host>& hosts, StartMethod method,
                                 const Environment& environment,
                                 const std::function<bool(const Host&)>& is_here) {
  std::vector<Route> routes(hosts.size(), method == StartMethod::local ? Route::local : Route::ssh);
  const bool insisted = method >= StartMethod::first_scheduler;
  if (method != StartMethod::automatic && !insisted) return routes;

  const Scheduler* scheduler = detect_scheduler(environment);
  if (insisted) require_allocation_for(method, scheduler);
  for (size_t i = 0; i < hosts.size(); ++i) {
    if (is_here(hosts[i])) routes[i] = Route::local;
  }
  return scheduler->choose_routes(hosts, std::move(routes), insisted, environment);
}

}  // namespace xrun
