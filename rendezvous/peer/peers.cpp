#include "rendezvous/peer/peers.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "common/text/text.hpp"
#include "rendezvous/client/interruption.hpp"

namespace xrun::pmix {
namespace {

using Outcome = Peers::Delivery::Outcome;

// A rank that is cut off must not try a thousand hosts in turn.
constexpr Duration time_to_find_arbiter = 3 * Peers::patience;

Outcome outcome_of(const Request& request) {
  if (request.reply) return Outcome::answered;
  if (request.was_refused()) return Outcome::gone;
  return request.connected ? Outcome::silent : Outcome::unreachable;
}

}  // namespace

Peers::Peers(int rank, int size, Card first, Board& board, std::function<std::string(int)> host_of)
    : rank_(rank), board_(board), host_of_(std::move(host_of)), cards_(size) {
  cards_[0] = std::move(first);
}

const Card* Peers::card_of(int rank) {
  const std::lock_guard lock(mutex_);
  std::optional<Card>& card = cards_[rank];
  if (!card) {
    if (const std::optional<std::string> bytes = board_.card_of(rank)) card = Card::read(*bytes);
  }
  return card ? &*card : nullptr;
}

std::string Peers::name(const std::vector<int>& ranks) {
  return name_ranks(ranks, [this](int rank) {
    const Card* card = card_of(rank);
    return card != nullptr ? card->host : host_of_(rank);
  });
}

std::vector<Request> Peers::knock(const Card& card, Await goal, Duration time) {
  std::vector<Request> knocks;
  knocks.reserve(card.candidates.size());
  for (const Interface& candidate : card.candidates) {
    knocks.push_back({candidate.address, card.port, &card.secrets});
  }
  send_requests(knocks, time, goal);
  const std::lock_guard lock(mutex_);
  for (const Request& one : knocks) {
    if (one.reply) address_of_host_.try_emplace(card.host, one.address);
  }
  return knocks;
}

std::vector<IpAddress> Peers::prove(int rank, Await goal, Duration time) {
  const Card& card = *card_of(rank);
  std::vector<IpAddress> proved;
  std::vector<std::string> failures;
  for (const Request& one : knock(card, goal, time)) {
    if (one.reply) proved.push_back(one.address);
    const bool met_stranger = one.connected && one.was_refused();
    failures.push_back(fmt::format("{}: {}", one.address.text(),
                                   met_stranger ? "somebody else answers" : errno_text(one.error)));
  }
  if (!proved.empty()) return proved;
  fail("{} cannot reach {} at port {} ({}); see XRUN_OPT_NIC and XRUN_OPT_PORT_RANGE",
       name({rank_}), name({rank}), card.port, join(failures, "; "));
}

void Peers::settle_addresses(const std::vector<NodeAddress>& nodes) {
  const std::lock_guard lock(mutex_);
  for (const NodeAddress& node : nodes) address_of_host_[node.host] = node.address;
}

std::optional<IpAddress> Peers::known_address(const Card& card) {
  const std::lock_guard lock(mutex_);
  const auto found = address_of_host_.find(card.host);
  return found == address_of_host_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<Peers::Delivery> Peers::deliver(const std::vector<int>& ranks, const Letter& letter) {
  const std::string body = to_bytes(letter);
  std::vector<Delivery> deliveries(ranks.size());
  std::vector<Request> requests;
  std::vector<Delivery*> delivery_of_request;
  std::set<std::string> hosts_tried;
  for (size_t i = 0; i < ranks.size(); ++i) {
    if (ranks[i] == rank_) {
      deliveries[i] = {Outcome::answered, board_.take(letter)};
      continue;
    }
    const Card* card = card_of(ranks[i]);
    if (card == nullptr) continue;
    // Until the addresses are settled, any that can be proved will do.
    if (!known_address(*card) && hosts_tried.insert(card->host).second) {
      knock(*card, Await::first_reply, patience);
    }
    if (const std::optional<IpAddress> address = known_address(*card)) {
      requests.push_back({*address, card->port, &card->secrets, body});
      delivery_of_request.push_back(&deliveries[i]);
    }
  }
  send_requests(requests, patience, Await::all);
  for (size_t i = 0; i < requests.size(); ++i) {
    const std::optional<std::string>& reply = requests[i].reply;
    *delivery_of_request[i] = {outcome_of(requests[i]),
                               reply ? from_bytes<Reply>(*reply) : Reply{}};
  }
  return deliveries;
}

// The arbiter is the first rank that answers, since rank 0 may be the one that has died.
std::pair<int, std::optional<Story>> Peers::propose(const Letter& proposal) {
  const Clock::time_point deadline = Clock::now() + time_to_find_arbiter;
  std::set<std::string> lost_hosts;
  for (int arbiter = 0; arbiter < rank_ && Clock::now() < deadline; ++arbiter) {
    const Card* card = card_of(arbiter);
    if (card == nullptr || lost_hosts.contains(card->host)) continue;
    Delivery delivery = std::move(deliver({arbiter}, proposal).front());
    if (delivery.outcome == Outcome::answered) return {arbiter, std::move(delivery.reply.earlier)};
    if (delivery.outcome == Outcome::unreachable) lost_hosts.insert(card->host);
  }
  return {rank_, board_.take(proposal).earlier};
}

// A rank may exit as soon as it knows. So the arbiter is told after the others, who could otherwise
// find a new one with a different story, and this rank is told last of all.
bool Peers::announce(int scope, const Story& story) {
  const Uninterrupted until_all_know;
  if (board_.await_ruling(scope, story.topic, 0s)) return false;
  const auto [arbiter, earlier] =
      propose({.kind = Letter::Kind::proposal, .scope = scope, .story = story});
  if (earlier && story.topic != Story::abort_topic) return false;
  // Whoever was first spreads it, unless that rank dies in the attempt.
  if (earlier && board_.await_ruling(scope, story.topic, 2 * patience)) return false;
  const Letter ruling{
      .kind = Letter::Kind::ruling, .scope = scope, .story = earlier.value_or(story)};
  std::vector<int> others;
  for (int rank = 0; rank < size(); ++rank) {
    if (rank != arbiter && rank != rank_) others.push_back(rank);
  }
  deliver(others, ruling);
  deliver({arbiter}, ruling);
  board_.take(ruling);
  return !earlier;
}

}  // namespace xrun::pmix
