// -H: entries with commas between them.
#include <utility>

#include "common/text/plain_text.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/hosts/allocation.hpp"
#include "scheduler_adapters/hosts/host_entry.hpp"
#include "scheduler_adapters/hosts/host_index.hpp"
#include "scheduler_adapters/hosts/hostlist.hpp"
#include "scheduler_adapters/hosts/origin.hpp"

namespace xrun {

Allocation parse_host_option(std::string_view list) {
  const std::string text(trim(without_lookalikes(list)));
  std::vector<std::string_view> entries = split_outside_brackets(text, ",");
  // `tr '\n' ,` leaves a final comma. A gap elsewhere is more likely a variable that was not set.
  if (entries.back().empty()) entries.pop_back();

  HostTally tally;
  for (const std::string_view untrimmed : entries) {
    const std::string_view entry = trim(untrimmed);
    if (entry.empty()) refuse_input("-H {} has an empty entry", quote(text));
    with_origin("-H entry " + quote(entry),
                [&] { add_host_entry(parse_host_entry(entry), tally); });
  }
  return {std::move(tally).finish("-H"), "-H"};
}

Allocation pick_hosts(Allocation some, const Allocation& all) {
  HostIndex index;
  for (const Host& host : all.hosts) index.add(host.name);
  for (Host& host : some.hosts) {
    const std::optional<size_t> found = index.find(host.name);
    if (!found)
      refuse_input("{} picks hosts from {}, which has no {}", some.source, all.source,
                   quote(host.name));
    const Host given = std::exchange(host, all.hosts[*found]);
    if (!given.user.empty()) host.user = given.user;
    if (!given.is_counted) continue;
    host.slots = given.slots;
    host.is_counted = true;
  }
  return some;
}

}  // namespace xrun
