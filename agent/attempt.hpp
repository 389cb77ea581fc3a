#pragma once

#include "agent/frontends/front_end.hpp"
#include "agent/inspection/inspector.hpp"
#include "agent/io/input_feed.hpp"
#include "agent/io/output_pump.hpp"
#include "agent/process/local_ranks.hpp"
#include "agent/rank_server.hpp"
#include "rendezvous/protocol/wireup_messages.hpp"
#include "rendezvous/status/call_gatherer.hpp"

namespace xrun {

// One run of the node's ranks, with every socket and key that they may use.
class Attempt {
 public:
  // What the references name outlives the attempt.
  struct Context {
    const EventLoop& loop;
    const Ticket& ticket;
    const Environment& environment;
    OutputPump& output;
    int agent = 0;
    int children = 0;
    std::function<void(const Frame&)> to_parent;
    Callback on_over;
  };

  // `assignment` has the node's number in this attempt. Starts the ranks.
  Attempt(Context context, Assignment assignment, Launch launch);

  // Throws ProtocolError for a frame that is not its business.
  void from_parent(const Frame& frame);
  // False if the frame is to be passed up.
  bool from_child(const Frame& frame) {
    return relay_.from_child(frame) || server_->rendezvous().from_child(frame);
  }
  // A frame that was routed to this node.
  void deliver(const Frame& frame);
  void feed_input(std::string bytes);
  void rank_wrote(int rank, Stream stream, std::string_view bytes);
  // The last word of a subtree whose ranks have all ended.
  void send_last_calls() { relay_.finish(inspector_->last_calls()); }
  void stop(int signal, Duration at_most) { ranks_->stop(signal, at_most); }

  int node() const { return assignment_.node; }
  const Launch& launch() const { return launch_; }
  bool is_over() const { return over_; }
  // It is over, but a process or the spawner is stuck. It must then not be destroyed.
  bool has_remains() const { return has_remains_; }

 private:
  void open_sockets();
  void start_ranks();
  void tell_of_binding(const std::vector<RankPlan>& plans);
  LocalRanks::Handlers rank_handlers();
  std::vector<RankPlan> plan_ranks();
  void look_for_remains(int looks_left);
  void report(int status, const Diagnostic& message) const;

  Context context_;
  Assignment assignment_;
  Launch launch_;
  RankMap map_;
  bool oversubscribed_;
  std::optional<InputFeed> input_;
  std::optional<RankServer> server_;
  FrontEnds front_ends_;
  TimerSet timers_;
  CallRelay relay_;
  std::optional<Inspector> inspector_;
  std::optional<LocalRanks> ranks_;
  std::weak_ptr<void> spawners_task_;
  Timer next_look_;
  bool is_stopping_ = false;
  bool over_ = false;
  bool has_remains_ = false;
};

}  // namespace xrun
