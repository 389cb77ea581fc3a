#pragma once

#include <functional>

#include "rendezvous/protocol/wait_report.hpp"
#include "rendezvous/standalone/messages.hpp"
#include "rendezvous/store/fence_state.hpp"

namespace xrun::standalone {

// What xrun-rendezvous decides: who gets which rank, and who is missing. Once one world has met or
// failed to, the next may gather. It owns no socket or clock.
class RankAssigner {
 public:
  using Id = uint64_t;

  struct Outbox {
    std::function<void(Id, const Frame&)> to_rank;
    std::function<void(const std::string&)> log;
  };

  RankAssigner(int size, Outbox outbox) : size_(size), outbox_(std::move(outbox)) {}

  // For a caller that has proved the key. False if it is refused.
  bool add(Id id, RankRequest request);
  // Throws ProtocolError.
  void receive(Id id, const Frame& frame);
  void closed(Id id);

  // Whether the last world met, once it has ended and no other is gathering.
  std::optional<bool> outcome() const { return clients_.empty() ? last_world_met_ : std::nullopt; }

 private:
  std::optional<std::string> reason_to_refuse(const RankRequest& request) const;
  void assign_ranks();
  void enter_fence(int rank, ServerFence message);
  WaitReport describe_wait(const std::string& call, Duration waited) const;
  void fail_world(AbortCause cause, const std::string& reason);
  void end_joining(bool met);

  int size_;
  Outbox outbox_;
  // With the rank and host that each was given, once all have come. Those of worlds that have met
  // keep their ranks until they end.
  std::map<Id, RankRequest> clients_;
  std::map<int, Id> holder_of_rank_;
  std::map<Id, RankRequest*> joining_;
  std::optional<FenceState> fence_;  // once ranks are assigned
  ServerFence from_rank_0_;
  bool warned_ = false;
  std::optional<bool> last_world_met_;
};

}  // namespace xrun::standalone
