#pragma once

#include "rendezvous/status/call_gatherer.hpp"
#include "rendezvous/store/node_rendezvous.hpp"
#include "rendezvous/tree/local_attempt.hpp"

namespace xrun::simulation {

// A model of one node's ranks in one attempt, around the agent's own NodeRendezvous and CallRelay.
class Ranks final : public LocalAttempt {
 public:
  static constexpr int nobody = -1;

  struct Context {
    AgentId agent{};
    int node = 0;
    int children = 0;
    int ranks_per_node = 0;
    bool is_whole = false;  // see Node
    SendFrame to_parent;
    std::function<void()> on_over;
  };

  Ranks(Context context, Launch launch);

  // They call xrun_init, but for `absentee`.
  void init(int absentee);
  // They have waited long in a collective, or too long, but for `laggard`.
  void warn_of_stall(int laggard);
  void give_up_on_stall(int laggard);
  // The same in PyTorch or MPI, where it is the agent that sees how long they have waited.
  void see_watched_wait(int laggard, Duration age);
  // `culprit` is killed, and all other ranks say that a peer has left.
  void see_crash(int culprit);
  // Asks the store for every node's port, if the node is whole.
  bool has_finished_init();

  int node() const override { return context_.node; }
  const Launch& launch() const override { return launch_; }
  void from_parent(const Frame& frame) override;
  bool from_child(const Frame& frame) override {
    return relay_.from_child(frame) || rendezvous_.from_child(frame);
  }
  // These ranks neither spawn, read stdin nor use the immediate store.
  void deliver(const Frame& frame) override { reject_unexpected(frame); }
  void deliver(const SpawnFrame& addressed) override { reject_unexpected(addressed.frame); }
  void feed_input(std::string /*bytes*/) override { reject_unexpected({Input::type}); }
  void send_last_calls() override;
  bool is_over() const override;
  bool has_remains() const override { return false; }

 private:
  struct Rank {
    int number = 0;
    int fences_done = 0;
    bool waits = false;
    bool ended = false;
  };

  void enter_first_fence(Rank& rank);
  void release(const Frame& frame);
  void to_rank(RankSessions::Id rank, const Frame& frame);
  void answer_status_query(const StatusQuery& request);
  CallSummary calls() const;
  void end_rank(Rank& rank, ProcessEnd end);

  Context context_;
  Launch launch_;
  RankMap map_;
  int job_size_ = 0;
  std::vector<Rank> ranks_;
  NodeRendezvous rendezvous_;
  CallRelay relay_;
  std::optional<Duration> watched_wait_;
  std::optional<std::string> last_value_;
};

}  // namespace xrun::simulation
