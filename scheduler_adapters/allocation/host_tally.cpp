#include "scheduler_adapters/allocation/host_tally.hpp"

#include <utility>

#include "common/error.hpp"
#include "common/text.hpp"
#include "scheduler_adapters/allocation/input_limits.hpp"
#include "scheduler_adapters/allocation/names.hpp"

namespace xrun {

int parse_slot_count(std::string_view text) {
  if (text.empty()) refuse_input("the slot count is missing");
  const auto slots = parse_int(text, 0, max_slots_per_host);
  if (!slots) {
    refuse_input("slot count {} is not a whole number from 0 to {}", quote(text),
                 max_slots_per_host);
  }
  return *slots;
}

void HostTally::add(std::string_view name, int slots, std::string_view user) {
  check_host_name(name);
  if (++mentions_ > max_host_mentions) {
    refuse_input("hosts are named more than {} times in all, which is the limit",
                 max_host_mentions);
  }

  const auto [position, is_new] = index_by_lower_name_.try_emplace(to_lower(name), hosts_.size());
  if (is_new) {
    if (std::ssize(hosts_) == max_hosts) {
      refuse_input("more than {} hosts, which is the limit", max_hosts);
    }
    hosts_.push_back({.name = std::string(name), .slots = 0});
  }
  Host& host = hosts_[position->second];

  if (!user.empty()) {
    check_user_name(user);
    if (!host.user.empty() && host.user != user) {
      refuse_input("host {} is given two users, {} and {}", quote(name), quote(host.user),
                   quote(user));
    }
    host.user = user;
  }

  if (slots > max_slots_per_host - host.slots) {
    refuse_input("host {} has more than {} slots, which is the limit", quote(name),
                 max_slots_per_host);
  }
  if (slots > max_total_slots - total_slots_) {
    refuse_input("more than {} slots in all, which is the limit", max_total_slots);
  }
  host.slots += slots;
  total_slots_ += slots;
}

std::vector<Host> HostTally::finish(std::string_view origin) && {
  if (hosts_.empty()) refuse_input("{} names no hosts", origin);
  if (total_slots_ == 0) refuse_input("{} gives every host 0 slots", origin);
  std::erase_if(hosts_, [](const Host& host) { return host.slots == 0; });
  return std::move(hosts_);
}

}  // namespace xrun
