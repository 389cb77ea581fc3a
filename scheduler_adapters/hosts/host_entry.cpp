#include "scheduler_adapters/hosts/host_entry.hpp"

#include "common/error.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/hosts/hostlist.hpp"
#include "scheduler_adapters/hosts/names.hpp"

namespace xrun {
namespace {

constexpr size_t none = std::string_view::npos;

// The colon before the count. Those of a bare IPv6 address all belong to the address.
size_t find_count_colon(std::string_view text) {
  const size_t close = text.rfind(']');
  if (close != none) return text.find(':', close);
  const size_t colon = text.find(':');
  return colon == text.rfind(':') ? colon : none;
}

bool is_bracketed_ipv6(std::string_view text) {
  return text.starts_with('[') && text.ends_with(']') && text.find(':') != none;
}

}  // namespace

HostEntry parse_host_entry(std::string_view text) {
  HostEntry entry;
  if (const size_t at = text.rfind('@'); at != none) {
    entry.user = text.substr(0, at);
    check_user_name(entry.user);
    text.remove_prefix(at + 1);
  }
  if (const size_t colon = find_count_colon(text); colon != none) {
    entry.slots = parse_slot_count(text.substr(colon + 1));
    text = text.substr(0, colon);
  }
  entry.hosts = is_bracketed_ipv6(text) ? text.substr(1, text.size() - 2) : text;
  return entry;
}

void add_host_entry(const HostEntry& entry, HostTally& tally) {
  const auto add = [&](std::string_view name) {
    // A count that strayed from its host, which the resolver would take for an IPv4 address.
    if (is_digits(name)) refuse_input("{} is a number, not a host name", quote(name));
    if (entry.slots) {
      tally.add(name, *entry.slots, entry.user, entry.port);
    } else {
      tally.add_uncounted(name, entry.user, entry.port);
    }
  };
  if (entry.hosts.find('[') == none) {
    add(entry.hosts);
  } else {
    for (const std::string& name : expand_host_pattern(entry.hosts)) add(name);
  }
}

}  // namespace xrun
