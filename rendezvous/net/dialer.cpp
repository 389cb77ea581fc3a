#include "rendezvous/net/dialer.hpp"

#include <algorithm>
#include <cerrno>

#include "common/error.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

// A dead address must not hold up the job. One that has at least accepted the connection is given
// longer.
constexpr Duration wait_for_connect = 100ms;
constexpr Duration wait_for_answer = 2s;

}  // namespace

Dialer::Dialer(const EventLoop& loop, JobKey& key, const Contact& peer, Goal goal, Duration timeout,
               OnDone on_done, std::optional<Frame> question)
    : loop_(loop),
      key_(key),
      node_(peer.node),
      port_(peer.port),
      goal_(goal),
      question_(std::move(question).value_or(encode(Greeting{peer.node}))),
      on_done_(std::move(on_done)),
      deadline_(loop),
      next_turn_(loop) {
  for (const Interface& interface : peer.interfaces)
    attempts_.emplace_back().address = interface.address;
  if (goal_ == Goal::first_answer) {
    begin_next();
  } else {
    for (Attempt& attempt : attempts_) begin(attempt);
  }
  if (std::ranges::none_of(attempts_, &Attempt::under_way)) {
    deadline_.start(0ms, [this] { finish(); });
  } else if (timeout > 0ms) {
    await(timeout);
  }
}

bool Dialer::begin(Attempt& attempt) {
  attempt.has_begun = true;
  Fd socket = begin_connect_tcp(attempt.address, port_);
  if (!socket) {
    attempt.failure = errno_text(errno);
    return false;
  }
  attempt.connecting.emplace(loop_, std::move(socket));
  attempt.connecting->when_writable([this, &attempt] { connected(attempt); });
  return true;
}

void Dialer::begin_next() {
  for (Attempt& attempt : attempts_) {
    if (!attempt.has_begun && begin(attempt))
      return next_turn_.start(wait_for_connect, [this] { begin_next(); });
  }
}

// A launcher that has accepted but does not answer may be suspended. It has a deadline of its own.
void Dialer::await(Duration timeout) {
  deadline_.start(timeout, [this, timeout] {
    const bool is_accepted = std::ranges::any_of(attempts_, &Attempt::is_accepted);
    (is_accepted && node_ == root_node) ? await(timeout) : finish();
  });
}

void Dialer::connected(Attempt& attempt) {
  if (const int error = connect_result(attempt.connecting->get())) {
    return abandon(attempt, errno_text(error));
  }
  result_.was_accepted = true;
  Fd socket = attempt.connecting->release();
  attempt.connecting.reset();
  const auto on_frame = [this, &attempt](const Frame& frame) { answered(attempt, frame); };
  const auto on_close = [this, &attempt](const std::string& why) { abandon(attempt, why); };
  if (goal_ == Goal::first_link) {
    attempt.link = std::make_unique<Link>(
        loop_, std::move(socket), std::make_unique<TlsSession>(key_, TlsSession::Role::client));
    return attempt.link->receive(on_frame, on_close);
  }
  attempt.call = std::make_unique<SignedCall>(loop_, key_, std::move(socket), question_);
  attempt.call->receive(on_frame, on_close);
  if (next_turn_.pending()) next_turn_.start(wait_for_answer, [this] { begin_next(); });
}

void Dialer::answered(Attempt& attempt, const Frame& frame) {
  if (goal_ != Goal::first_answer && decode<Greeting>(frame).node != node_)
    return abandon(attempt, "another node answered");
  result_.proved.push_back(attempt.address);
  if (goal_ != Goal::every_address) {
    result_.link = std::move(attempt.link);
    result_.call = std::move(attempt.call);
    result_.answer = frame;
    return finish();
  }
  if (result_.proved.size() == 1) deadline_.start(wait_for_connect, [this] { drop_unanswered(); });
  attempt.call.reset();
  finish_if_settled();
}

void Dialer::abandon(Attempt& attempt, const std::string& why) {
  if (attempt.link && attempt.link->how_it_ended() == LinkEnd::wrong_key) {
    result_.has_other_key = true;
  }
  attempt.failure = why;
  attempt.connecting.reset();
  attempt.link.reset();
  attempt.call.reset();
  begin_next();
  finish_if_settled();
}

void Dialer::drop_unanswered() {
  for (Attempt& attempt : attempts_) attempt.connecting.reset();
  deadline_.start(wait_for_answer, [this] { finish(); });
  finish_if_settled();
}

void Dialer::finish_if_settled() {
  if (std::ranges::none_of(attempts_, &Attempt::under_way)) finish();
}

void Dialer::finish() {
  if (result_.proved.empty()) {
    std::vector<std::string> outcomes;
    for (const Attempt& attempt : attempts_) {
      if (!attempt.has_begun) continue;
      outcomes.push_back(fmt::format("{}: {}", attempt.address.text(),
                                     attempt.under_way() ? "no answer" : attempt.failure));
    }
    result_.failure = fmt::format("port {} ({})", port_, join(outcomes, "; "));
  }
  attempts_.clear();
  deadline_.cancel();
  next_turn_.cancel();
  const OnDone on_done = std::move(on_done_);
  on_done(std::move(result_));
}

}  // namespace xrun
