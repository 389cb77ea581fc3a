#include "worker_lib/collectives/host_route.hpp"

#include <random>

#include "support/elements.hpp"
#include "unit/catch.hpp"
#include "unit/worker_lib/collectives/thread_transport.hpp"
#include "worker_lib/core/arguments.hpp"

using namespace xrun;
using namespace xrun::worker;
using thread_transport::run_ranks;

namespace {

constexpr size_t tiny_segment = 1024;

// One node, a rank to a node, and uneven or interleaved nodes. A test runs once for each.
RankMap any_layout() {
  return RankMap(GENERATE(values<std::vector<int>>({{0, 0},
                                                    {0, 0, 0},
                                                    {0, 1},
                                                    {0, 1, 2},
                                                    {0, 0, 1, 1},
                                                    {0, 1, 2, 0, 1, 0},
                                                    {0, 1, 2, 3, 3},
                                                    {0, 1, 1, 1, 2, 3, 4, 4}})));
}

void run_call(HostRoute& route, const Arguments& arguments, int rank, int ranks) {
  const Call call = make_call(arguments, rank, ranks);
  route.run(call.signature, call);
}

// Makes the call on sample data, and throws if the result differs from plain arithmetic's.
void check_call(HostRoute& route, Arguments call, bool in_place, int rank, int ranks) {
  const auto dtype = static_cast<xrun_dtype>(call.dtype);
  const auto op = static_cast<xrun_op>(call.op);
  const size_t inputs = call.count * (call.kind == Kind::reduce_scatter ? ranks : 1);
  const size_t outputs = call.count * (call.kind == Kind::allgather ? ranks : 1);
  const auto expected = [&](size_t i) {
    if (call.kind == Kind::broadcast) return elements::sample(dtype, op, call.root, i);
    if (call.kind == Kind::allgather) {
      return elements::sample(dtype, op, static_cast<int>(i / call.count), i % call.count);
    }
    const size_t index = i + (call.kind == Kind::reduce_scatter ? rank * call.count : 0);
    return elements::reduce(op, ranks,
                            [&](int r) { return elements::sample(dtype, op, r, index); });
  };

  std::vector<char> in(std::max(inputs, outputs) * size_of(dtype));
  std::vector<char> out(outputs * size_of(dtype));
  std::vector<char> wanted = out;
  for (size_t i = 0; i < inputs; ++i) {
    elements::set(in.data(), dtype, i, elements::sample(dtype, op, rank, i));
  }
  for (size_t i = 0; i < outputs; ++i) elements::set(wanted.data(), dtype, i, expected(i));
  call.in = in.data();
  call.out = in_place ? in.data() : out.data();
  run_call(route, call, rank, ranks);
  if (!std::equal(wanted.begin(), wanted.end(), static_cast<const char*>(call.out))) {
    throw std::runtime_error(fmt::format("rank {} has a wrong {}", rank,
                                         describe(make_call(call, rank, ranks).signature)));
  }
}

}  // namespace

TEST_CASE("random collectives agree with plain arithmetic on any layout of ranks") {
  const RankMap map = any_layout();
  CAPTURE(map.size(), map.nodes());
  const std::string error = run_ranks(map, tiny_segment, [&](HostRoute& route, int rank) {
    std::mt19937 random(map.size() * 100 + map.nodes());  // the same on every rank
    for (int round = 0; round < 20; ++round) {
      for (const Kind kind :
           {Kind::allreduce, Kind::broadcast, Kind::allgather, Kind::reduce_scatter}) {
        Arguments call{.kind = kind, .dtype = elements::all_dtypes[random() % 7]};
        call.count = random() % (round % 2 == 0 ? 12 : 1500);
        if (kind == Kind::broadcast) call.root = static_cast<int>(random() % map.size());
        if (kind == Kind::allreduce || kind == Kind::reduce_scatter) {
          call.op = elements::all_ops[random() % 5];
        }
        check_call(route, call, random() % 2 == 0, rank, map.size());
      }
    }
  });
  INFO(error);
  CHECK(error.empty());
}

TEST_CASE("long messages between nodes are reduced in pieces, by hypercube and by ring") {
  const RankMap map(GENERATE(std::vector{0, 1}, std::vector{0, 1, 2}));
  const size_t count = map.size() * (Consumer::piece_bytes / sizeof(double) + 100);
  const std::string error = run_ranks(map, 0, [&](HostRoute& route, int rank) {
    check_call(route, {.kind = Kind::allreduce, .count = count, .dtype = XRUN_F64}, true, rank,
               map.size());
  });
  INFO(error);
  CHECK(error.empty());
}

TEST_CASE("all ranks hold the same bits after a sum that rounds") {
  const RankMap map = any_layout();
  const size_t count = GENERATE(100, 1000);
  CAPTURE(map.size(), map.nodes(), count);
  std::vector<std::vector<float>> sums(map.size(), std::vector<float>(count));
  const std::string error = run_ranks(map, tiny_segment, [&](HostRoute& route, int rank) {
    std::mt19937 random(rank);
    for (float& value : sums[rank]) value = std::normal_distribution<float>()(random);
    float* data = sums[rank].data();
    run_call(route, {Kind::allreduce, data, data, count, XRUN_F32}, rank, map.size());
  });
  INFO(error);
  REQUIRE(error.empty());
  CHECK(sums == std::vector(map.size(), sums[0]));
}

TEST_CASE("no rank finishes a call that one rank makes differently") {
  const RankMap map = any_layout();
  const size_t odd_count = GENERATE(0, 5000);
  CAPTURE(map.size(), map.nodes(), odd_count);
  std::atomic<int> finished = 0;
  const std::string error = run_ranks(map, tiny_segment, [&](HostRoute& route, int rank) {
    std::vector<char> data(rank == map.size() - 1 ? odd_count : 10);
    run_call(route, {Kind::allreduce, data.data(), data.data(), data.size()}, rank, map.size());
    ++finished;
  });
  CHECK(error == "signatures differ");
  CHECK(finished == 0);
}
