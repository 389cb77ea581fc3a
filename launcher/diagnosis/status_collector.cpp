#include "launcher/diagnosis/status_collector.hpp"

#include <algorithm>

#include "rendezvous/protocol/job_messages.hpp"

namespace xrun {
namespace {

constexpr Duration time_to_answer = 2s;

}  // namespace

void StatusCollector::take(StatusQuery request, OnTaken on_taken) {
  request.id = ++last_id_;
  std::vector<bool> answered(map_.nodes(), !request.ranks.empty());
  for (const int rank : request.ranks) answered[map_.node_of(rank)] = false;
  open_[request.id] = {.answered = std::move(answered), .on_taken = std::move(on_taken)};
  effects_.broadcast(encode(request));
  const Duration extra = request.wants_stacks ? StatusQuery::time_for_stacks : 0s;
  effects_.after(time_to_answer + extra, [this, id = request.id] { close(id); });
  close_those_complete();
}

void StatusCollector::receive(StatusReply reply) {
  check_node(map_, reply.node);
  for (const RankStatus& status : reply.ranks) check_rank(map_, status.rank);
  check_summary(reply.calls, map_.nodes(), map_.size());
  const auto found = open_.find(reply.id);
  if (found == open_.end() || found->second.answered[reply.node]) return;
  Open& open = found->second;
  open.answered[reply.node] = true;
  for (RankStatus& status : reply.ranks)
    open.statuses.ranks.emplace(status.rank, std::move(status));
  reply.calls.nodes = {reply.node};
  open.calls.push_back(std::move(reply.calls));
  close_those_complete();
}

void StatusCollector::take_calls(bool wants_descriptions, CallGatherer::OnSummary on_summary) {
  const CallQuery query{++last_id_, wants_descriptions};
  effects_.broadcast(encode(query.for_children()));
  effects_.after(query.time_left, [this, id = query.id] { calls_.close(id); });
  calls_.open(query.id, [this, on_summary = std::move(on_summary)](CallSummary calls) {
    on_summary(without_foreign_waits(std::move(calls)));
  });
}

void StatusCollector::receive(CallReply reply) {
  check_summary(reply.summary, map_.nodes(), map_.size());
  calls_.receive(std::move(reply));
}

CallSummary StatusCollector::without_foreign_waits(CallSummary calls) const {
  if (has_relatives_) std::erase_if(calls.waits, [](const Wait& wait) { return !wait.group; });
  return calls;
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
  CallSummary finished = last_calls();
  const auto has_answered = [&](int node) { return open.answered[node]; };
  if (!finished.nodes.empty() && std::ranges::none_of(finished.nodes.list(), has_answered))
    open.calls.push_back(std::move(finished));
  for (int node = 0; node < map_.nodes(); ++node) {
    if (open.answered[node]) continue;
    if (!is_finished(node)) {
      open.statuses.silent_nodes.push_back(node);
      continue;
    }
    open.calls.push_back({.nodes = {node}});
    for (const int rank : map_.ranks_on(node)) {
      open.statuses.ranks[rank] = {.rank = rank, .phase = RankPhase::ended, .end = ended_.at(rank)};
    }
  }
  // In the order of the nodes, their sets of ranks grow at the end, which is quickest.
  std::ranges::sort(open.calls, {}, [](const CallSummary& each) { return each.nodes.front(); });
  open.statuses.calls = without_foreign_waits(merge(std::move(open.calls)));
  open.on_taken(open.statuses);
}

}  // namespace xrun
