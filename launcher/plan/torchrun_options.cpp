#include "launcher/plan/torchrun_options.hpp"

#include <fmt/core.h>

#include "common/text/text.hpp"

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

bool TorchrunLogs::shows(int local_rank, Stream stream) const {
  return (shown_local_ranks.empty() || shown_local_ranks.contains(local_rank)) &&
         (tee.has(local_rank, stream) || !redirects.has(local_rank, stream));
}

std::string TorchrunLogs::prefix_of(int rank, int local_rank, const std::string& host) const {
  const std::pair<std::string_view, std::string> macros[] = {
      {"local_rank", std::to_string(local_rank)},
      {"rank", std::to_string(rank)},
      {"hostname", host},
      {"role_name", role}};
  std::string text = prefix;
  for (const auto& [name, value] : macros) {
    text = replace_all(text, fmt::format("${{{}}}", name), value);
    text = replace_all(text, fmt::format("${}", name), value);
  }
  return text;
}

}  // namespace xrun
