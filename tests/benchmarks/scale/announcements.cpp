#include "benchmarks/scale/announcements.hpp"

#include <poll.h>

#include <future>

#include "benchmarks/scale/node.hpp"
#include "rendezvous/net/listener.hpp"

namespace xrun::simulation {
namespace {

constexpr int callers_at_once = 250;  // with the listener's, they fit 1,024 open files

void await_close(const Fd& call) {
  char ignored[4096];
  for (pollfd readable{call.get(), POLLIN, 0}; poll(&readable, 1, -1) > 0;) {
    if (read_available(call.get(), ignored, sizeof ignored) == 0) return;
  }
}

// All connect before any speaks, since on a network too the question comes a little later.
void announce(const JobKey& key, int port, int first, int count) {
  std::vector<Fd> calls(count);
  for (Fd& call : calls) call = begin_connect_tcp(IpAddress::loopback(), port);
  for (int i = 0; i < count; ++i) {
    const CheckIn host = describe_host(first + i, 0);
    const Announcement announcement{{}, host.name_in_scheduler, port, host.interfaces};
    if (const int error = write_all(calls[i].get(), sign(key, make_question(encode(announcement)))))
      fail("cannot call the listener: {}", errno_text(error));
  }
  for (const Fd& call : calls) await_close(call);
}

}  // namespace

double cpu_seconds_for_announcements(int count) {
  const EventLoop loop;
  JobKey key("simulated", std::string(JobKey::bytes, 'k'));
  Listener listener(loop, key, root_node, true, {}, [](auto&, const Frame&) {});
  int answered = 0;
  listener.on_question([&](const Asker& asker, const Frame& question) {
    auto announcement = decode<Announcement>(question);
    asker.answer(encode(Directions{answered}));
    asker.answer(encode(Directions{answered, Contact{0, announcement.name_in_scheduler,
                                                     announcement.port, announcement.interfaces}}));
    ++answered;
  });
  std::future<void> callers = std::async(std::launch::async, [&] {
    const std::shared_ptr<void> stopper(nullptr, [&](void*) { loop.post([&] { loop.stop(); }); });
    for (int first = 0; first < count; first += callers_at_once)
      announce(key, listener.port(), first, std::min(callers_at_once, count - first));
  });
  const double before = cpu_seconds_so_far();
  loop.run();
  const double spent = cpu_seconds_so_far() - before;
  callers.get();
  if (answered != count) fail("only {} of {} announcements were answered", answered, count);
  return spent;
}

}  // namespace xrun::simulation
