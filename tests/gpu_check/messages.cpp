// Whether sends and receives on GPU memory deliver the right numbers, in every order that the
// interface allows. Each rank sends to the next.
#include "checker.hpp"

namespace gpu_check {
namespace {

class Messages : public Checker {
 public:
  using Checker::Checker;

  // Before the communicator has a route.
  void blocking() {
    for (const size_t count : sizes()) {
      upload(in_, XRUN_F32, count, values_of(rank_));
      const auto send = [&] { check(xrun_send(comm_, in_, count, XRUN_F32, next_, 0, stream_)); };
      if (rank_ == 0) send();
      check(xrun_recv(comm_, out_, count, XRUN_F32, previous_, 0, stream_));
      if (rank_ != 0) send();
      expect("recv", out_, XRUN_F32, count, values_of(previous_));
    }
  }

  // With ncclSend and ncclRecv alone this would hang, or mix them up.
  void all_send_first_and_receive_by_tag() {
    for (CUstream stream : {stream_, CUstream{}, CU_STREAM_PER_THREAD}) {
      CUstream own = std::exchange(stream_, stream);
      for (const size_t count : sizes()) exchange_by_tag(count);
      stream_ = own;
    }
  }

  void across_a_collective() {
    const size_t count = sizes().back();
    char* const rest = in_ + count * 4;
    upload(in_, XRUN_F32, count + 1000, values_of(rank_));
    xrun_request* send = nullptr;
    check(xrun_isend(comm_, in_, count, XRUN_F32, next_, 1, stream_, &send));
    check(xrun_allreduce(comm_, rest, rest, 1000, XRUN_F32, XRUN_SUM, stream_));
    check(xrun_recv(comm_, out_, count, XRUN_F32, previous_, 1, stream_));
    check(xrun_request_wait(send));
    expect("recv after an allreduce", out_, XRUN_F32, count, values_of(previous_));
    expect("allreduce after an isend", rest, XRUN_F32, 1000, shifted(totals(), count));
  }

  void both_ways_in_a_group() {
    for (const size_t count : sizes()) {
      const size_t bytes = count * 4;
      upload(in_, XRUN_F32, 3 * count, values_of(rank_));
      check(xrun_group_start(comm_));
      check(xrun_send(comm_, in_, count, XRUN_F32, next_, 2, stream_));
      check(xrun_send(comm_, in_ + bytes, count, XRUN_F32, previous_, 3, stream_));
      check(xrun_allreduce(comm_, in_ + 2 * bytes, out_ + 2 * bytes, count, XRUN_F32, XRUN_SUM,
                           stream_));
      check(xrun_recv(comm_, out_ + bytes, count, XRUN_F32, next_, 3, stream_));
      check(xrun_recv(comm_, out_, count, XRUN_F32, previous_, 2, stream_));
      check(xrun_group_end(comm_));
      expect("a group's recv", out_, XRUN_F32, count, values_of(previous_));
      expect("a group's recv", out_ + bytes, XRUN_F32, count, shifted(values_of(next_), count));
      expect("a group's allreduce", out_ + 2 * bytes, XRUN_F32, count,
             shifted(totals(), 2 * count));
    }
  }

 private:
  static constexpr size_t parts = 4;

  // The middle two lie on either side of the limit for travelling through the host.
  std::array<size_t, 4> sizes() const { return {1, 16384, 16385, capacity_ / 4 / parts}; }

  // Two messages have each tag. One on host memory with the first tag follows them.
  void exchange_by_tag(size_t count) {
    upload(in_, XRUN_F32, parts * count, values_of(rank_));
    std::vector<xrun_request*> started;
    for (size_t part = 0; part < parts; ++part) {
      check(xrun_isend(comm_, in_ + part * count * 4, count, XRUN_F32, next_,
                       static_cast<int>(part / 2), stream_, &started.emplace_back()));
    }
    check(xrun_isend(comm_, &rank_, 1, XRUN_I32, next_, 0, nullptr, &started.emplace_back()));
    for (const size_t part : {2, 0, 3, 1}) {
      check(xrun_irecv(comm_, out_ + part * count * 4, count, XRUN_F32, previous_,
                       static_cast<int>(part / 2), stream_, &started.emplace_back()));
    }
    int sender = -1;
    check(xrun_recv(comm_, &sender, 1, XRUN_I32, previous_, 0, nullptr));
    await_elsewhere(started);
    if (sender != previous_) mistake_ = "a message on host memory is wrong";
    expect("irecv", out_, XRUN_F32, parts * count, values_of(previous_));
  }

  int next_ = (rank_ + 1) % ranks_;
  int previous_ = (rank_ + ranks_ - 1) % ranks_;
};

}  // namespace

void check_messages(xrun_route route, size_t max_size) {
  Rank rank(route, false);
  Messages checks(rank, std::min(max_size, large_size));
  checks.run("send and recv", &Messages::blocking);
  checks.run("isend and irecv, by tag", &Messages::all_send_first_and_receive_by_tag);
  checks.run("a message across a collective", &Messages::across_a_collective);
  checks.run("messages in a group", &Messages::both_ways_in_a_group);
  require_route(rank.comm.get(), route);
  checks.conclude();
}

}  // namespace gpu_check
