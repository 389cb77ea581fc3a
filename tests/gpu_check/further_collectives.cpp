// Whether reduce, the uneven calls, groups, requests and parts give the right numbers.
#include <array>
#include <numeric>

#include "checker.hpp"

namespace gpu_check {
namespace {

using Counts = std::vector<size_t>;

size_t sum_before(const Counts& counts, size_t place) {
  return std::accumulate(counts.begin(), counts.begin() + static_cast<ptrdiff_t>(place), size_t{0});
}

class FurtherCollectives : public Checker {
 public:
  FurtherCollectives(Rank& rank, size_t capacity) : Checker(rank, capacity), route_(rank.route) {}

  void reduces() {
    for (const size_t count : block_sizes()) {
      reduce(out_, count, XRUN_F32, XRUN_SUM, 0);
      reduce(in_, count, XRUN_I8, XRUN_MIN, ranks_ - 1);
    }
    for (const xrun_dtype dtype : {XRUN_F16, XRUN_F32})
      reduce(out_, 1000, dtype, XRUN_AVG, ranks_ - 1);
  }

  void allgathervs() {
    for (const size_t count : block_sizes()) {
      for (const bool in_place : {false, true}) allgatherv(count, in_place);
    }
  }

  void alltoalls() {
    for (const size_t count : block_sizes()) {
      upload(in_, XRUN_F32, count * ranks_, values_of(rank_));
      check(xrun_alltoall(comm_, in_, out_, count, XRUN_F32, stream_));
      expect_alltoall(0, count);
      alltoallv([=](int from, int to) { return count * ((from + 2 * to + 1) % 3) / 2; });
    }
    alltoallv([](int from, int to) { return from == 0 && to == 0 ? 7 : 0; });
    alltoallv([this](int from, int to) { return from == ranks_ - 1 && to == 0 ? 7 : 0; });
  }

  void groups() {
    for (const size_t count : {size_t{5}, size_t{1000}, capacity_ / 4 / ranks_ / regions - 1}) {
      upload(in_, XRUN_F32, regions * count * ranks_, values_of(rank_));
      check(xrun_group_start(comm_));
      call_one_of_each(count);
      check(xrun_group_end(comm_));
      expect_one_of_each(count);
    }
    averages_in_a_group(XRUN_F16);
    averages_in_a_group(XRUN_BF16);
  }

  void requests() {
    constexpr size_t calls = 8;
    const size_t count = capacity_ / 4 / calls;
    for (CUstream stream : {stream_, CUstream{}, CU_STREAM_PER_THREAD}) {
      CUstream own = std::exchange(stream_, stream);
      upload(in_, XRUN_F32, calls * count, values_of(rank_));
      std::vector<xrun_request*> started(calls + 1);
      check(xrun_ibarrier(comm_, &started[calls]));
      for (size_t i = 0; i < calls; ++i) {
        check(xrun_iallreduce(comm_, in_ + i * count * 4, out_ + i * count * 4, count, XRUN_F32,
                              XRUN_SUM, stream_, &started[i]));
      }
      await_elsewhere(started);
      expect("iallreduce", out_, XRUN_F32, calls * count, totals());

      upload(in_, XRUN_F32, regions * 1000 * ranks_, values_of(rank_));
      check(xrun_group_start(comm_));
      call_one_of_each(1000);
      check(xrun_igroup_end(comm_, started.data()));
      await_elsewhere({started[0]});
      expect_one_of_each(1000);
      stream_ = own;
    }
  }

  void group_in_a_graph() {
    groups();  // so that NCCL has connected
    replay(
        [this] {
          check(xrun_group_start(comm_));
          call_one_of_each(1000);
          check(xrun_group_end(comm_));
        },
        [this] { upload(in_, XRUN_F32, regions * 1000 * ranks_, values_of(rank_)); },
        [this] { expect_one_of_each(1000); });
  }

  // A part starts its own route, since the whole has none yet.
  void split_before_the_route() { split(0, -rank_); }

  void splits() {
    allreduce(in_, out_, 1000);
    check(xrun_allreduce(comm_, in_, out_, 1000, XRUN_F32, XRUN_SUM, stream_));  // still queued
    split(0, -rank_);
    split(rank_ % 2, 0);
    split(rank_ == 0 ? XRUN_NO_COLOR : 5, 0);
    allreduce(in_, out_, 1000);
  }

  void subset() {
    const std::array ends = {ranks_ - 1, 0};
    xrun_comm* part = nullptr;
    if (rank_ == 0 || rank_ == ranks_ - 1) check(xrun_subset(comm_, ends.data(), 2, &part));
    within(part, [this] { groups(); });
  }

 private:
  static constexpr size_t regions = 8;  // of the buffers, one for each call of a group

  void split(int color, int key) {
    xrun_comm* part = nullptr;
    check(xrun_split(comm_, color, key, &part));
    within(part, [this] {
      allreduce(in_, out_, 1000, XRUN_F32, XRUN_AVG);
      xrun_comm* nested = nullptr;
      check(xrun_split(comm_, 0, -rank_, &nested));
      within(nested, [this] { allgatherv(1000, false); });
    });
  }

  // Runs checks on a part, if the rank has one, and frees it.
  void within(xrun_comm* part, const std::function<void()>& checks) {
    uploads_ += 100;  // so that nothing from before can pass
    if (part == nullptr) return;
    const auto whole = std::tuple(comm_, rank_, ranks_, uploads_);
    std::tie(comm_, rank_, ranks_) = std::tuple(part, xrun_rank(part), xrun_size(part));
    checks();
    require_route(part, route_);
    std::tie(comm_, rank_, ranks_, uploads_) = whole;
    check(xrun_finalize(part));
  }

  void reduce(char* out, size_t count, xrun_dtype dtype, xrun_op op, int root) {
    upload(in_, dtype, count, values_of(rank_, dtype, op));
    check(xrun_reduce(comm_, in_, rank_ == root ? out : nullptr, count, dtype, op, root, stream_));
    if (rank_ == root) {
      expect(std::string("reduce ") + op_names[op], out, dtype, count, totals(dtype, op));
    } else {
      expect("reduce's input", in_, dtype, count, values_of(rank_, dtype, op));
    }
  }

  Counts uneven_counts(size_t most) const {
    Counts counts;
    for (int rank = 0; rank < ranks_; ++rank) counts.push_back(most * (2 - (rank + most) % 3) / 2);
    return counts;
  }

  void allgatherv(size_t most, bool in_place) {
    const Counts counts = uneven_counts(most);
    char* in = in_place ? out_ + sum_before(counts, rank_) * 4 : in_;
    upload(in, XRUN_F32, counts[rank_], values_of(rank_));
    check(xrun_allgatherv(comm_, in, out_, counts.data(), XRUN_F32, stream_));
    for (int from = 0; from < ranks_; ++from)
      expect("allgatherv", out_ + sum_before(counts, from) * 4, XRUN_F32, counts[from],
             values_of(from));
  }

  // As frameworks do, it gives null for an empty buffer.
  void alltoallv(const std::function<size_t(int from, int to)>& count_of) {
    const auto sent_by = [&](int from) {
      Counts counts;
      for (int to = 0; to < ranks_; ++to) counts.push_back(count_of(from, to));
      return counts;
    };
    const Counts sent = sent_by(rank_);
    Counts expected;
    for (int from = 0; from < ranks_; ++from) expected.push_back(count_of(from, rank_));
    upload(in_, XRUN_F32, sum_before(sent, ranks_), values_of(rank_));
    check(xrun_alltoallv(comm_, sum_before(sent, ranks_) > 0 ? in_ : nullptr, sent.data(),
                         sum_before(expected, ranks_) > 0 ? out_ : nullptr, expected.data(),
                         XRUN_F32, stream_));
    for (int from = 0; from < ranks_; ++from) {
      expect("alltoallv", out_ + sum_before(expected, from) * 4, XRUN_F32, expected[from],
             shifted(values_of(from), sum_before(sent_by(from), rank_)));
    }
  }

  void expect_alltoall(size_t start, size_t count) {
    for (int from = 0; from < ranks_; ++from) {
      expect("alltoall", out_ + (start + from * count) * 4, XRUN_F32, count,
             shifted(values_of(from), start + rank_ * count));
    }
  }

  void call_one_of_each(size_t count) {
    const auto in = [&](size_t region) { return in_ + region * count * ranks_ * 4; };
    const auto out = [&](size_t region) { return out_ + region * count * ranks_ * 4; };
    const Counts even(ranks_, count);
    constexpr xrun_dtype f32 = XRUN_F32;
    check(xrun_allreduce(comm_, in(0), out(0), count, f32, XRUN_SUM, stream_));
    check(xrun_broadcast(comm_, in(1), out(1), count, f32, ranks_ - 1, stream_));
    check(xrun_allgather(comm_, in(2), out(2), count, f32, stream_));
    check(xrun_barrier(comm_));
    check(xrun_reduce_scatter(comm_, in(3), in(3), count, f32, XRUN_SUM, stream_));
    check(xrun_reduce(comm_, in(4), out(4), count, f32, XRUN_SUM, 0, stream_));
    check(xrun_alltoall(comm_, in(5), out(5), count, f32, stream_));
    check(xrun_alltoallv(comm_, in(6), even.data(), out(6), even.data(), f32, stream_));
    check(xrun_allgatherv(comm_, in(7), out(7), even.data(), f32, stream_));
  }

  void expect_one_of_each(size_t count) {
    const size_t step = count * ranks_;
    const auto block = [&](const char* name, const char* buffer, size_t region, size_t place,
                           const ValueAt& values) {
      expect(std::string("a group's ") + name, buffer + (region * step + place * count) * 4,
             XRUN_F32, count, shifted(values, region * step));
    };
    block("allreduce", out_, 0, 0, totals());
    block("broadcast", out_, 1, 0, values_of(ranks_ - 1));
    block("reduce_scatter", in_, 3, 0, shifted(totals(), rank_ * count));
    if (rank_ == 0) block("reduce", out_, 4, 0, totals());
    for (const size_t region : {5, 6}) expect_alltoall(region * step, count);
    for (int from = 0; from < ranks_; ++from) {
      block("allgather", out_, 2, from, values_of(from));
      block("allgatherv", out_, 7, from, values_of(from));
    }
  }

  void averages_in_a_group(xrun_dtype dtype) {
    constexpr size_t calls = 20;
    constexpr size_t count = 333;
    upload(in_, dtype, calls * count, values_of(rank_, dtype, XRUN_AVG));
    check(xrun_group_start(comm_));
    for (char* at = in_; at < in_ + calls * count * 2; at += count * 2)
      check(xrun_allreduce(comm_, at, at, count, dtype, XRUN_AVG, stream_));
    check(xrun_group_end(comm_));
    expect("a group's averages", in_, dtype, calls * count, totals(dtype, XRUN_AVG));
  }

  xrun_route route_;
};

}  // namespace

void check_further_collectives(xrun_route route, size_t max_size) {
  Rank rank(route);
  FurtherCollectives checks(rank, std::min(max_size, large_size));
  checks.run("reduce", &FurtherCollectives::reduces);
  checks.run("allgatherv", &FurtherCollectives::allgathervs);
  checks.run("alltoall and alltoallv", &FurtherCollectives::alltoalls);
  checks.run("groups", &FurtherCollectives::groups);
  checks.run("requests", &FurtherCollectives::requests);
  if (route == XRUN_ROUTE_NCCL && rank.comm.size() > 1)
    checks.run("a group in a graph", &FurtherCollectives::group_in_a_graph);
  checks.conclude();
}

void check_parts(xrun_route route, size_t max_size) {
  Rank rank(route, false);
  FurtherCollectives checks(rank, std::min(max_size, large_size));
  checks.run("a split before the route has started", &FurtherCollectives::split_before_the_route);
  checks.run("splits, nested and uneven", &FurtherCollectives::splits);
  checks.run("a subset", &FurtherCollectives::subset);
  checks.conclude();
}

}  // namespace gpu_check
