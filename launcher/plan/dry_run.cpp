#include "launcher/plan/dry_run.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "common/text/text.hpp"

namespace xrun {
namespace {

std::vector<int> ranks_on_host(const Plan& plan, size_t host) {
  if (host >= plan.nodes.size()) return {};
  const std::span<const int> ranks = plan.ranks.ranks_on(static_cast<int>(host));
  return {ranks.begin(), ranks.end()};
}

}  // namespace

std::string plan_as_text(const Plan& plan) {
  const std::vector<Host>& hosts = plan.allocation.hosts;
  std::string text = fmt::format("{} on {} from {}\n", count_of(plan.ranks.size(), "rank"),
                                 count_of(plan.ranks.nodes(), "host"), plan.allocation.source);
  size_t width = 4;
  for (const Host& host : hosts) width = std::max(width, host.name.size());
  const auto add_row = [&](std::string_view host, const auto& slots, std::string_view start,
                           std::string_view ranks) {
    text += fmt::format("  {:<{}}  {:>5}  {:<5}  {}\n", host, width, slots, start, ranks);
  };
  add_row("host", "slots", "start", "ranks");
  for (size_t i = 0; i < hosts.size(); ++i) {
    const bool used = i < plan.nodes.size();
    add_row(hosts[i].name, hosts[i].slots, used ? plan.route_name(i) : "-",
            used ? fold_numbers(ranks_on_host(plan, i)) : "-");
  }
  return text;
}

std::string plan_as_json(const Plan& plan) {
  using nlohmann::json;
  json hosts = json::array();
  for (const Host& host : plan.allocation.hosts) {
    const size_t i = hosts.size();
    json& entry = hosts.emplace_back();
    entry["name"] = host.name;
    entry["slots"] = host.slots;
    entry["ranks"] = ranks_on_host(plan, i);
    if (!host.user.empty()) entry["user"] = host.user;
    if (i < plan.nodes.size()) entry["start"] = plan.route_name(i);
  }
  json programs = json::array();
  for (const Program& program : plan.launch.programs) {
    programs.push_back({{"ranks", program.ranks}, {"argv", program.argv}});
  }
  const json whole = {
      {"size", plan.ranks.size()},        {"scheduler", plan.scheduler->traits.name},
      {"source", plan.allocation.source}, {"directory", plan.launch.directory},
      {"programs", std::move(programs)},  {"hosts", std::move(hosts)}};
  // Arguments need not be UTF-8, but JSON must be.
  return whole.dump(-1, ' ', false, json::error_handler_t::replace) + "\n";
}

}  // namespace xrun
