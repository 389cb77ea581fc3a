#include "rendezvous/peer/peer_rendezvous.hpp"

#include <fmt/core.h>

#include "rendezvous/client/interruption.hpp"
#include "rendezvous/protocol/silence.hpp"

namespace xrun::peer {
namespace {

using Outcome = Peers::Delivery::Outcome;

// Of the tree down which a fence is released.
constexpr int fan_out = 32;
// Notices belong to no communicator, so that each is shown once for the program.
constexpr int scope_of_notices = 0;

}  // namespace

PeerRendezvous::~PeerRendezvous() {
  if (is_forked_copy_) return;
  peers_.mailbox().leave(scope());
  if (!has_store_) return;
  const Uninterrupted in_destructor;
  try {
    deliver_to_store({.operation = StoreRequest::Operation::leave,
                      .caller = {welcome_.scope, peers_.rank()},
                      .ranks = peers_.size(),
                      .sequence = UINT64_MAX});
  } catch (const std::exception&) {
    return;  // rank 0 then keeps the keys until it ends
  }
}

void PeerRendezvous::open_store() {
  has_store_ = true;
  peers_.mailbox().open_store(scope());
}

Peers::Delivery PeerRendezvous::deliver_to_store(StoreRequest request) {
  const PeerMessage message{
      .kind = PeerMessage::Kind::store, .scope = scope(), .request = std::move(request)};
  return std::move(peers_.deliver({0}, message).front());
}

// Rank 0's thread only answers, so whoever sets a key wakes those who wait for it.
std::optional<StoreReply> PeerRendezvous::ask_store(const StoreRequest& request) {
  check_for_abort();
  Peers::Delivery delivery = deliver_to_store(request);
  if (delivery.outcome == Outcome::gone) {
    give_up(AbortCause::peer_left, name_of_store() + " has ended");
  }
  if (delivery.outcome != Outcome::answered) {
    check_for_abort(init_slice);
    return std::nullopt;
  }
  std::vector<int> watchers;
  watchers.reserve(delivery.reply.to_wake.size());
  for (const StoreCaller& watcher : delivery.reply.to_wake) watchers.push_back(watcher.rank);
  peers_.deliver(watchers, {PeerMessage::Kind::wake_up, scope()});
  return std::move(delivery.reply.from_store);
}

// Asking again makes up for a waker that died, and shows whether rank 0 has.
bool PeerRendezvous::await_wake_up(Duration timeout) {
  wait_interruptibly(
      timeout, [this](Duration slice) { return peers_.mailbox().await_wake_up(scope(), slice); });
  return true;
}

void PeerRendezvous::fence() {
  Deadline deadline(welcome_.init_timeout > 0s ? welcome_.init_timeout + head_start_of_rank_0()
                                               : 0s);
  deliver_to_all({0}, fence_message(PeerMessage::Kind::arrival, keys_.take_unfenced(peers_.rank())),
                 deadline);
  PeerMessage release = fence_message(PeerMessage::Kind::release, await_release(deadline));
  std::vector<int> children;
  for (int i = 1; i <= fan_out && peers_.rank() * fan_out + i < peers_.size(); ++i) {
    children.push_back(peers_.rank() * fan_out + i);
  }
  deliver_to_all(std::move(children), release, deadline);
  keys_.merge(std::move(release.entries));
  ++fences_passed_;
}

std::optional<std::string> PeerRendezvous::get(const std::string& key) {
  return keys_.get(peers_.rank(), key);
}

void PeerRendezvous::report_abort(const Aborted& error, int culprit) {
  FaultReport fault{std::string(FaultReport::abort_topic), error.cause(), error.what()};
  if (error.cause() == AbortCause::peer_left && culprit != peers_.rank() &&
      is_still_here(culprit)) {
    fault.cause = AbortCause::broken_connection;
    fault.text = describe_broken_connection(peers_.name({peers_.rank()}), peers_.name({culprit}));
  }
  peers_.announce(scope(), fault);
}

// It looks twice, since a rank closes its connections a moment before it leaves.
bool PeerRendezvous::is_still_here(int rank) {
  const Uninterrupted until_all_know;
  const auto answers = [&] {
    const auto delivery =
        peers_.deliver({rank}, fence_message(PeerMessage::Kind::absence_query)).front();
    return delivery.outcome == Outcome::answered && !delivery.has_left();
  };
  return answers() &&
         !peers_.mailbox().await_decision(scope(), std::string(FaultReport::abort_topic),
                                          time_to_finish_leaving) &&
         answers();
}

void PeerRendezvous::send_notice(const Notice& notice) {
  if (peers_.announce(scope_of_notices, {.topic = "notice " + notice.topic}))
    tell_user(notice.text);
}

void PeerRendezvous::give_up(AbortCause cause, const std::string& reason) {
  report_abort({cause, reason}, peers_.rank());
  check_for_abort();
  throw Aborted(cause, reason);
}

void PeerRendezvous::await_abort(Duration timeout) {
  const auto abort = wait_interruptibly(timeout, [this](Duration slice) {
    return peers_.mailbox().await_decision(scope(), std::string(FaultReport::abort_topic), slice);
  });
  if (abort) throw Aborted(abort->cause, abort->text);
}

PeerMessage PeerRendezvous::fence_message(PeerMessage::Kind kind, Entries entries) const {
  return {kind, scope(), peers_.rank(), fences_passed_, std::move(entries)};
}

// Delivers until all have answered.
void PeerRendezvous::deliver_to_all(std::vector<int> ranks, const PeerMessage& message,
                                    Deadline& deadline) {
  while (true) {
    const std::vector<Peers::Delivery> deliveries = peers_.deliver(ranks, message);
    std::vector<int> silent;
    for (size_t i = 0; i < ranks.size(); ++i) {
      // A child may take its release and be gone, if only its reply was late.
      if (message.kind == PeerMessage::Kind::arrival && deliveries[i].has_left())
        report_departure(0);
      const Outcome outcome = deliveries[i].outcome;
      if (outcome == Outcome::silent || outcome == Outcome::unreachable) silent.push_back(ranks[i]);
    }
    if (silent.empty()) return;
    ranks = std::move(silent);
    check_for_abort(init_slice);
    check_deadline(deadline, [&] { return ranks; });
  }
}

// Rank 0 looks after those who have not come, and each other rank after its parent.
Entries PeerRendezvous::await_release(Deadline& deadline) {
  const auto release_within = [this](Duration timeout) {
    return peers_.mailbox().await_release(scope(), fences_passed_, timeout);
  };
  while (true) {
    if (auto all = wait_interruptibly(2 * init_slice, release_within)) return std::move(*all);
    const std::vector<int> watched =
        peers_.rank() == 0 ? absent_ranks() : std::vector{(peers_.rank() - 1) / fan_out};
    const auto deliveries =
        peers_.deliver(watched, fence_message(PeerMessage::Kind::absence_query));
    // They may have left with good reason just now.
    if (auto all = release_within(0s)) return std::move(*all);
    for (size_t i = 0; i < watched.size(); ++i) {
      if (deliveries[i].has_left()) report_departure(watched[i]);
    }
    check_deadline(deadline, [&] {
      const std::vector<int> absent = absent_ranks();
      return absent.empty() ? watched : absent;
    });
  }
}

std::vector<int> PeerRendezvous::absent_ranks() {
  Peers::Delivery answer =
      peers_.deliver({0}, fence_message(PeerMessage::Kind::absence_query)).front();
  return answer.outcome == Outcome::answered ? std::move(answer.reply.absent) : std::vector{0};
}

// Rank 0 should speak first, since in the first fence only it can reach those who have come.
Duration PeerRendezvous::head_start_of_rank_0() const {
  return peers_.rank() == 0 ? 0s : 2 * Peers::reply_timeout;
}

void PeerRendezvous::check_deadline(Deadline& deadline,
                                    const std::function<std::vector<int>()>& awaited) {
  const auto wait = [&] {
    return WaitReport{.awaited = peers_.name(awaited()),
                      .until = WaitReport::Until::it_calls,
                      .call = std::string(call()),
                      .waited = init_warning_time};
  };
  if (deadline.has_expired()) give_up(AbortCause::deadline, gave_up(wait(), welcome_.init_timeout));
  if (deadline.should_warn(init_warning_time + head_start_of_rank_0())) {
    notify(fmt::format("slow fence {}.{}", scope(), fences_passed_), wait().as_warning());
  }
}

void PeerRendezvous::report_departure(int rank) {
  give_up(AbortCause::peer_left, describe_departure(peers_.name({rank}), call()));
}

}  // namespace xrun::peer
