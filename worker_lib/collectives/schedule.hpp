// The algorithms between nodes, as lists of transfers. Pure functions: they move no data.
#pragma once

#include <functional>
#include <vector>

#include "worker_lib/core/span.hpp"
#include "worker_lib/transport/interface/point_to_point.hpp"

namespace xrun::worker {

// A send and a receive that go on together, between an input and an output buffer of one size.
// What arrives lands in the output.
struct Transfer {
  int to = nobody;
  Span sent;
  int from = nobody;
  Span received;
  bool reduces = false;
  // For bytes that no earlier transfer has put in the output.
  bool sends_input = false;
  bool reduces_with_input = false;
};

using Schedule = std::vector<Transfer>;

// Node n's part of a buffer is from boundary(n) to boundary(n + 1).
using Boundaries = std::function<size_t(int node)>;

// The same traffic; a ring needs more rounds, but a hypercube of other than 2^k nodes makes some
// nodes hand all their data to a neighbour.
enum class Pattern { ring, hypercube };

// For two nodes or more.
class ScheduleBuilder {
 public:
  ScheduleBuilder(int node, int nodes);

  // Every node that a schedule can name: about log2(nodes) of them.
  std::vector<int> neighbours() const;
  Pattern pattern_for(size_t bytes) const;

  // Whole buffers are swapped in log2(nodes) rounds, after which each node has heard from all.
  Schedule allreduce_by_doubling(size_t bytes) const;
  Schedule allreduce(Pattern pattern, size_t bytes) const;
  Schedule reduce_scatter(Pattern pattern, const Boundaries& boundary) const;
  Schedule reduce(Pattern pattern, int root, size_t bytes) const;
  // These two work in the output alone.
  Schedule allgather(Pattern pattern, const Boundaries& boundary) const;
  Schedule broadcast(Pattern pattern, int root, size_t bytes) const;

 private:
  bool is_paired(int node) const { return node < 2 * extras_; }
  bool is_extra(int node) const { return is_paired(node) && node % 2 == 1; }
  int corner_of(int node) const { return is_paired(node) ? node / 2 : node - extras_; }
  int node_at(int corner) const { return corner < extras_ ? 2 * corner : corner + extras_; }
  int across(int bit) const { return node_at(corner_of(node_) ^ bit); }
  int around(int distance) const { return (node_ + nodes_ + distance) % nodes_; }

  // An extra node folds its data into its pair before the hypercube works, and is served after.
  void add_fold(Schedule& schedule, Span span, bool reduces) const;
  void add_unfold(Schedule& schedule, Span span) const;
  void add_halving(Schedule& schedule, const Boundaries& of_corner) const;
  void add_doubling(Schedule& schedule, const Boundaries& of_corner) const;
  void add_ring_reduction(Schedule& schedule, const Boundaries& boundary) const;
  void add_ring_gather(Schedule& schedule, const Boundaries& boundary) const;

  int node_;
  int nodes_;
  // The hypercube has 2^k corners. Each extra node is paired with the node before it.
  int corners_;
  int extras_;
};

}  // namespace xrun::worker
