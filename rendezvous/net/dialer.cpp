#include "rendezvous/net/dialer.hpp"

#include <algorithm>
#include <cerrno>

#include "common/error.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

// Once one address is proved, a dead one must not hold up the job. An address that has at least
// accepted the connection is given longer.
constexpr Duration wait_for_other_connects = 100ms;
constexpr Duration wait_for_other_handshakes = 2s;

}  // namespace

Dialer::Dialer(const EventLoop& loop, JobKey& key, const Contact& peer, Goal goal, Duration timeout,
               OnDone on_done)
    : loop_(loop),
      key_(key),
      node_(peer.node),
      port_(peer.port),
      goal_(goal),
      on_done_(std::move(on_done)),
      deadline_(loop) {
  bool any_under_way = false;
  for (const Interface& interface : peer.interfaces) {
    Attempt& attempt = attempts_.emplace_back();
    attempt.address = interface.address;
    if (Fd socket = begin_connect_tcp(interface.address, peer.port)) {
      attempt.connecting.emplace(loop, std::move(socket));
      attempt.connecting->when_writable([this, &attempt] { connected(attempt); });
      any_under_way = true;
    } else {
      attempt.failure = errno_text(errno);
    }
  }
  if (!any_under_way) {
    deadline_.start(0ms, [this] { finish(); });
  } else if (timeout > 0ms) {
    await(timeout);
  }
}

// A launcher that has accepted but does not answer may be suspended. It has a deadline of its own.
void Dialer::await(Duration timeout) {
  deadline_.start(timeout, [this, timeout] {
    const auto is_accepted = [](const Attempt& attempt) { return attempt.link != nullptr; };
    node_ == root_node&& std::ranges::any_of(attempts_, is_accepted) ? await(timeout) : finish();
  });
}

void Dialer::connected(Attempt& attempt) {
  if (const int error = connect_result(attempt.connecting->get())) {
    return abandon(attempt, errno_text(error));
  }
  result_.was_accepted = true;
  attempt.link =
      std::make_unique<Link>(loop_, attempt.connecting->release(),
                             std::make_unique<TlsSession>(key_, TlsSession::Role::client));
  attempt.connecting.reset();
  attempt.link->receive([this, &attempt](const Frame& frame) { greeted(attempt, frame); },
                        [this, &attempt](const std::string& why) { abandon(attempt, why); });
}

void Dialer::greeted(Attempt& attempt, const Frame& frame) {
  if (decode<Greeting>(frame).node != node_) return abandon(attempt, "another node answered");
  result_.proved.push_back(attempt.address);
  if (goal_ == Goal::first_link) {
    result_.link = std::move(attempt.link);
    return finish();
  }
  if (result_.proved.size() == 1) {
    deadline_.start(wait_for_other_connects, [this] { drop_unanswered(); });
  }
  attempt.link.reset();
  finish_if_settled();
}

void Dialer::abandon(Attempt& attempt, const std::string& why) {
  if (attempt.link && attempt.link->how_it_ended() == LinkEnd::wrong_key) {
    result_.has_other_key = true;
  }
  attempt.failure = why;
  attempt.connecting.reset();
  attempt.link.reset();
  finish_if_settled();
}

void Dialer::drop_unanswered() {
  for (Attempt& attempt : attempts_) attempt.connecting.reset();
  deadline_.start(wait_for_other_handshakes, [this] { finish(); });
  finish_if_settled();
}

void Dialer::finish_if_settled() {
  if (std::none_of(attempts_.begin(), attempts_.end(), std::mem_fn(&Attempt::under_way))) finish();
}

void Dialer::finish() {
  if (result_.proved.empty()) {
    std::vector<std::string> outcomes;
    for (const Attempt& attempt : attempts_) {
      outcomes.push_back(fmt::format("{}: {}", attempt.address.text(),
                                     attempt.under_way() ? "no answer" : attempt.failure));
    }
    result_.failure = fmt::format("port {} ({})", port_, join(outcomes, "; "));
  }
  attempts_.clear();
  deadline_.cancel();
  const OnDone on_done = std::move(on_done_);
  on_done(std::move(result_));
}

}  // namespace xrun
