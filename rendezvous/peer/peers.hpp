#pragma once

#include "rendezvous/peer/mailbox.hpp"
#include "rendezvous/peer/requests.hpp"

namespace xrun::peer {

// How a process reaches the other ranks once it has rank 0's PeerInfo. Any thread may use
// it.
class Peers {
 public:
  // How long a rank that runs at all takes to answer, at the most.
  static constexpr Duration reply_timeout = 3s;

  // `host_of` names the hosts of ranks whose PeerInfos have not come.
  Peers(int rank, int size, PeerInfo first, Mailbox& mailbox,
        std::function<std::string(int)> host_of);

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(infos_.size()); }
  Mailbox& mailbox() const { return mailbox_; }
  // Null until it has come.
  const PeerInfo* info_of(int rank);
  std::string name(const std::vector<int>& ranks);

  // The candidates at which a rank answers. Throws if there is none.
  std::vector<IpAddress> prove(int rank, Await goal, Duration time);
  void settle_addresses(const std::vector<NodeAddress>& nodes);

  struct Delivery {
    enum class Outcome { answered, gone, silent, unreachable };
    Outcome outcome = Outcome::unreachable;
    Reply reply;

    bool has_left() const { return outcome == Outcome::gone || reply.has_left; }
  };
  std::vector<Delivery> deliver(const std::vector<int>& ranks, const PeerMessage& message);

  // Makes the first report on a topic known to every rank alive. True if that is this one.
  bool announce(int scope, const FaultReport& fault);

 private:
  std::vector<Request> send_probes(const PeerInfo& info, Await goal, Duration time);
  std::optional<IpAddress> known_address(const PeerInfo& info);
  std::pair<int, std::optional<FaultReport>> propose(const PeerMessage& proposal);

  int rank_;
  Mailbox& mailbox_;
  std::function<std::string(int)> host_of_;
  std::mutex mutex_;
  std::vector<std::optional<PeerInfo>> infos_;
  std::map<std::string, IpAddress> address_of_host_;
};

}  // namespace xrun::peer
