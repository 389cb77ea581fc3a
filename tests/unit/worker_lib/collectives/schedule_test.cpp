#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "unit/catch.hpp"
#include "worker_lib/collectives/schedule.hpp"

using namespace xrun::worker;

namespace {

// One value stands for 64 bytes. Node n's input is 2^n, so a sum shows who is in it, and how often.
using Cells = std::vector<uint64_t>;
constexpr size_t cell_bytes = 64;
constexpr int most_nodes = 21;

// Runs all nodes' schedules over queues. `filled` says which part of a node's output is set first.
std::vector<Cells> simulate(int nodes, size_t cells,
                            const std::function<Schedule(const ScheduleBuilder&)>& plan,
                            const std::function<Span(int)>& filled = {}) {
  std::vector<Cells> outputs(nodes, Cells(cells));
  std::vector<std::deque<Transfer>> pending(nodes);
  for (int node = 0; node < nodes; ++node) {
    const ScheduleBuilder builder(node, nodes);
    const std::vector<int> neighbours = builder.neighbours();
    for (const Transfer& transfer : plan(builder)) {
      for (const int peer : {transfer.to, transfer.from}) {
        if (peer != nobody && std::count(neighbours.begin(), neighbours.end(), peer) == 0) {
          FAIL("node " << node << " has no connection to " << peer);
        }
      }
      pending[node].push_back(transfer);
    }
    const Span own = filled ? filled(node) : Span{};
    std::fill_n(&outputs[node].front() + own.begin / cell_bytes, own.size() / cell_bytes,
                uint64_t{1} << node);
  }

  std::map<std::pair<int, int>, std::deque<Cells>> wires;
  const auto advance = [&](int node) {
    if (pending[node].empty()) return false;
    Transfer& transfer = pending[node].front();
    const uint64_t input = uint64_t{1} << node;
    if (transfer.to != nobody) {
      Cells& sent = wires[{node, std::exchange(transfer.to, nobody)}].emplace_back();
      for (size_t i = transfer.sent.begin; i < transfer.sent.end; i += cell_bytes) {
        sent.push_back(transfer.sends_input ? input : outputs[node][i / cell_bytes]);
      }
      return true;
    }
    if (transfer.from != nobody) {
      std::deque<Cells>& wire = wires[{transfer.from, node}];
      if (wire.empty()) return false;
      if (wire.front().size() * cell_bytes != transfer.received.size()) FAIL("sizes differ");
      for (size_t i = 0; i < wire.front().size(); ++i) {
        uint64_t& cell = outputs[node][transfer.received.begin / cell_bytes + i];
        cell = wire.front()[i] + (!transfer.reduces             ? 0
                                  : transfer.reduces_with_input ? input
                                                                : cell);
      }
      wire.pop_front();
    }
    pending[node].pop_front();
    return true;
  };
  for (bool moved = true; std::exchange(moved, false);) {
    for (int node = 0; node < nodes; ++node) moved = advance(node) || moved;
  }
  for (const auto& left : pending) REQUIRE(left.empty());
  REQUIRE(std::all_of(wires.begin(), wires.end(), [](auto& wire) { return wire.second.empty(); }));
  return outputs;
}

// Nodes have 1, 2, 1, 2 ... cells.
size_t uneven(int node) { return (node + node / 2) * cell_bytes; }
Span part_of(int node) { return {uneven(node), uneven(node + 1)}; }
uint64_t everybody(int nodes) { return (uint64_t{1} << nodes) - 1; }

}  // namespace

TEST_CASE("every allreduce counts every node exactly once") {
  for (int nodes = 2; nodes <= most_nodes; ++nodes) {
    for (const size_t cells : {1, 37}) {
      CAPTURE(nodes, cells);
      const size_t bytes = cells * cell_bytes;
      const std::vector<Cells> expected(nodes, Cells(cells, everybody(nodes)));
      REQUIRE(simulate(nodes, cells, [&](auto& s) { return s.allreduce_by_doubling(bytes); }) ==
              expected);
      for (const Pattern pattern : {Pattern::ring, Pattern::hypercube}) {
        REQUIRE(simulate(nodes, cells, [&](auto& s) { return s.allreduce(pattern, bytes); }) ==
                expected);
      }
    }
  }
}

TEST_CASE("reduce-scatter and allgather serve uneven nodes") {
  const Pattern pattern = GENERATE(Pattern::ring, Pattern::hypercube);
  for (int nodes = 2; nodes <= most_nodes; ++nodes) {
    CAPTURE(nodes);
    const size_t cells = uneven(nodes) / cell_bytes;
    const auto scattered =
        simulate(nodes, cells, [&](auto& s) { return s.reduce_scatter(pattern, uneven); });
    Cells own_parts;
    Cells owners;
    for (int node = 0; node < nodes; ++node) {
      for (size_t i = uneven(node); i < uneven(node + 1); i += cell_bytes) {
        own_parts.push_back(scattered[node][i / cell_bytes]);
        owners.push_back(uint64_t{1} << node);
      }
    }
    REQUIRE(own_parts == Cells(cells, everybody(nodes)));
    REQUIRE(simulate(
                nodes, cells, [&](auto& s) { return s.allgather(pattern, uneven); }, part_of) ==
            std::vector<Cells>(nodes, owners));
  }
}

TEST_CASE("a broadcast reaches everybody from any root") {
  const Pattern pattern = GENERATE(Pattern::ring, Pattern::hypercube);
  for (int nodes = 2; nodes <= most_nodes; ++nodes) {
    for (int root = 0; root < nodes; ++root) {
      CAPTURE(nodes, root);
      const auto outputs = simulate(
          nodes, 1, [&](auto& s) { return s.broadcast(pattern, root, cell_bytes); },
          [](int) {
            return Span{0, cell_bytes};
          });
      REQUIRE(outputs == std::vector<Cells>(nodes, {uint64_t{1} << root}));
    }
  }
}

TEST_CASE("a reduce counts every node exactly once at any root") {
  const Pattern pattern = GENERATE(Pattern::ring, Pattern::hypercube);
  for (int nodes = 2; nodes <= most_nodes; ++nodes) {
    for (int root = 0; root < nodes; ++root) {
      CAPTURE(nodes, root);
      const auto outputs =
          simulate(nodes, 3, [&](auto& s) { return s.reduce(pattern, root, 3 * cell_bytes); });
      REQUIRE(outputs[root] == Cells(3, everybody(nodes)));
    }
  }
}

TEST_CASE("connections are mutual, and few even among many nodes") {
  for (const int nodes : {2, 3, 12, 1000}) {
    for (int node = 0; node < nodes; ++node) {
      const std::vector<int> neighbours = ScheduleBuilder(node, nodes).neighbours();
      REQUIRE(neighbours.size() <= 11);
      REQUIRE(std::all_of(neighbours.begin(), neighbours.end(), [&](int peer) {
        const std::vector<int> theirs = ScheduleBuilder(peer, nodes).neighbours();
        return std::count(theirs.begin(), theirs.end(), node) == 1;
      }));
    }
  }
}
