#include "launcher/job/shutdown.hpp"

#include <utility>

namespace xrun {
namespace {

// A scheduler's starter does some book-keeping after its tasks have ended.
constexpr Duration time_for_agents_to_end = 10s;
// After the ranks have been killed, for their last output to be read.
constexpr Duration time_to_flush = 3s;
constexpr Duration time_for_last_message = 100ms;

}  // namespace

void Shutdown::begin(bool orderly) {
  wind_up_(orderly ? time_for_agents_to_end : 0s,
           [this] { console_.when_flushed([this] { loop_.stop(); }); });
}

void Shutdown::limit(Duration grace) {
  if (grace_ && *grace_ <= grace) return;
  grace_ = grace;
  deadline_.start(grace + time_to_flush, [this] { give_up(); });
}

void Shutdown::restart_limit() {
  if (deadline_.pending()) limit(*std::exchange(grace_, {}));
}

void Shutdown::give_up() {
  if (!console_.is_flushed()) console_.say("giving up on output that is not being read");
  children_.close_all();
  wind_up_(0s, [this] {
    if (!last_message_.pending())
      last_message_.start(time_for_last_message, [this] { loop_.stop(); });
  });
}

}  // namespace xrun
