#include "scheduler_adapters/hosts/host_tally.hpp"

#include <functional>
#include <string>
#include <utility>

#include "common/error.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/hosts/input_limits.hpp"
#include "scheduler_adapters/hosts/names.hpp"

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

void HostTally::add(std::string_view name, int slots, std::string_view user, int port) {
  add_slots(name, slots, user, port).is_counted = true;
}

void HostTally::add_uncounted(std::string_view name, std::string_view user, int port) {
  Host& host = add_slots(name, 1, user, port);
  host.is_counted = host.slots > 1;
  counts_by_repeating_ = counts_by_repeating_ || host.is_counted;
}

Host& HostTally::add_slots(std::string_view name, int slots, std::string_view user, int port) {
  check_host_name(name);
  if (++mentions_ > max_host_mentions) {
    refuse_input("hosts are named more than {} times in all, which is the limit",
                 max_host_mentions);
  }

  Host& host = find_or_insert(name);
  if (!user.empty()) {
    check_user_name(user);
    if (!host.user.empty() && host.user != user) {
      refuse_input("host {} is given two users, {} and {}", quote(name), quote(host.user),
                   quote(user));
    }
    host.user = user;
  }
  if (port != 0) {
    if (host.port != 0 && host.port != port) {
      refuse_input("host {} is given two ports, {} and {}", quote(name), host.port, port);
    }
    host.port = port;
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
  return host;
}

std::vector<Host> HostTally::finish(std::string_view origin) && {
  if (hosts_.empty()) refuse_input("{} names no hosts", origin);
  if (total_slots_ == 0) refuse_input("{} gives every host 0 slots", origin);
  std::erase_if(hosts_, [](const Host& host) { return host.slots == 0; });
  for (Host& host : hosts_) host.is_counted = host.is_counted || counts_by_repeating_;
  return std::move(hosts_);
}

Host& HostTally::find_or_insert(std::string_view name) {
  if (hosts_.size() * 2 >= buckets_.size()) grow_buckets();
  const std::string key = to_lower(name);
  const auto hash = static_cast<uint32_t>(std::hash<std::string>{}(key));
  size_t position = hash % buckets_.size();
  for (; buckets_[position].host >= 0; position = (position + 1) % buckets_.size()) {
    const Bucket& bucket = buckets_[position];
    if (bucket.hash == hash && to_lower(hosts_[bucket.host].name) == key) {
      return hosts_[bucket.host];
    }
  }
  if (std::ssize(hosts_) == max_hosts) {
    refuse_input("more than {} hosts, which is the limit", max_hosts);
  }
  buckets_[position] = {hash, static_cast<int>(hosts_.size())};
  return hosts_.emplace_back(Host{.name = std::string(name), .slots = 0});
}

void HostTally::grow_buckets() {
  std::vector<Bucket> larger(buckets_.size() * 2);
  for (const Bucket& bucket : buckets_) {
    if (bucket.host < 0) continue;
    size_t position = bucket.hash % larger.size();
    while (larger[position].host >= 0) position = (position + 1) % larger.size();
    larger[position] = bucket;
  }
  buckets_ = std::move(larger);
}

}  // namespace xrun
