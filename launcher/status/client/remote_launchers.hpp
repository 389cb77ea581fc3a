#pragma once

#include <deque>

#include "launcher/status/client/launchers.hpp"
#include "launcher/status/client/relay.hpp"
#include "scheduler_adapters/start/agent_processes.hpp"

namespace xrun {

// Those on another host, through one relay. It tries each way of starting that, until one answers.
class RemoteLaunchers : public Launchers {
 public:
  struct Context {
    EventLoop loop;
    AgentProcesses& processes;
    RelaySearch search;
    Duration time_to_start;  // for each way; 0: no limit
    std::function<void(const std::string&)> say;
    Callback on_settled;  // it has `jobs`, or has run out of ways
  };

  // The context outlives it. `ways` is not empty.
  RemoteLaunchers(const Context& context, std::string name, std::deque<StartCommand> ways);

  bool was_reached() const { return was_reached_; }
  // What went wrong with each way that has been given up.
  const std::vector<std::string>& failures() const { return failures_; }

  void connect(const JobSummary& job, Link::OnFrame on_frame, Link::OnClose on_close) override;
  void send(const Frame& frame) override;
  // The relay then ends by itself.
  void hang_up() override;

 private:
  void try_next_way();
  void watch_output();
  std::optional<size_t> read_output();
  void take(const Frame& frame);
  void take_end(const std::string& how);
  void give_up(const std::string& why);

  const Context& context_;
  std::deque<StartCommand> ways_;
  std::vector<std::string> failures_;
  bool was_reached_ = false;
  Timer notice_;
  Timer deadline_;

  SpawnedAgentProcess* process_ = nullptr;
  std::optional<Link> input_;
  std::optional<WatchedFd> output_;
  RelayDecoder decoder_;
  Link::OnFrame on_frame_;
  Link::OnClose on_close_;
};

}  // namespace xrun
