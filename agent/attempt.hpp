#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "agent/io/output_pump.hpp"
#include "agent/local_world.hpp"
#include "agent/preload/preloader.hpp"
#include "rendezvous/tree/local_attempt.hpp"

namespace xrun {

// One run of the node's ranks: those of the job's first world, and those that MPI spawns.
class Attempt final : public LocalAttempt {
 public:
  // What the references name outlives the attempt.
  struct Context {
    const EventLoop& loop;
    Preloader& preloader;
    const Ticket& ticket;
    const Environment& environment;
    OutputPump& output;
    AgentId agent{};
    int children = 0;
    std::function<void(const Frame&)> to_parent;
    std::function<void(const Frame&)> to_keyboard;  // the xrun that prints this node's output
    Callback on_over;
  };

  // `assignment` has the node's number in this attempt. Starts the ranks. A launch without programs
  // is for a host that has only spawned ranks.
  Attempt(Context context, Assignment assignment, Launch launch);

  void from_parent(const Frame& frame) override;
  bool from_child(const Frame& frame) override { return first_world().from_child(frame); }
  void deliver(const Frame& frame) override { first_world().deliver(frame); }
  void deliver(const SpawnFrame& addressed) override;
  void feed_input(std::string bytes) override { first_world().feed_input(std::move(bytes)); }
  // Returns whether the bytes are to be sent on.
  bool rank_wrote(RankId rank, Stream stream, std::string_view bytes);
  void send_last_calls() override;

  void stop(int signal, Duration at_most = Duration::max());

  int node() const override { return assignment_.node; }
  const Launch& launch() const override { return launch_; }
  bool is_over() const override { return all_gone_ && !is_held_; }
  bool has_remains() const override { return has_remains_; }

 private:
  LocalWorld& first_world() { return *worlds_.at(0); }
  void add_world(int node, const std::string& job_id, Launch launch);
  void answer_for_ended_world(const SpawnFrame& addressed) const;
  LocalRanks::Handlers rank_handlers();
  void tell_of_kills(const std::vector<RankId>& ranks, std::vector<std::string> leftovers);
  void retire_spawned_worlds();
  void hold(bool holds);
  void pause_deadlines(bool pauses);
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
  bool deadlines_are_paused_ = false;
  bool all_gone_ = true;
  bool has_remains_ = false;
};

}  // namespace xrun
