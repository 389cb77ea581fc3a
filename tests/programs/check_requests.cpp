// Requests, groups, messages and parts through xrun.hpp: from several threads, refused, cut short,
// and for what they leave open. It needs two ranks or more.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <future>
#include <vector>
#include <xrun/xrun.hpp>

namespace {

using Ints = std::vector<int>;
using xrun::Communicator;

void expect(bool holds, int line = __builtin_LINE()) {
  if (!holds) throw std::runtime_error("line " + std::to_string(line));
}

void expect_error(xrun_status status, std::string_view mention, auto body,
                  int line = __builtin_LINE()) {
  try {
    body();
  } catch (const xrun::Error& error) {
    const bool is_it = error.status() == status &&
                       std::string_view(error.what()).find(mention) != std::string_view::npos;
    if (is_it) return;
    std::fprintf(stderr, "status %d: %s\n", error.status(), error.what());
  }
  expect(false, line);
}

void expect_refusal(std::string_view mention, auto body, int line = __builtin_LINE()) {
  expect_error(XRUN_ERROR_ARGUMENT, mention, body, line);
}

int next(const Communicator& comm) { return (comm.rank() + 1) % comm.size(); }
int previous(const Communicator& comm) { return (comm.rank() + comm.size() - 1) % comm.size(); }
void finalize(Communicator& comm) { const Communicator last = std::move(comm); }

ptrdiff_t count_own(const char* what) {
  return std::distance(std::filesystem::directory_iterator(std::string("/proc/self/") + what), {});
}

void use_every_call(Communicator& comm) {
  const int me = comm.rank();
  const int size = comm.size();
  const Ints mine(size, me);
  Ints ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  const std::vector<size_t> ones(size, 1);
  std::array<Ints, 7> outs;
  outs.fill(Ints(size, -1));
  std::vector<int8_t> least{static_cast<int8_t>(-me)};
  const Ints sent(100'000, me);
  Ints received(sent.size(), -1);
  int source = -1;
  std::array requests{comm.irecv_any(received, source, 3),
                      comm.iallreduce(least, XRUN_MIN),
                      comm.ireduce(mine, outs[0], 0, XRUN_MAX),
                      comm.ialltoall(mine, outs[1]),
                      comm.ialltoallv(mine, ones, outs[2], ones),
                      comm.iallgatherv(std::span(&me, 1), outs[3], ones),
                      comm.iallgather(std::span(&me, 1), outs[4]),
                      comm.ireduce_scatter(ranks, std::span(outs[5]).first(1)),
                      comm.ibarrier(),
                      comm.isend(sent, next(comm), 3)};
  {
    const xrun::Group group = comm.group();
    comm.recv(outs[6], previous(comm));
    comm.send(ranks, next(comm));
  }
  // Other threads wait for them, while this one goes on.
  std::vector<std::future<void>> waits;
  for (size_t first : {0, 1}) {
    waits.push_back(std::async(std::launch::async, [&, first] {
      for (size_t i = first; i < requests.size(); i += 2) requests[i].wait();
    }));
  }
  Ints root{me};
  comm.ibroadcast(root, size - 1).wait();
  for (std::future<void>& wait : waits) wait.get();
  expect(source == previous(comm) && received == Ints(sent.size(), source));
  expect(least[0] == 1 - size && root[0] == size - 1 && outs[5][0] == me * size);
  expect(outs[0] == Ints(size, me == 0 ? size - 1 : -1));
  for (const int index : {1, 2, 3, 4, 6}) expect(outs[index] == ranks);
}

void use_parts_from_threads() {
  Communicator world;
  std::vector<std::future<void>> threads;
  for (const int direction : {1, -1}) {
    threads.push_back(std::async(std::launch::async,
                                 [part = *world.split(0, direction * world.rank())]() mutable {
                                   for (int round = 0; round < 3; ++round) {
                                     Communicator inner = *part.split(0, -part.rank());
                                     use_every_call(part);
                                     use_every_call(inner);
                                   }
                                 }));
  }
  use_every_call(world);
  finalize(world);
  for (std::future<void>& thread : threads) thread.get();
}

void connect_when_needed_and_leave_nothing_open() {
  Communicator world;
  const auto cycle = [&](bool uses_everything) {
    Communicator part = *world.split(0, -world.rank());
    if (uses_everything) use_every_call(part);
    part.send(Ints{1}, next(part), 9);  // which nobody receives
    part.barrier();
  };
  cycle(true);
  world.barrier();
  const ptrdiff_t threads = count_own("task");
  const ptrdiff_t descriptors = count_own("fd");
  for (int round = 0; round < 200; ++round) cycle(round % 50 == 0);
  // A wait in the world may have made probes, and an ended thread is listed for a moment.
  expect(count_own("fd") <= descriptors + 4 * world.size() && count_own("task") <= threads + 2);

  const auto sockets = [] {
    return std::ranges::count_if(std::filesystem::directory_iterator("/proc/self/fd"),
                                 [](const auto& entry) { return entry.is_socket(); });
  };
  const ptrdiff_t before = sockets();
  std::vector<Communicator> unused;
  unused.reserve(40);
  while (unused.size() < 40) unused.push_back(*world.split(0));
  expect(sockets() <= before + 4 * world.size() && count_own("task") <= threads + 2);
}

void refuse_and_carry_on() {
  Communicator world;
  const int me = world.rank();
  Ints data(world.size(), 1);
  const std::vector<size_t> ones(world.size(), 1);
  expect_refusal("color is -2", [&] { world.split(-2); });
  expect_refusal("empty", [&] { world.subset({}); });
  expect_refusal("twice", [&] { world.subset(Ints{me, me}); });
  expect_refusal("not in the list", [&] { world.subset(Ints{next(world)}); });
  expect_refusal("no rank 99", [&] { world.subset(Ints{me, 99}); });
  expect_refusal("needs another", [&] { world.send(data, me); });
  expect_refusal("no rank -2", [&] { world.recv(data, -2); });
  expect_refusal("tag is -1", [&] { world.isend(data, next(world), -1).wait(); });
  expect_refusal("in place", [&] { world.alltoall(data, data); });
  expect_refusal("must hold", [&] { world.allgatherv(data, data, ones); });
  expect_refusal("no other rank",
                 [&, source = 0]() mutable { world.subset(Ints{me}).recv_any(data, source); });
  expect_refusal("no group", [&] { xrun::Error::check(xrun_group_end(world.get())); });
  expect_refusal("request is null", [] { xrun::Error::check(xrun_request_wait(nullptr)); });
  expect(xrun_ibarrier(world.get(), nullptr) == XRUN_ERROR_ARGUMENT);
  {
    const xrun::Group group = world.group();
    world.allreduce(data);
    expect_refusal("part of a group", [&] { world.split(0); });
    expect_refusal("part of a group", [&] { world.iallreduce(data).wait(); });
    // The exception takes the inner group's barrier with it.
    expect_refusal("root is -1", [&] {
      const xrun::Group inner = world.group();
      if (me == 0) world.barrier();
      world.broadcast(data, -1);
    });
    expect(data[0] == 1);
  }
  expect(data[0] == world.size());

  xrun_comm* part = nullptr;
  expect(xrun_split(world.get(), 0, 0, &part) == XRUN_OK);
  expect(xrun_group_start(part) == XRUN_OK && xrun_barrier(part) == XRUN_OK);
  expect_error(XRUN_ERROR_ABORTED, "still open", [&] { xrun::Error::check(xrun_finalize(part)); });
  world.barrier();
}

void fork_and_finalize_with_requests_open() {
  Communicator world;
  Communicator part = *world.split(0);
  Ints sum{1};
  Ints never{-1};
  Ints received(1 << 20);
  const Ints sent(received.size(), 5);
  xrun::Request unsent = part.irecv(never, previous(part), 1);
  xrun::Request sending = part.isend(sent, next(part));
  if (world.rank() == 0) world.barrier();  // so the others' sums are under way
  xrun::Request summing = part.iallreduce(sum);
  if (const pid_t child = fork(); child == 0) {
    expect_refusal("forked child", [&] { summing.wait(); });
    finalize(part);
    _exit(0);
  } else {
    int status = -1;
    expect(waitpid(child, &status, 0) == child && status == 0);
  }
  if (world.rank() != 0) world.barrier();
  part.recv(received, previous(part));
  finalize(part);
  expect(summing.done() && sending.done() && unsent.done());
  summing.wait();
  sending.wait();
  expect_error(XRUN_ERROR_ABORTED, "finalized", [&] { unsent.wait(); });
  expect(sum[0] == world.size() && received == sent && never[0] == -1);
  world.barrier();
}

void finalize_after_a_failure_in_the_background() {
  Communicator apart;
  xrun_comm* comm = nullptr;
  xrun::Error::check(xrun_init(nullptr, &comm));
  Ints data(2);
  xrun_request* request = nullptr;
  if (apart.rank() == 0)
    xrun::Error::check(xrun_irecv(comm, data.data(), 1, XRUN_I32, 1, 0, nullptr, &request));
  apart.barrier();
  if (apart.rank() == 0) {
    for (int done = 0; done == 0;) xrun::Error::check(xrun_request_test(request, &done));
    expect(xrun_finalize(comm) == XRUN_ERROR_MISMATCH);
    expect(xrun_request_wait(request) == XRUN_ERROR_MISMATCH);
  } else {
    if (apart.rank() == 1) xrun_send(comm, data.data(), 2, XRUN_I32, 0, 0, nullptr);
    expect(xrun_barrier(comm) == XRUN_ERROR_MISMATCH);
    xrun_finalize(comm);
  }
  apart.barrier();
}

// Rank 0 waits in a part for what never comes, until `ending` ends that. The others are elsewhere.
void cut_short(xrun_status own, xrun_status others, std::string_view mention, double timeout,
               const std::function<void(xrun::Request&, Communicator&)>& ending) {
  for (const bool is_message : {true, false}) {
    Communicator apart;
    const xrun_options options{sizeof options, apart.rank() == 0 ? timeout : 0};
    Communicator world(&options);
    apart.barrier();  // an abort would also fail a rank that is still in xrun_init
    Communicator part = world.subset(Ints{world.rank(), next(world)});
    Ints data{0};
    if (world.rank() != 0) {
      expect_error(others, mention, [&] { world.recv(data, 0); });
    } else {
      xrun::Request beside = part.irecv(data, 1, 1);
      xrun::Request request = is_message ? part.irecv(data, 1) : part.ibarrier();
      expect_error(own, mention, [&] { ending(request, world); });
      expect_error(others, mention, [&] { beside.wait(); });
      expect_error(others, mention, [&] { world.barrier(); });
    }
    apart.barrier();
  }
}

void cut_waits_short() {
  cut_short(XRUN_ERROR_ABORTED, XRUN_ERROR_ABORTED, "enough", 0, [](auto& request, auto& world) {
    const std::future aborter = std::async(std::launch::async, [&] { world.abort("enough"); });
    request.wait();
  });
  cut_short(XRUN_ERROR_ABORTED, XRUN_ERROR_ABORTED, "exception", 0, [](auto& request, auto&) {
    const xrun::Request unfinished = std::move(request);
    throw xrun::Error(XRUN_ERROR_ABORTED, "the program's own exception");
  });
  cut_short(XRUN_ERROR_TIMEOUT, XRUN_ERROR_TIMEOUT, "stall_timeout_seconds", 0.1,
            [](auto& request, auto&) { request.wait(); });
  cut_short(XRUN_ERROR_INTERRUPTED, XRUN_ERROR_ABORTED, "interrupted", 0, [](auto& request, auto&) {
    static std::atomic<bool> is_pressed;
    is_pressed = true;
    xrun_set_interrupt_check([] { return is_pressed.exchange(false) ? 1 : 0; });
    request.wait();
  });
}

}  // namespace

int main() try {
  use_parts_from_threads();
  connect_when_needed_and_leave_nothing_open();
  refuse_and_carry_on();
  fork_and_finalize_with_requests_open();
  finalize_after_a_failure_in_the_background();
  cut_waits_short();
  std::puts("correct");
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
