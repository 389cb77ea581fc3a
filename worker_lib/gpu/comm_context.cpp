#include "worker_lib/gpu/comm_context.hpp"

#include <algorithm>
#include <cstdio>
#include <thread>

#include "worker_lib/core/arguments.hpp"

namespace xrun::worker {

StallDetector::Awaited stream_awaited_by(int rank) {
  return {rank, "the work on its stream", "xrun_wait"};
}

void CommContext::poll_until(const std::function<bool()>& done, const StallDetector::Limit& limit,
                             const std::function<StallDetector::Awaited()>& awaited) const {
  const Clock::time_point start = Clock::now();
  Clock::time_point checked = start;
  for (StallDetector detector; !done();) {
    first_error.throw_if_happened();
    const Clock::time_point now = Clock::now();
    if (now - checked >= StallDetector::slice) {
      detector.check(world, limit, awaited);
      checked = now;
    }
    // Sleeps are kept to a small part of the wait so far, so that oversleeping costs little.
    if (now - start < 2ms) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min<Clock::duration>((now - start) / 64, 2ms));
    }
  }
}

void CommContext::poll_until(const std::function<bool()>& done) const {
  poll_until(done, StallDetector::Limit::none(), [&] { return stream_awaited_by(world.rank); });
}

void CommContext::await_earlier_work(const std::function<bool()>& done,
                                     const Signature& call) const {
  poll_until(done, call_limit(), [&] {
    return StallDetector::Awaited{world.rank, "earlier work on its stream",
                                  world.activity_of(call)};
  });
}

std::vector<std::string> CommContext::gather(const Signature& signature,
                                             const std::string& own) const {
  if (host == nullptr) return {own};
  const auto allgather = [&](const void* in, void* out, size_t bytes) {
    host->run(signature, make_call({Kind::allgather, in, out, bytes}, world.rank, world.size()));
  };
  const uint64_t own_size = own.size();
  std::vector<uint64_t> sizes(world.size());
  allgather(&own_size, sizes.data(), sizeof own_size);

  const size_t longest = *std::max_element(sizes.begin(), sizes.end());
  std::string all(longest * sizes.size(), '\0');
  all.replace(longest * world.rank, own.size(), own);
  allgather(&all[longest * world.rank], all.data(), longest);

  std::vector<std::string> texts;
  texts.reserve(sizes.size());
  for (size_t rank = 0; rank < sizes.size(); ++rank)
    texts.push_back(all.substr(rank * longest, sizes[rank]));
  return texts;
}

void CommContext::announce(const Diagnostic& message, const std::string& topic) const {
  if (world.rendezvous)
    return world.rendezvous->notify(topic.empty() ? message.text : topic, message);
  std::fprintf(stderr, "xrun: %s\n", message.text.c_str());
}

}  // namespace xrun::worker
