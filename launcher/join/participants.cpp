#include "launcher/join/participants.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/text/text.hpp"
#include "launcher/plan/torchrun_options.hpp"

namespace xrun {
namespace {

std::string describe_run_id(const JoinRequest& request) {
  const std::string& id = request.command.torchrun.run_id;
  return id.empty() ? "no --rdzv-id" : "--rdzv-id " + quote(id);
}

NodeRange nodes_of(const JoinRequest& request) { return {request.least_nodes, request.most_nodes}; }

}  // namespace

Participants::Participants(JoinRequest own) : has_node_rank_(own.node_rank.has_value()) {
  own.node_rank = 0;
  requests_[launcher] = std::move(own);
}

std::optional<std::string> Participants::why_foreign(const JoinRequest& request) const {
  const JoinRequest& own = of(launcher);
  if (request.command.torchrun.run_id == own.command.torchrun.run_id) return std::nullopt;
  return fmt::format(
      "the xrun on {} has {}, but the launcher on {} has {}; a job needs one id on all nodes, and "
      "two jobs need two ports",
      request.host, describe_run_id(request), own.host, describe_run_id(own));
}

void Participants::check(const JoinRequest& request) const {
  const JoinRequest& own = of(launcher);
  if (nodes_of(request).text() != nodes_of(own).text()) {
    refuse_input("--nnodes is {} on {}, but {} on {}", nodes_of(own).text(), own.host,
                 nodes_of(request).text(), request.host);
  }
  const int rank = request.node_rank.value_or(0);
  if (rank < 0 || rank >= own.most_nodes || request.ranks < 1 || request.ranks > max_ranks ||
      request.command.argv.empty()) {
    throw ProtocolError("a request to join makes no sense");
  }
}

void Participants::add(int id, JoinRequest request) {
  check(request);
  const int rank = request.node_rank.value_or(0);
  for (const auto& [other_id, other] : requests_) {
    if (!request.node_rank || other.node_rank != rank) continue;
    refuse_input("two xruns have node rank {}, on {} and on {}; give each its own --node-rank",
                 rank, other.host, request.host);
  }
  requests_[id] = std::move(request);
}

std::map<int, int> Participants::ids_by_node_rank() const {
  std::map<int, int> ids;
  for (const auto& [id, request] : requests_) {
    if (request.node_rank) ids[*request.node_rank] = id;
  }
  return ids;
}

std::vector<int> Participants::in_order() const {
  std::vector<int> unranked;
  for (const auto& [id, request] : requests_) {
    if (!request.node_rank) unranked.push_back(id);
  }
  // node2 comes before node10.
  std::ranges::stable_sort(unranked, {}, [this](int id) {
    return std::pair(of(id).host.size(), std::string_view(of(id).host));
  });
  std::map<int, int> ids = ids_by_node_rank();
  int node = 0;
  for (const int id : unranked) {
    while (!ids.try_emplace(node, id).second) ++node;
  }
  std::vector<int> order;
  order.reserve(ids.size());
  for (const auto& [rank, id] : ids) order.push_back(id);
  return order;
}

WaitReport Participants::wait() const {
  const JoinRequest& own = of(launcher);
  std::vector<std::string> hosts;
  for (const int id : in_order()) hosts.push_back(of(id).host);
  WaitReport report{
      .awaited = count_of(own.least_nodes - size(), "more node"),
      .until = WaitReport::Until::it_joins,
      .detail = fmt::format("{} of {} here: {}", size(), own.least_nodes, list_some(hosts))};
  const std::map<int, int> ranked = ids_by_node_rank();
  const bool are_numbered = size() > 1 ? std::ssize(ranked) == size() : has_node_rank_;
  if (!are_numbered) return report;
  std::vector<int> missing;
  for (int rank = 0; rank < own.least_nodes; ++rank) {
    if (!ranked.contains(rank)) missing.push_back(rank);
  }
  report.awaited = "node " + name_ranks(missing, std::vector<std::string>());
  return report;
}

}  // namespace xrun
