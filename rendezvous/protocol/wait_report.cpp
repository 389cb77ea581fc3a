#include "rendezvous/protocol/wait_report.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/text/text.hpp"

namespace xrun {
namespace {

std::string what_is_awaited(const WaitReport& wait) {
  std::string text = wait.awaited;
  switch (wait.until) {
    case WaitReport::Until::it_appears: break;
    case WaitReport::Until::it_joins: text += " to join"; break;
    case WaitReport::Until::it_calls: text += " to call"; break;
    case WaitReport::Until::it_finishes: text += " in"; break;
    case WaitReport::Until::it_answers: text += " to answer"; break;
    case WaitReport::Until::it_does: text += " to"; break;
  }
  if (!wait.call.empty()) text += " " + wait.call;
  if (!wait.detail.empty()) text += "; " + wait.detail;
  return text;
}

}  // namespace

std::string WaitReport::as_status() const { return "waiting for " + what_is_awaited(*this); }

std::string WaitReport::as_warning() const {
  const std::string what = what_is_awaited(*this);
  if (!waited) return "still waiting for " + what;
  const std::string time = format_duration(*waited);
  if (!waiter.empty()) return fmt::format("{} has waited {} for {}", waiter, time, what);
  return fmt::format("still waiting for {} after {}", what, time);
}

std::string WaitReport::as_failure() const {
  if (!waiter.empty()) return fmt::format("{} ({})", as_warning(), setting);
  const std::string what = what_is_awaited(*this);
  if (!waited) return fmt::format("gave up at {} waiting for {}", setting, what);
  return fmt::format("gave up after {} ({}) waiting for {}", format_duration(*waited), setting,
                     what);
}

std::string describe_departure(const std::string& who, std::string_view call) {
  return fmt::format("{} left while others wait for it in {}", who, call);
}

std::string describe_broken_connection(const std::string& one, const std::string& other) {
  return fmt::format("the network broke the connection between {} and {}, though both are running",
                     one, other);
}

std::string list_ranks(const std::vector<int>& ranks, size_t longest_list) {
  std::string list = fold_numbers(ranks);
  if (list.size() <= longest_list) return list;
  return fmt::format("{},... ({} in all)", list.substr(0, list.rfind(',', longest_list)),
                     ranks.size());
}

std::string name_ranks(const std::vector<int>& ranks, const std::vector<std::string>& hosts,
                       size_t longest_list, int spawn) {
  std::string list = list_ranks(ranks, longest_list);
  if (spawn > 0) list += fmt::format(" of spawn {}", spawn);
  return fmt::format("{} {}{}{}", ranks.size() == 1 ? "rank" : "ranks", list,
                     hosts.empty() ? "" : " on ", list_some(hosts));
}

std::string name_ranks(const std::vector<int>& ranks,
                       const std::function<std::string(int rank)>& host_of) {
  std::vector<std::string> hosts;
  for (const int rank : ranks) {
    std::string host = host_of(rank);
    if (host.empty()) break;
    if (std::ranges::find(hosts, host) == hosts.end()) hosts.push_back(std::move(host));
  }
  return name_ranks(ranks, hosts);
}

}  // namespace xrun
