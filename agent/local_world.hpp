#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "agent/debuggers/debuggers.hpp"
#include "agent/frontends/front_end.hpp"
#include "agent/inspection/inspector.hpp"
#include "agent/io/input_feed.hpp"
#include "agent/process/local_ranks.hpp"
#include "agent/rank_server.hpp"
#include "rendezvous/protocol/wireup_messages.hpp"
#include "rendezvous/status/call_gatherer.hpp"

namespace xrun {

// One world's ranks on this node, with every socket and key that they may use.
class LocalWorld {
 public:
  // What the references name outlives the world.
  struct Context {
    const EventLoop& loop;
    const Environment& environment;
    const Ticket& ticket;
    std::string job_id;
    // Its place in the tree that this world sees.
    int agent = 0;
    int children = 0;
    std::function<void(const Frame&)> to_parent;
    const bool& is_stopping;
    bool has_unproved_interface = false;
    WindowSize window;           // which may have changed since the launch was planned
    std::set<int> slots_in_use;  // by other worlds' ranks, as it starts
    std::function<void(const Frame&)> to_keyboard;
    std::function<void(int rank)> drain_output;
  };

  // `assignment` has the node's number in this world.
  LocalWorld(Context context, Assignment assignment, Launch launch);

  void start(LocalRanks& ranks);

  // Throws ProtocolError for a frame that is not its business.
  void from_parent(const Frame& frame);
  // False if the frame is to be passed up.
  bool from_child(const Frame& frame) {
    return relay_.from_child(frame) || server_->rendezvous().from_child(frame);
  }
  // A frame that was routed to this node.
  void deliver(const Frame& frame);
  void feed_input(std::string bytes);
  void pause_deadlines(bool pauses);
  void hang_up_debuggers() { debuggers_.hang_up(); }

  void rank_started(int rank, pid_t pid, Fd input);
  void start_is_over() { is_starting_ = false; }
  bool rank_wrote(int rank, Stream stream, std::string_view bytes);
  void rank_ended(int rank, ProcessEnd end);
  void report(int status, const Diagnostic& message) const;
  void send_last_calls() {
    inspector_->send_last_activity();
    relay_.finish(inspector_->last_calls());
  }
  void say_goodbye() const { context_.to_parent(encode(SubtreeDone{})); }

  int size() const { return map_.size(); }
  std::set<int> slots_in_use() const;
  bool has_ended() const { return !is_starting_ && running_.empty(); }
  // Something may still be learnt about ranks that have ended.
  bool is_busy() const;
  bool is_in_spawner() const { return !spawners_task_.expired(); }

 private:
  int node() const { return assignment_.node; }
  bool is_running(int rank) const;
  void open_sockets();
  std::vector<RankPlan> plan_ranks();
  std::vector<Diagnostic> prepare(std::vector<RankPlan>& plans);
  void tell_front_ends(const std::vector<RankPlan>& plans);

  Context context_;
  Assignment assignment_;
  Launch launch_;
  RankMap map_;
  std::vector<int> slots_;  // of each local rank
  bool oversubscribed_;
  std::optional<InputFeed> input_;
  std::optional<RankServer> server_;
  FrontEnds front_ends_;
  TimerSet timers_;
  CallRelay relay_;
  std::vector<RankPlan> plans_;  // until it starts
  Debuggers debuggers_;
  std::optional<Inspector> inspector_;
  std::weak_ptr<void> spawners_task_;
  std::set<int> running_;
  bool is_starting_ = true;
};

}  // namespace xrun
