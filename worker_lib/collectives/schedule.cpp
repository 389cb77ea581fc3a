#include "worker_lib/collectives/schedule.hpp"

#include <bit>
#include <set>

namespace xrun::worker {
namespace {

Span parts(const Boundaries& boundary, int first, int count = 1) {
  return {boundary(first), boundary(first + count)};
}

Boundaries even_boundaries(size_t bytes, int count) {
  return
      [bytes, piece = even_piece(bytes, count)](int part) { return std::min(bytes, part * piece); };
}

// After the first reduction, all that is still needed is in the output.
Transfer reducing_swap(const Schedule& so_far, int peer, Span sent, Span received) {
  return {peer, sent, peer, received, true, so_far.empty(), so_far.empty()};
}

}  // namespace

ScheduleBuilder::ScheduleBuilder(int node, int nodes)
    : node_(node),
      nodes_(nodes),
      corners_(static_cast<int>(std::bit_floor(static_cast<unsigned>(nodes)))),
      extras_(nodes - corners_) {}

std::vector<int> ScheduleBuilder::neighbours() const {
  std::set<int> all = {around(1), around(-1)};
  for (int bit = 1; bit < corners_ && !is_extra(node_); bit *= 2) all.insert(across(bit));
  return {all.begin(), all.end()};
}

Pattern ScheduleBuilder::pattern_for(size_t bytes) const {
  constexpr size_t smallest_ring_piece = 32 << 10;
  return extras_ > 0 && bytes / nodes_ >= smallest_ring_piece ? Pattern::ring : Pattern::hypercube;
}

Schedule ScheduleBuilder::allreduce_by_doubling(size_t bytes) const {
  const Span all{0, bytes};
  Schedule schedule;
  add_fold(schedule, all, true);
  for (int bit = 1; bit < corners_ && !is_extra(node_); bit *= 2) {
    schedule.push_back(reducing_swap(schedule, across(bit), all, all));
  }
  add_unfold(schedule, all);
  return schedule;
}

Schedule ScheduleBuilder::allreduce(Pattern pattern, size_t bytes) const {
  Schedule schedule;
  if (pattern == Pattern::ring) {
    const Boundaries boundary = even_boundaries(bytes, nodes_);
    add_ring_reduction(schedule, boundary);
    add_ring_gather(schedule, boundary);
  } else {
    const Boundaries of_corner = even_boundaries(bytes, corners_);
    add_fold(schedule, {0, bytes}, true);
    add_halving(schedule, of_corner);
    add_doubling(schedule, of_corner);
    add_unfold(schedule, {0, bytes});
  }
  return schedule;
}

Schedule ScheduleBuilder::reduce_scatter(Pattern pattern, const Boundaries& boundary) const {
  Schedule schedule;
  if (pattern == Pattern::ring) {
    add_ring_reduction(schedule, boundary);
  } else {
    add_fold(schedule, parts(boundary, 0, nodes_), true);
    add_halving(schedule, [&](int corner) { return boundary(node_at(corner)); });
    if (is_paired(node_)) add_unfold(schedule, parts(boundary, node_ | 1));
  }
  return schedule;
}

Schedule ScheduleBuilder::allgather(Pattern pattern, const Boundaries& boundary) const {
  Schedule schedule;
  if (pattern == Pattern::ring) {
    add_ring_gather(schedule, boundary);
  } else {
    if (is_paired(node_)) add_fold(schedule, parts(boundary, node_ | 1), false);
    add_doubling(schedule, [&](int corner) { return boundary(node_at(corner)); });
    add_unfold(schedule, parts(boundary, 0, nodes_));
  }
  return schedule;
}

Schedule ScheduleBuilder::broadcast(Pattern pattern, int root, size_t bytes) const {
  const Span all{0, bytes};
  Schedule schedule;
  const auto send = [&](int peer) { schedule.push_back({.to = peer, .sent = all}); };
  const auto receive = [&](int peer) { schedule.push_back({.from = peer, .received = all}); };
  if (pattern == Pattern::ring) {
    if (node_ != root) receive(around(-1));
    if (around(1) != root) send(around(1));
    return schedule;
  }
  const int distance = corner_of(node_) ^ corner_of(root);
  const bool pair_holds_it = distance == 0 && is_extra(root);
  if (pair_holds_it) add_fold(schedule, all, false);
  for (int bit = 1; bit < corners_ && !is_extra(node_); bit *= 2) {
    if (distance < bit) {
      send(across(bit));
    } else if (distance < 2 * bit) {
      receive(across(bit));
    }
  }
  if (!pair_holds_it) add_unfold(schedule, all);
  return schedule;
}

// A broadcast, backwards.
Schedule ScheduleBuilder::reduce(Pattern pattern, int root, size_t bytes) const {
  const Schedule forwards = broadcast(pattern, root, bytes);
  Schedule schedule;
  for (auto step = forwards.rbegin(); step != forwards.rend(); ++step) {
    schedule.push_back({step->from, step->received, step->to, step->sent, step->to != nobody,
                        schedule.empty(), schedule.empty()});
  }
  return schedule;
}

void ScheduleBuilder::add_fold(Schedule& schedule, Span span, bool reduces) const {
  if (is_extra(node_)) {
    schedule.push_back({.to = node_ - 1, .sent = span, .sends_input = reduces});
  } else if (is_paired(node_)) {
    schedule.push_back(
        {.from = node_ + 1, .received = span, .reduces = reduces, .reduces_with_input = reduces});
  }
}

void ScheduleBuilder::add_unfold(Schedule& schedule, Span span) const {
  if (is_extra(node_)) {
    schedule.push_back({.from = node_ - 1, .received = span});
  } else if (is_paired(node_)) {
    schedule.push_back({.to = node_ + 1, .sent = span});
  }
}

void ScheduleBuilder::add_halving(Schedule& schedule, const Boundaries& of_corner) const {
  for (int bit = corners_ / 2; bit > 0 && !is_extra(node_); bit /= 2) {
    const int first = corner_of(node_) / bit * bit;
    schedule.push_back(reducing_swap(schedule, across(bit), parts(of_corner, first ^ bit, bit),
                                     parts(of_corner, first, bit)));
  }
}

void ScheduleBuilder::add_doubling(Schedule& schedule, const Boundaries& of_corner) const {
  for (int bit = 1; bit < corners_ && !is_extra(node_); bit *= 2) {
    const int first = corner_of(node_) / bit * bit;
    schedule.push_back({across(bit), parts(of_corner, first, bit), across(bit),
                        parts(of_corner, first ^ bit, bit)});
  }
}

void ScheduleBuilder::add_ring_reduction(Schedule& schedule, const Boundaries& boundary) const {
  for (int round = 1; round < nodes_; ++round) {
    schedule.push_back({around(1), parts(boundary, around(-round)), around(-1),
                        parts(boundary, around(-round - 1)), true, round == 1, true});
  }
}

void ScheduleBuilder::add_ring_gather(Schedule& schedule, const Boundaries& boundary) const {
  for (int round = 1; round < nodes_; ++round) {
    schedule.push_back({around(1), parts(boundary, around(1 - round)), around(-1),
                        parts(boundary, around(-round))});
  }
}

}  // namespace xrun::worker
