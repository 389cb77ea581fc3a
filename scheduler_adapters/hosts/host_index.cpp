#include "scheduler_adapters/hosts/host_index.hpp"

#include "common/net/socket.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

std::string short_name(std::string_view name) {
  return to_lower(IpAddress::parse(name) ? name : name.substr(0, name.find('.')));
}

}  // namespace

bool same_host(std::string_view a, std::string_view b) {
  return to_lower(a) == to_lower(b) || short_name(a) == to_lower(b) || to_lower(a) == short_name(b);
}

void HostIndex::add(const std::string& name) {
  by_short_name_.emplace(short_name(name), std::pair(name, by_short_name_.size()));
}

std::optional<size_t> HostIndex::find(std::string_view name) const {
  for (auto [entry, end] = by_short_name_.equal_range(short_name(name)); entry != end; ++entry) {
    if (same_host(entry->second.first, name)) return entry->second.second;
  }
  return std::nullopt;
}

}  // namespace xrun
