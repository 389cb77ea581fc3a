#pragma once

#include "rendezvous/peer/mailbox.hpp"
#include "rendezvous/peer/requests.hpp"

namespace xrun::pmix {

// How a process reaches the other ranks once it has rank 0's card. Any thread may use
// it.
class Peers {
 public:
  // How long a rank that runs at all takes to answer, at the most.
  static constexpr Duration patience = 3s;

  // `host_of` names the hosts of ranks whose cards have not come.
  Peers(int rank, int size, Card first, Board& board, std::function<std::string(int)> host_of);

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(cards_.size()); }
  Board& board() const { return board_; }
  // Null until it has come.
  const Card* card_of(int rank);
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
  std::vector<Delivery> deliver(const std::vector<int>& ranks, const Letter& letter);

  // Makes the first story on a topic known to every rank alive. True if that is this one.
  bool announce(int scope, const Story& story);

 private:
  std::vector<Request> knock(const Card& card, Await goal, Duration time);
  std::optional<IpAddress> known_address(const Card& card);
  std::pair<int, std::optional<Story>> propose(const Letter& proposal);

  int rank_;
  Board& board_;
  std::function<std::string(int)> host_of_;
  std::mutex mutex_;
  std::vector<std::optional<Card>> cards_;
  std::map<std::string, IpAddress> address_of_host_;
};

}  // namespace xrun::pmix
