#pragma once

#include <optional>
#include <string_view>

#include "scheduler_adapters/hosts/host_tally.hpp"

namespace xrun {

// "[user@]hosts[:slots]", as people write it in -H and at the start of a hostfile's line.
struct HostEntry {
  std::string_view user;
  std::string_view hosts;  // a name, an address, or a pattern such as "n[1-4]"
  std::optional<int> slots;
  int port = 0;
};

HostEntry parse_host_entry(std::string_view text);

void add_host_entry(const HostEntry& entry, HostTally& tally);

}  // namespace xrun
