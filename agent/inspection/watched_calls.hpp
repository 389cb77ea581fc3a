#pragma once

#include <list>

#include "agent/inspection/watched_process.hpp"
#include "rendezvous/net/acceptor.hpp"
#include "rendezvous/protocol/job_messages.hpp"

namespace xrun {

// Takes the WatchLogs that the node's ranks hand over, and keeps an eye on them.
class WatchedCalls {
 public:
  struct Handlers {
    std::function<bool(int rank)> is_here;
    Callback on_alarm;
    std::function<void(const std::string&)> on_note;
    // A caller that brings no log is a debugger.
    std::function<void(Fd)> on_debugger;
    std::function<void(int rank, pid_t)> on_stopped_by_tracer;
  };

  // `socket_name` is the ranks' XRUN_AGENT_SOCKET. The launch must outlive this.
  WatchedCalls(const EventLoop& loop, const std::string& socket_name, const Launch& launch,
               int job_size, Handlers handlers);

  // Calls back once the ranks have described their last calls, or have had the time to.
  void when_described(const Callback& then);
  // Adds what it knows to `ranks`, and gives `callers` the processes that make the calls.
  CallSummary look(std::vector<RankStatus>& ranks, std::map<int, pid_t>& callers);
  void pause(bool pauses);

 private:
  void admit(Fd socket);
  void take(std::unique_ptr<WatchedProcess> process);
  void tick();
  void pass_on_notes();
  void await_descriptions(int looks_left, const Callback& then);

  EventLoop loop_;
  const Launch& launch_;
  int job_size_;
  Handlers handlers_;
  std::list<WatchedFd> arriving_;
  std::vector<std::unique_ptr<WatchedProcess>> processes_;  // oldest first
  bool is_paused_ = false;
  Timer ticker_;
  TimerSet timers_;
  Acceptor acceptor_;
};

}  // namespace xrun
