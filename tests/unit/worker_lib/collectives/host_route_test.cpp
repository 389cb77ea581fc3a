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

constexpr Kind all_kinds[] = {Kind::allreduce,      Kind::broadcast, Kind::allgather,
                              Kind::reduce_scatter, Kind::reduce,    Kind::allgatherv,
                              Kind::alltoall,       Kind::alltoallv};

// One rank's part in a call on sample data, and what plain arithmetic makes of it.
class Trial {
 public:
  Trial(const Arguments& arguments, bool in_place, int rank, int ranks)
      : arguments_(arguments), rank_(rank), ranks_(ranks) {
    const Kind kind = arguments.kind;
    const bool exchanges = kind == Kind::alltoall || kind == Kind::alltoallv;
    const bool gathers = kind == Kind::allgather || kind == Kind::allgatherv;
    std::vector<size_t> in_counts;
    std::vector<size_t> out_counts;
    for (int peer = 0; peer < ranks; ++peer) {
      in_counts.push_back(count(rank, peer));
      out_counts.push_back(count(peer, rank));
      if (peer == 0 || exchanges || kind == Kind::reduce_scatter)
        append(in_, in_counts.back(), [&](size_t i) { return input(rank, peer, i); });
      if (exchanges || gathers)
        append(wanted_, out_counts.back(),
               [&](size_t i) { return input(peer, exchanges ? rank : 0, i); });
    }
    if (kind == Kind::broadcast) {
      append(wanted_, arguments.count, [&](size_t i) { return input(arguments.root, 0, i); });
    } else if (reduces(kind) && (kind != Kind::reduce || rank == arguments.root)) {
      append(wanted_, arguments.count, [&](size_t i) { return reduced(i); });
    }
    in_.resize(std::max(in_.size(), wanted_.size()));
    out_.resize(wanted_.size());
    Arguments given = arguments;
    given.in = in_.data();
    given.out = in_place && !exchanges && kind != Kind::allgatherv ? in_.data() : out_.data();
    given.in_counts = in_counts.data();
    given.out_counts = out_counts.data();
    call_ = make_call(given, rank, ranks);
  }

  const Call& call() const { return call_; }

  void verify() const {
    if (!std::equal(wanted_.begin(), wanted_.end(), call_.out))
      throw std::runtime_error(
          fmt::format("rank {} has a wrong {}", rank_, describe(call_.signature)));
  }

 private:
  xrun_dtype dtype() const { return static_cast<xrun_dtype>(arguments_.dtype); }
  xrun_op op() const { return static_cast<xrun_op>(arguments_.op); }

  // Some uneven blocks are empty.
  size_t count(int from, int to) const {
    if (arguments_.kind == Kind::allgatherv)
      return arguments_.count * ((from + arguments_.count) % 3);
    if (arguments_.kind == Kind::alltoallv) return arguments_.count * ((2 * from + to) % 4) / 2;
    return arguments_.count;
  }

  double input(int rank, int block, size_t index) const {
    return elements::sample(dtype(), op(), rank, index * ranks_ + block + arguments_.count);
  }

  double reduced(size_t index) const {
    const int block = arguments_.kind == Kind::reduce_scatter ? rank_ : 0;
    return elements::reduce(op(), ranks_, [&](int rank) { return input(rank, block, index); });
  }

  void append(std::vector<char>& buffer, size_t length, const auto& value) const {
    const size_t start = buffer.size();
    buffer.resize(start + length * size_of(dtype()));
    for (size_t i = 0; i < length; ++i) elements::set(&buffer[start], dtype(), i, value(i));
  }

  Arguments arguments_;
  int rank_;
  int ranks_;
  std::vector<char> in_;
  std::vector<char> out_;
  std::vector<char> wanted_;
  Call call_;
};

void check_call(HostRoute& route, const Arguments& arguments, bool in_place, int rank, int ranks) {
  const Trial trial(arguments, in_place, rank, ranks);
  route.run(trial.call().signature, trial.call());
  trial.verify();
}

Arguments any_call(std::mt19937& random, Kind kind, size_t count_below, int ranks) {
  Arguments call{.kind = kind,
                 .count = random() % count_below,
                 .dtype = elements::all_dtypes[random() % std::size(elements::all_dtypes)]};
  if (names_a_rank(kind)) call.root = static_cast<int>(random() % ranks);
  if (reduces(kind)) call.op = elements::all_ops[random() % std::size(elements::all_ops)];
  return call;
}

}  // namespace

TEST_CASE("random collectives agree with plain arithmetic on any layout of ranks") {
  const RankMap map = any_layout();
  CAPTURE(map.size(), map.nodes());
  const std::string error = run_ranks(map, tiny_segment, [&](HostRoute& route, int rank) {
    std::mt19937 random(map.size() * 100 + map.nodes());  // the same on every rank
    for (int round = 0; round < 16; ++round) {
      for (const Kind kind : all_kinds) {
        const Arguments call = any_call(random, kind, round % 2 == 0 ? 12 : 1500, map.size());
        check_call(route, call, random() % 2 == 0, rank, map.size());
      }
    }
  });
  INFO(error);
  CHECK(error.empty());
}

TEST_CASE("the calls of a group are right, whichever of them travel together") {
  const RankMap map = any_layout();
  CAPTURE(map.size(), map.nodes());
  const std::string error = run_ranks(map, 0, [&](HostRoute& route, int rank) {
    std::mt19937 random(map.size() * 100 + map.nodes());
    std::deque<Trial> trials;
    const auto add = [&](const Arguments& call) {
      trials.emplace_back(call, random() % 2 == 0, rank, map.size());
    };
    for (int round = 0; round < 40; ++round) {
      Arguments call = any_call(random, all_kinds[round % std::size(all_kinds)], 30, map.size());
      for (const size_t count : {call.count, size_t{7}, size_t{round < 8 ? 4200U : 1U}}) {
        call.count = count;
        add(call);
      }
    }
    // More than fit into one transfer.
    for (size_t less = 0; less < 18; ++less)
      add({.kind = Kind::allreduce, .count = 4096 - less, .dtype = XRUN_F64});
    std::vector<Call> calls;
    calls.reserve(trials.size());
    for (const Trial& trial : trials) calls.push_back(trial.call());
    route.run_group(signature_of_group(calls), calls);
    for (const Trial& trial : trials) trial.verify();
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

TEST_CASE("two nodes cut long messages alike, whichever of them works in place") {
  const Kind kind = GENERATE(Kind::allreduce, Kind::reduce, Kind::reduce_scatter, Kind::allgather,
                             Kind::broadcast, Kind::alltoall);
  const int rank_in_place = GENERATE(0, 1);
  const size_t count = 2 * Consumer::piece_bytes / sizeof(double) + 100;
  const std::string error = run_ranks(RankMap({0, 1}), 0, [&](HostRoute& route, int rank) {
    check_call(route, {.kind = kind, .count = count, .dtype = XRUN_F64}, rank == rank_in_place,
               rank, 2);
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
  const Kind kind = GENERATE(from_range(std::begin(all_kinds), std::end(all_kinds)));
  const Arguments odd = GENERATE_COPY(Arguments{.kind = kind, .count = 0, .dtype = XRUN_I8},
                                      Arguments{.kind = kind, .count = 5000, .dtype = XRUN_I8},
                                      Arguments{.kind = Kind::barrier});
  CAPTURE(map.size(), map.nodes(), kind, odd.kind, odd.count);
  std::atomic<int> finished = 0;
  const std::string error = run_ranks(map, tiny_segment, [&](HostRoute& route, int rank) {
    const Arguments usual{.kind = kind, .count = 10};
    check_call(route, rank == map.size() - 1 ? odd : usual, false, rank, map.size());
    ++finished;
  });
  CHECK(error == "signatures differ");
  CHECK(finished == 0);
}

TEST_CASE("no rank finishes an uneven alltoall in which one pair's counts differ") {
  const RankMap map = any_layout();
  CAPTURE(map.size(), map.nodes());
  std::atomic<int> finished = 0;
  const std::string error = run_ranks(map, tiny_segment, [&](HostRoute& route, int rank) {
    const std::vector<size_t> ones(map.size(), 1);
    std::vector<size_t> expected = ones;
    if (rank == map.size() - 1) expected[0] = 0;
    std::vector<char> data(2 * ones.size());
    run_call(route,
             {.kind = Kind::alltoallv,
              .in = data.data(),
              .out = &data[ones.size()],
              .in_counts = ones.data(),
              .out_counts = expected.data()},
             rank, map.size());
    ++finished;
  });
  CHECK(error == "counts differ");
  CHECK(finished == 0);
}
