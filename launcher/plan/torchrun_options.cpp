#include "launcher/plan/torchrun_options.hpp"

#include <fmt/core.h>

namespace xrun {

std::string NodeRange::text() const {
  return least == most ? std::to_string(least) : fmt::format("{}:{}", least, most);
}

std::string JoinOptions::endpoint() const {
  const bool is_v6 = host.find(':') != std::string::npos;
  return fmt::format(fmt::runtime(is_v6 ? "[{}]:{}" : "{}:{}"), host, port);
}

bool StreamChoice::has(int local_rank, Stream stream) const {
  const auto own = by_local_rank.find(local_rank);
  const int streams = own == by_local_rank.end() ? for_all : own->second;
  return (streams & (stream == Stream::out ? 1 : 2)) != 0;
}

bool StreamChoice::is_empty() const {
  return for_all == 0 &&
         std::ranges::all_of(by_local_rank, [](const auto& own) { return own.second == 0; });
}

bool TorchrunLogs::are_wanted() const {
  return !folder.empty() || !redirects.is_empty() || !tee.is_empty() || !shown_local_ranks.empty();
}

}  // namespace xrun
