// Uses and misuses groups, requests, messages and parts on the GPU.
// usage: gpu_further_scenarios SCENARIO [small|large], which is the size of its messages
#include <map>
#include <vector>

#include "scenario.hpp"

namespace {

size_t message_count = count;

std::span<float> new_message() { return {new_gpu_memory<float>(message_count), message_count}; }

void expect_other_count(Rank& r) {
  r.sum();
  const std::span<float> out = new_message();
  const std::vector<size_t> sent(r.comm.size(), 10);
  std::vector<size_t> expected = sent;
  if (r.is_odd()) expected[0] = 9;
  r.comm.alltoallv(r.values.first(20), sent, out.first(10 + expected[0]), expected, r.stream);
  r.synchronise();
}

// Of 50 calls. With `differs`, rank 1 has another operation in one.
void make_group(Rank& r, bool differs) {
  r.sum();
  {
    const xrun::Group group = r.comm.group();
    for (size_t i = 0; i < 50; ++i) {
      const xrun_op op = differs && r.is_odd() && i == 7 ? XRUN_MAX : XRUN_AVG;
      r.comm.allreduce(r.values.subspan(20 * i, 20), op, r.stream);
    }
  }
  r.synchronise();
}

void start_other_count(Rank& r) {
  r.sum();
  r.comm.iallreduce(r.values.first(r.is_odd() ? 999 : count), XRUN_SUM, r.stream).wait();
  r.synchronise();
}

// Rank 1 begins only when the others have started everything.
void start_ahead(Rank& r) {
  r.sum();
  if (r.is_odd()) await_file("started");
  r.upload();
  xrun::Request barrier = r.comm.ibarrier();
  xrun::Request sum = r.comm.iallreduce(r.values, XRUN_SUM, r.stream);
  if (r.comm.rank() == 0) {
    usleep(50'000);
    require(!sum.done(), "it was done before the other rank had called");
    make_file("started");
  }
  sum.wait();
  require(barrier.done(), "the requests were done out of order");
  r.expect_sum();
}

// Rank 1 starts them in the other order, which only the staged route allows.
void start_on_two_parts(Rank& r) {
  r.sum();
  xrun::Communicator part = r.comm.split(0).value();
  part.gpu_start();
  const std::span<float> other = new_message();
  r.upload();
  std::vector<xrun::Request> started;
  if (r.is_odd()) started.push_back(part.iallreduce(other, XRUN_MAX, r.stream));
  started.push_back(r.comm.iallreduce(r.values, XRUN_SUM, r.stream));
  if (!r.is_odd()) started.push_back(part.iallreduce(other, XRUN_MAX, r.stream));
  for (xrun::Request& request : started) request.wait();
  r.expect_sum();
}

void start_on_pinned(Rank& r) {
  const std::span<float> pinned(new_pinned_memory<float>(count), count);
  r.stream = CU_STREAM_PER_THREAD;
  r.upload();
  queue_copy(pinned.data(), r.values.data(), pinned.size_bytes(), r.stream);
  xrun::Request request = r.comm.iallreduce(pinned, XRUN_MAX, r.stream);
  while (!request.done()) usleep(1000);  // so that another thread does it
  request.wait();
  require(pinned.back() == static_cast<float>(r.comm.size()), "the copy was not waited for");
}

void misuse(Rank& r) {
  const int peer = 1 - r.comm.rank();
  const std::span<float> pinned(new_pinned_memory<float>(count), count);
  use_gpu(r.gpu + 1);
  const std::span<float> foreign = new_message();
  CUstream foreign_stream = new_stream();
  use_gpu(r.gpu);
  int source = 0;
  r.expect_refusal([&] { r.comm.recv_any(r.values, source); });
  r.expect_refusal([&] { r.comm.isend(foreign, peer).wait(); });
  r.expect_refusal([&] { r.comm.iallreduce(r.values, XRUN_SUM, foreign_stream).wait(); });
  r.sum();
  const auto in_a_group = [&](std::span<float> second, CUstream stream) {
    const xrun::Group group = r.comm.group();
    r.comm.allreduce(r.values, XRUN_SUM, r.stream);
    r.comm.allreduce(second, XRUN_SUM, stream);
  };
  r.expect_refusal([&] { in_a_group(foreign, r.stream); });
  r.expect_refusal([&] { in_a_group(pinned, r.stream); });
  r.expect_refusal([&] { in_a_group(r.values, nullptr); });
  r.expect_refusal([&] {
    const xrun::Group group = r.comm.group();
    r.comm.allreduce(pinned.first(1), XRUN_SUM, nullptr);
    r.comm.allreduce(pinned.subspan(1, 1), XRUN_SUM, r.stream);
    r.comm.allreduce(pinned.last(1), XRUN_SUM, new_stream());
  });
  must(cuGraphDestroy(r.capture([&] {
    r.expect_refusal([&] { r.comm.isend(r.values, peer, 0, r.stream).wait(); });
    r.expect_refusal([&] { r.comm.iallreduce(pinned, XRUN_SUM, r.stream).wait(); });
  })));
  r.sum();
}

// Rank 0 sends with tag 5, and rank 1 does `instead` of receiving that.
std::function<void(Rank&)> send_but(const std::function<void(Rank&)>& instead) {
  return [instead](Rank& r) {
    r.is_odd() ? instead(r) : r.comm.send(new_message(), 1, 5, r.stream);
    r.comm.barrier();
  };
}

void receive(Rank& r) { r.comm.recv(new_message(), 0, 5, r.stream); }

// With STAND_IN_NCCL_FAULT=hang-send, while NCCL has the message.
std::function<void(Rank&)> amid_message(void (*action)()) {
  return send_but([action](Rank& r) {
    const xrun::Request request = r.comm.irecv(new_message(), 0, 5, r.stream);
    usleep(500'000);
    action();
  });
}

void receive_from_one_that_leaves(Rank& r) {
  if (r.is_odd()) _exit(0);
  r.comm.recv(new_message(), 1, 5, r.stream);
}

// Rank 0 finalizes with a send and a receive open, and rank 1 takes only the first.
void finalize_amid_messages(Rank& r) {
  if (r.is_odd()) return receive(r);
  xrun_request* send = nullptr;
  xrun_request* never = nullptr;
  xrun_comm* comm = r.comm.get();
  xrun_isend(comm, new_message().data(), message_count, XRUN_F32, 1, 5, r.stream, &send);
  xrun_irecv(comm, new_message().data(), message_count, XRUN_F32, 1, 5, r.stream, &never);
  std::ignore = xrun::Communicator(std::move(r.comm));
  require(xrun_request_wait(send) == XRUN_OK, "the send was not finished");
  require(xrun_request_wait(never) == XRUN_ERROR_ABORTED, "the receive was not cancelled");
}

// Ranks 0 and 1 make one part, and ranks 2 and 3 another, backwards.
std::function<void(Rank&)> in_halves(bool starts_first, size_t count_of_rank_3 = count) {
  return [=](Rank& r) {
    if (starts_first) r.sum();
    xrun::Communicator half = r.comm.split(r.comm.rank() / 2, -r.comm.rank()).value();
    half.allreduce(r.values.first(r.comm.rank() == 3 ? count_of_rank_3 : count), XRUN_SUM,
                   r.stream);
    half.wait(r.stream);
    r.comm.barrier();
  };
}

const std::map<std::string, std::function<void(Rank&)>> scenarios = {
    {"other-counts", expect_other_count},
    {"group", [](Rank& r) { make_group(r, false); }},
    {"other-group", [](Rank& r) { make_group(r, true); }},
    {"other-request", start_other_count},
    {"start-ahead", start_ahead},
    {"two-orders", start_on_two_parts},
    {"pinned", start_on_pinned},
    {"misuse", misuse},
    {"message", send_but(receive)},
    {"shorter-message", send_but([](Rank& r) { r.comm.recv(r.values.first(9), 0, 5, r.stream); })},
    {"host-message",
     send_but([](Rank& r) { r.comm.recv(std::vector<float>(message_count), 0, 5); })},
    {"other-tag", send_but([](Rank& r) { r.comm.recv(new_message(), 0, 6, r.stream); })},
    {"receiver-sleeps", send_but([](Rank&) { pause(); })},
    {"receiver-leaves", send_but([](Rank&) { _exit(0); })},
    {"sender-leaves", receive_from_one_that_leaves},
    {"leave-amid-message", amid_message([] { _exit(0); })},
    {"die-amid-message", amid_message([] { raise(SIGKILL); })},
    {"finalize-amid-messages", finalize_amid_messages},
    {"halves", in_halves(true)},
    {"halves-first", in_halves(false)},
    {"halves-differ", in_halves(true, 999)},
};

}  // namespace

int main(int argc, char** argv) {
  if (argc == 3 && std::string(argv[2]) == "large") message_count = 100 * count;
  return play(scenarios.at(argc > 1 ? argv[1] : ""));
}
