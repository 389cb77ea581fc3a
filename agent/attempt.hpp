#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "agent/io/output_pump.hpp"
#include "agent/local_world.hpp"
#include "rendezvous/protocol/spawn_messages.hpp"

namespace xrun {

// One run of the node's ranks: those of the job's first world, and those that MPI spawns.
class Attempt {
 public:
  // What the references name outlives the attempt.
  struct Context {
    const EventLoop& loop;
    const Ticket& ticket;
    const Environment& environment;
    OutputPump& output;
    AgentId agent{};
    int children = 0;
    std::function<void(const Frame&)> to_parent;
    Callback on_over;
  };

  // `assignment` has the node's number in this attempt. Starts the ranks. A launch without programs
  // is for a host that has only spawned ranks.
  Attempt(Context context, Assignment assignment, Launch launch);

  // Throws ProtocolError for a frame that is not its business.
  void from_parent(const Frame& frame);
  // False if the frame is to be passed up.
  bool from_child(const Frame& frame) { return first_world().from_child(frame); }
  // These two take a frame that was routed to this node.
  void deliver(const Frame& frame) { first_world().deliver(frame); }
  void deliver(const SpawnFrame& addressed);
  void feed_input(std::string bytes) { first_world().feed_input(std::move(bytes)); }
  void rank_wrote(RankId rank, Stream stream, std::string_view bytes);
  // The last word of a subtree whose ranks have all ended.
  void send_last_calls();

  void stop(int signal, Duration at_most = Duration::max());

  int node() const { return assignment_.node; }
  const Launch& launch() const { return launch_; }
  bool is_over() const { return all_gone_ && !is_held_; }
  // It is over, but a process or the spawner is stuck. It must then not be destroyed.
  bool has_remains() const { return has_remains_; }

 private:
  LocalWorld& first_world() { return *worlds_.at(0); }
  void add_world(int node, const std::string& job_id, Launch launch);
  void answer_for_ended_world(const SpawnFrame& addressed) const;
  LocalRanks::Handlers rank_handlers();
  void tell_of_kills(const std::vector<RankId>& ranks, std::vector<std::string> leftovers);
  void retire_spawned_worlds();
  void hold(bool holds);
  void look_for_remains(int looks_left);

  Context context_;
  Assignment assignment_;
  Launch launch_;
  std::map<int, std::unique_ptr<LocalWorld>> worlds_;  // by spawn
  LocalRanks ranks_;
  Timer next_look_;
  Timer next_retirement_;
  bool is_held_ = false;
  bool is_stopping_ = false;
  bool all_gone_ = true;
  bool has_remains_ = false;
};

}  // namespace xrun
