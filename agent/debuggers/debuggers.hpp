#pragma once

#include <map>

#include "agent/debuggers/debugger_session.hpp"
#include "agent/debuggers/tracer_watch.hpp"

namespace xrun {

// The debuggers of one world's ranks on this node.
class Debuggers {
 public:
  // `context` needs no `has_ranks_input`.
  Debuggers(DebuggerSession::Context context, AgentId agent, int spawn);
  Debuggers(const Debuggers&) = delete;
  Debuggers& operator=(const Debuggers&) = delete;

  // The pipe that brings xrun's stdin.
  void note_input(int pipe);
  void admit(Fd socket);
  void note_stop_by_tracer(int rank, pid_t pid);
  // False if the frame is not its business.
  bool from_keyboard(const Frame& frame);
  void rank_ended(int rank);
  // The ranks are being stopped, and no prompt must keep them.
  void hang_up();

  bool has_stopped(int rank) const;

 private:
  bool has_ranks_input(pid_t pid) const;
  DebuggerId next_id(int rank) { return {{rank, spawn_}, agent_, ++last_number_}; }
  void end_sessions(const std::function<bool(const DebuggerId&)>& is_meant);

  DebuggerSession::Context context_;
  AgentId agent_;
  int spawn_;
  ino_t input_pipe_ = 0;
  std::map<int, DebuggerSession> sessions_;  // by number
  std::map<int, TracerWatch> traced_;        // by rank
  int last_number_ = 0;
  bool has_hung_up_ = false;
};

}  // namespace xrun
