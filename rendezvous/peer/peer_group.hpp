#pragma once

#include <unistd.h>

#include <memory>

#include "rendezvous/peer/discovery.hpp"
#include "rendezvous/peer/peers.hpp"

namespace xrun::peer {

struct JoinResult {
  std::unique_ptr<Rendezvous> rendezvous;  // null in a world of one
  int rank = 0;
  int gpu = -1;
};

// A process's place in a world whose ranks run their own rendezvous. It must last until the process
// ends, as does the thread that answers the other ranks.
class PeerGroup {
 public:
  // Waits for all ranks and proves their addresses. `call` is the function of libxrun that waits.
  void join(const Environment& environment, const std::shared_ptr<Discovery>& discovery,
            std::string_view call);
  JoinResult open_next_generation();
  // For a forked child, which must not keep the rank looking alive.
  void close() { listener_.reset(); }

 private:
  PeerInfo reach_rank_0(const std::shared_ptr<Discovery>& discovery, PeerInfo own);
  void open_for_peers(const Discovery& discovery, PeerInfo& info);
  void exchange_peer_info(const PeerInfo& own, Discovery& discovery, std::string_view call);
  void keep_store_for_others();

  pid_t process_ = getpid();
  Fd listener_;
  std::optional<Mailbox> mailbox_;
  std::optional<Peers> peers_;
  Welcome welcome_;
  int gpu_ = -1;
};

}  // namespace xrun::peer
