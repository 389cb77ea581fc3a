#pragma once

#include "benchmarks/scale/network.hpp"
#include "rendezvous/protocol/job_messages.hpp"
#include "rendezvous/protocol/wireup_messages.hpp"
#include "rendezvous/status/call_gatherer.hpp"
#include "rendezvous/store/node_rendezvous.hpp"
#include "rendezvous/tree/ending_batcher.hpp"

namespace xrun::simulation {

// An agent's own NodeRendezvous, CallRelay and EndingBatcher, with models of the rest of the agent
// and of its ranks.
class Node : public Party {
 public:
  static constexpr int nobody = -1;

  // One machine cannot hold a copy of the job's tables for every node. A node that is not `whole`
  // passes them on unread; it sends what a whole one would.
  Node(Network& network, TreeShape tree, int number, int ranks, bool whole);

  void start() { network_.dial(number_, root_node); }
  // Its ranks, but for `absentee`, call xrun_init.
  void init(int absentee);
  // Its ranks, but for `laggard`, have waited long in a collective, or too long.
  void warn_of_stall(int laggard);
  void give_up_on_stall(int laggard);
  // The same in PyTorch or MPI, where it is the agent that sees how long they have waited.
  void see_watched_wait(int laggard, Duration age);
  // Lets the time between two batches of endings pass. False if none were being held.
  bool end_batch_pause();
  // `culprit` is killed, and all other ranks say that a peer has left.
  void see_crash(int culprit);
  void lose_child(int child);

  void accept(int caller) override;
  void receive(int sender, const FramePointer& frame) override;

  // Asks the store for every node's port, if the node is whole.
  bool has_finished_init();

 private:
  struct Rank {
    int number = 0;
    int fences_done = 0;
    bool waits = false;
    bool ended = false;
  };

  void check_in();
  void take_assignment(const Assignment& assignment);
  void from_parent(const FramePointer& frame);
  void launch(const Frame& frame);
  void enter_first_fence(Rank& rank);
  void release(const Frame& frame);
  void to_rank(RankSessions::Id rank, const Frame& frame);
  void answer_status_query(const StatusQuery& request);
  void answer_call_query(const CallQuery& query);
  CallSummary calls() const;
  void from_child(const Frame& frame);
  void end_rank(Rank& rank, ProcessEnd end);
  void send_up(const Frame& frame) { uplink_.send(frame); }

  Network& network_;
  TreeShape tree_;
  int number_;
  bool whole_;
  std::vector<int> children_;
  ProbeReport probe_report_;
  Launch launch_;
  RankMap map_;
  std::vector<Rank> ranks_;
  std::optional<NodeRendezvous> rendezvous_;
  std::optional<CallRelay> relay_;
  EndingBatcher uplink_;
  std::function<void()> after_batch_pause_;
  std::optional<Duration> watched_wait_;
  std::optional<std::string> last_value_;
};

}  // namespace xrun::simulation
