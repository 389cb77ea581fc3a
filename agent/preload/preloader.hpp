#pragma once

#include <map>
#include <mutex>
#include <set>

#include "agent/preload/fork_server.hpp"
#include "agent/process/rank_forker.hpp"
#include "common/os/background_thread.hpp"
#include "rendezvous/net/link.hpp"
#include "rendezvous/protocol/job_messages.hpp"
#include "rendezvous/protocol/preload_messages.hpp"

namespace xrun {

// --preload on one node: a fork server for each of the job's programs, kept from one attempt to the
// next. It must last as long as the process, since its thread is never joined.
class Preloader : public RankForker {
 public:
  using Planner = std::function<std::vector<RankPlan>()>;

  Preloader(const EventLoop& loop, std::function<void(Frame)> to_parent);

  // At the start of an attempt with ranks here. Null without --preload.
  RankForker* serve(const Launch& launch, int node);
  // In its place on a spare. The planner runs off the loop, and gives the likely ranks.
  void stand_by(const Launch& launch, Planner planner);
  // What another node has learned.
  void learn(const LearnedModules& learned);

  void await_servers(std::vector<RankPlan>& plans, const Caller& caller) override;
  std::vector<pid_t> fork_ranks(std::span<const RankPlan> plans, const Caller& caller) override;
  std::string awaited() const override;
  bool owns(const ProcessFacts& child) const override;
  void note_end(pid_t pid, ProcessEnd end) override;

 private:
  using Ranks = std::vector<RankPlan>;

  void adopt_settings(const Launch& launch);
  void listen_to(int program, Fd news);
  void hear(int program, const Frame& frame);

  // These run on the thread.
  void run_on_thread(const std::function<void()>& task);
  std::map<int, Ranks> by_program(const Ranks& plans) const;
  std::optional<std::string> start_server(int program, const Ranks& ranks);
  bool await_server(int program, const Ranks& ranks, const Caller& caller);
  void give_up(int program, const std::string& reason, const Caller& caller);
  std::string describe_end(const ForkServer& server);
  void retire(int program);
  void set_awaited(std::string text);

  // The loop's.
  EventLoop loop_;
  std::function<void(Frame)> to_parent_;
  bool has_ranks_ = false;
  bool teaches_spares_ = false;
  std::map<int, Link> news_;
  std::map<int, LearnedModules> learned_elsewhere_;

  // The thread's. The parent-death signal of servers and ranks follows it.
  BackgroundThread thread_;
  PreloadSettings settings_;
  std::vector<Program> programs_;
  std::map<int, ForkServer> servers_;
  std::set<int> given_up_;

  mutable std::mutex mutex_;
  std::map<pid_t, std::optional<ProcessEnd>> groups_;  // of servers, with each leader's end
  std::string awaited_;
};

}  // namespace xrun
