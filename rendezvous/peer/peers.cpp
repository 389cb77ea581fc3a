#include "rendezvous/peer/peers.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "common/text/text.hpp"
#include "rendezvous/client/interruption.hpp"

namespace xrun::peer {
namespace {

using Outcome = Peers::Delivery::Outcome;

// A rank that is cut off must not try a thousand hosts in turn.
constexpr Duration time_to_find_arbiter = 3 * Peers::reply_timeout;

constexpr int most_resends = 2;

void resend_if_cut(Request& request) {
  for (int resends = 0; resends < most_resends && request.was_cut(); ++resends) {
    request = {request.address, request.port, request.secrets, request.body};
    send_requests({&request, 1}, Peers::reply_timeout, Await::all);
  }
}

Outcome outcome_of(const Request& request) {
  if (request.reply) return Outcome::answered;
  if (request.was_refused()) return Outcome::gone;
  return request.connected ? Outcome::silent : Outcome::unreachable;
}

}  // namespace

Peers::Peers(int rank, int size, PeerInfo first, Mailbox& mailbox,
             std::function<std::string(int)> host_of)
    : rank_(rank), mailbox_(mailbox), host_of_(std::move(host_of)), infos_(size) {
  infos_[0] = std::move(first);
}

const PeerInfo* Peers::info_of(int rank) {
  const std::lock_guard lock(mutex_);
  std::optional<PeerInfo>& info = infos_[rank];
  if (!info) {
    if (const std::optional<std::string> bytes = mailbox_.info_of(rank))
      info = PeerInfo::read(*bytes);
  }
  return info ? &*info : nullptr;
}

std::string Peers::name(const std::vector<int>& ranks) {
  return name_ranks(ranks, [this](int rank) {
    const PeerInfo* info = info_of(rank);
    return info != nullptr ? info->host : host_of_(rank);
  });
}

std::vector<Request> Peers::send_probes(const PeerInfo& info, Await goal, Duration time) {
  std::vector<Request> probes;
  probes.reserve(info.candidates.size());
  for (const Interface& candidate : info.candidates) {
    probes.push_back({candidate.address, info.port, &info.secrets});
  }
  send_requests(probes, time, goal);
  const std::lock_guard lock(mutex_);
  for (const Request& one : probes) {
    if (one.reply) address_of_host_.try_emplace(info.host, one.address);
  }
  return probes;
}

std::vector<IpAddress> Peers::prove(int rank, Await goal, Duration time) {
  const PeerInfo& info = *info_of(rank);
  std::vector<IpAddress> proved;
  std::vector<std::string> failures;
  for (const Request& one : send_probes(info, goal, time)) {
    if (one.reply) proved.push_back(one.address);
    const bool met_stranger = one.connected && one.was_refused();
    failures.push_back(fmt::format("{}: {}", one.address.text(),
                                   met_stranger ? "somebody else answers" : errno_text(one.error)));
  }
  if (!proved.empty()) return proved;
  fail("{} cannot reach {} at port {} ({}); see XRUN_OPT_NIC and XRUN_OPT_PORT_RANGE",
       name({rank_}), name({rank}), info.port, join(failures, "; "));
}

void Peers::settle_addresses(const std::vector<NodeAddress>& nodes) {
  const std::lock_guard lock(mutex_);
  for (const NodeAddress& node : nodes) address_of_host_[node.host] = node.address;
}

std::optional<IpAddress> Peers::known_address(const PeerInfo& info) {
  const std::lock_guard lock(mutex_);
  const auto found = address_of_host_.find(info.host);
  return found == address_of_host_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<Peers::Delivery> Peers::deliver(const std::vector<int>& ranks,
                                            const PeerMessage& message) {
  const std::string body = to_bytes(message);
  std::vector<Delivery> deliveries(ranks.size());
  std::vector<Request> requests;
  std::vector<Delivery*> delivery_of_request;
  std::set<std::string> hosts_tried;
  for (size_t i = 0; i < ranks.size(); ++i) {
    if (ranks[i] == rank_) {
      deliveries[i] = {Outcome::answered, mailbox_.take(message)};
      continue;
    }
    const PeerInfo* info = info_of(ranks[i]);
    if (info == nullptr) continue;
    // Until the addresses are settled, any that can be proved will do.
    if (!known_address(*info) && hosts_tried.insert(info->host).second) {
      send_probes(*info, Await::first_reply, reply_timeout);
    }
    if (const std::optional<IpAddress> address = known_address(*info)) {
      requests.push_back({*address, info->port, &info->secrets, body});
      delivery_of_request.push_back(&deliveries[i]);
    }
  }
  send_requests(requests, reply_timeout, Await::all);
  for (size_t i = 0; i < requests.size(); ++i) {
    resend_if_cut(requests[i]);
    const std::optional<std::string>& reply = requests[i].reply;
    *delivery_of_request[i] = {outcome_of(requests[i]),
                               reply ? from_bytes<Reply>(*reply) : Reply{}};
  }
  return deliveries;
}

// The arbiter is the first rank that answers, since rank 0 may be the one that has died.
std::pair<int, std::optional<FaultReport>> Peers::propose(const PeerMessage& proposal) {
  const Clock::time_point deadline = Clock::now() + time_to_find_arbiter;
  std::set<std::string> lost_hosts;
  for (int arbiter = 0; arbiter < rank_ && Clock::now() < deadline; ++arbiter) {
    const PeerInfo* info = info_of(arbiter);
    if (info == nullptr || lost_hosts.contains(info->host)) continue;
    Delivery delivery = std::move(deliver({arbiter}, proposal).front());
    if (delivery.outcome == Outcome::answered) return {arbiter, std::move(delivery.reply.earlier)};
    if (delivery.outcome == Outcome::unreachable) lost_hosts.insert(info->host);
  }
  return {rank_, mailbox_.take(proposal).earlier};
}

// A rank may exit as soon as it knows. So the arbiter is told after the others, who could otherwise
// find a new one with a different report, and this rank is told last of all.
bool Peers::announce(int scope, const FaultReport& fault) {
  const Uninterrupted until_all_know;
  if (mailbox_.await_decision(scope, fault.topic, 0s)) return false;
  const auto [arbiter, earlier] =
      propose({.kind = PeerMessage::Kind::proposal, .scope = scope, .fault = fault});
  if (earlier && fault.topic != FaultReport::abort_topic) return false;
  // Whoever was first spreads it, unless that rank dies in the attempt.
  if (earlier && mailbox_.await_decision(scope, fault.topic, 2 * reply_timeout)) return false;
  const PeerMessage decision{
      .kind = PeerMessage::Kind::decision, .scope = scope, .fault = earlier.value_or(fault)};
  std::vector<int> others;
  for (int rank = 0; rank < size(); ++rank) {
    if (rank != arbiter && rank != rank_) others.push_back(rank);
  }
  deliver(others, decision);
  deliver({arbiter}, decision);
  mailbox_.take(decision);
  return !earlier;
}

}  // namespace xrun::peer
