#include "launcher/join/caller.hpp"

#include <algorithm>

#include "common/text/text.hpp"
#include "launcher/join/reception.hpp"

namespace xrun {
namespace {

constexpr Duration longest_pause = 500ms;
constexpr Duration time_for_one_call = 10s;

}  // namespace

Caller::Caller(const EventLoop& loop, JobKey& key, const JoinOptions& join, Handlers handlers)
    : loop_(loop), key_(key), join_(join), handlers_(std::move(handlers)), timer_(loop) {
  try_again();
}

void Caller::look_up() {
  resolver_.run([this, loop = loop_, host = join_.host, alive = std::weak_ptr(alive_)] {
    loop.post([this, alive, found = look_up_host(host)] {
      if (!alive.expired()) dial(found);
    });
  });
}

void Caller::dial(const Resolution& found) {
  if (!handlers_.is_still_wanted(found.addresses)) return;
  if (found.addresses.empty()) {
    problem_ = fmt::format("cannot resolve {}: {}", quote(join_.host), found.problem);
    return try_again();
  }
  Contact endpoint{.node = Reception::greeting, .host = join_.host, .port = join_.port};
  for (const IpAddress& address : found.addresses) endpoint.interfaces.push_back({"", address});
  dialer_.emplace(loop_, key_, endpoint, Dialer::Goal::first_link, time_for_one_call,
                  [this](Dialer::Result result) {
                    problem_ = result.link ? "" : "tried " + result.failure;
                    if (!result.link) try_again();
                    handlers_.on_result(std::move(result));
                  });
}

void Caller::try_again() {
  timer_.start(pause_, [this] { look_up(); });
  pause_ = std::min(pause_ * 3 / 2, longest_pause);
}

}  // namespace xrun
