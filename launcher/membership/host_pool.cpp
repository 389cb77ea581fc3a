#include "launcher/membership/host_pool.hpp"

#include <algorithm>

#include "common/text/text.hpp"

namespace xrun {
namespace {

constexpr Duration time_to_forgive = 2h;
constexpr int cooldown_factor = 4;

}  // namespace

HostPool::HostPool(const Options& options, RootEffects::After after, Callback on_readmitted)
    : options_(options), after_(std::move(after)), on_readmitted_(std::move(on_readmitted)) {}

void HostPool::list(std::vector<Host> hosts) {
  hosts_ = std::move(hosts);
  slots_by_name_.clear();
  for (const Host& host : hosts_) slots_by_name_[to_lower(host.name)] = host.slots;
}

bool HostPool::lists(const std::string& name, int slots) const {
  const auto found = slots_by_name_.find(to_lower(name));
  return found != slots_by_name_.end() && found->second == slots;
}

Duration HostPool::note_failure(const std::string& name) {
  const MembershipOptions& rules = options_.membership;
  Record& record = records_[to_lower(name)];
  Duration cooldown = rules.first_cooldown;
  for (int i = 0; i < record.failures && cooldown < rules.longest_cooldown; ++i)
    cooldown *= cooldown_factor;
  cooldown = std::min(cooldown, rules.longest_cooldown);
  ++record.failures;
  ++record.bans;
  after_(cooldown + time_to_forgive, [&record] { --record.failures; });
  after_(cooldown, [this, &record] {
    if (--record.bans == 0) on_readmitted_();
  });
  return cooldown;
}

bool HostPool::is_left_out(const std::string& name) const {
  const auto found = records_.find(to_lower(name));
  return found != records_.end() && found->second.bans > 0;
}

std::vector<Host> HostPool::choose(const Roster& roster, const std::vector<Host>& starting) const {
  std::set<std::string> taken;
  int64_t slots = 0;
  int nodes = 0;
  int beyond = 0;  // hosts that can only be spares
  const auto is_full = [&] {
    return slots >= options_.membership.most_ranks() || nodes >= options_.most_nodes();
  };
  const auto count = [&](const Host& host, int capacity) {
    taken.insert(to_lower(host.name));
    if (is_full()) ++beyond;
    slots += capacity;
    ++nodes;
  };
  for (const AgentId id : roster.those(&Roster::Agent::is_present)) {
    const Roster::Agent& agent = roster[id];
    taken.insert(to_lower(agent.host.name));
    if (agent.is_fit()) count(agent.host, agent.capacity);
  }
  for (const Host& host : starting) count(host, host.slots);

  std::vector<Host> chosen;
  for (const Host& host : hosts_) {
    if (is_full() && beyond >= options_.membership.spare_nodes) break;
    if (taken.contains(to_lower(host.name)) || is_left_out(host.name)) continue;
    count(chosen.emplace_back(host), host.slots);
  }
  return chosen;
}

}  // namespace xrun
