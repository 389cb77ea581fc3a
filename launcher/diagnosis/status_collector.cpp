#include "launcher/diagnosis/status_collector.hpp"

#include <algorithm>

#include "rendezvous/protocol/job_messages.hpp"

namespace xrun {
namespace {

constexpr Duration time_to_answer = 2s;

}  // namespace

void StatusCollector::take(StatusQuery request, OnTaken on_taken) {
  request.id = ++last_id_;
  const std::vector<int> asked = request.ranks_asked();
  std::vector<bool> answered(map_.nodes(), !asked.empty());
  for (const int rank : asked) answered[map_.node_of(rank)] = false;
  open_[request.id] = {.answered = std::move(answered), .on_taken = std::move(on_taken)};
  effects_.broadcast(encode(request));
  const Duration extra = request.wants_stacks() ? StatusQuery::time_for_stacks : 0s;
  effects_.after(time_to_answer + extra, [this, id = request.id] { close(id); });
}

void StatusCollector::receive(StatusReply reply) {
  check_node(map_, reply.node);
  const auto found = open_.find(reply.id);
  if (found == open_.end() || found->second.answered[reply.node]) return;
  Open& open = found->second;
  open.answered[reply.node] = true;
  for (RankStatus& status : reply.ranks)
    open.statuses.ranks.emplace(status.rank, std::move(status));
  close_those_complete();
}

bool StatusCollector::is_finished(int node) const {
  return std::ranges::all_of(map_.ranks_on(node),
                             [this](int rank) { return ended_.contains(rank); });
}

void StatusCollector::close_those_complete() {
  std::vector<int> complete;
  for (auto& [id, open] : open_) {
    int& node = open.first_awaited;
    while (node < map_.nodes() && (open.answered[node] || is_finished(node))) ++node;
    if (node == map_.nodes()) complete.push_back(id);
  }
  for (const int id : complete) close(id);
}

void StatusCollector::close(int id) {
  const auto entry = open_.extract(id);
  if (entry.empty()) return;
  Open& open = entry.mapped();
  for (int node = 0; node < map_.nodes(); ++node) {
    if (open.answered[node]) continue;
    if (!is_finished(node)) {
      open.statuses.silent_nodes.push_back(node);
      continue;
    }
    for (const int rank : map_.ranks_on(node)) {
      open.statuses.ranks[rank] = {.rank = rank, .phase = RankPhase::ended, .end = ended_.at(rank)};
    }
  }
  open.on_taken(open.statuses);
}

}  // namespace xrun
