// -H: entries with commas between them.
#include <utility>

#include "common/text.hpp"
#include "scheduler_adapters/allocation/allocation.hpp"
#include "scheduler_adapters/allocation/host_entry.hpp"
#include "scheduler_adapters/allocation/origin.hpp"
#include "scheduler_adapters/allocation/plain_text.hpp"
#include "scheduler_adapters/allocation/slurm_hostlist.hpp"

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

}  // namespace xrun
