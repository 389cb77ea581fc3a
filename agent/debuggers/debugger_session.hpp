#pragma once

#include <functional>
#include <optional>

#include "agent/debuggers/debugger_terminal.hpp"
#include "rendezvous/protocol/debugger_messages.hpp"

namespace xrun {

// Serves one process's debugger: takes its requests, and relays between its pty and the keyboard.
class DebuggerSession {
 public:
  struct Context {
    EventLoop loop;
    std::string host;
    std::function<void(const Frame&)> to_keyboard;
    std::function<bool(int rank)> is_running;
    // Passes on what the rank has written, which belongs above its prompt.
    std::function<void(int rank)> drain_output;
    std::function<bool(pid_t)> has_ranks_input;
    std::function<void(const Notice&)> say;
  };

  // `id` lacks the rank. `on_end` may destroy the session.
  DebuggerSession(const Context& context, DebuggerId id, Fd socket, Callback on_end);

  void take(const KeyboardAnswer& answer);
  void type(const std::string& keys);
  // Before it is destroyed.
  void finish();

  const DebuggerId& id() const { return id_; }
  bool has_stopped_program() const { return state_ >= State::waiting; }
  bool is_gdb() const { return is_gdb_; }

 private:
  enum class State { idle, awaiting_terminal, stepping, waiting, prompting, elsewhere };

  void read_requests();
  // False for a line that makes no sense.
  bool obey(std::string_view line);
  void ask_for_terminal(KeyboardWanted::When when, std::string_view place);
  void want(KeyboardWanted::When when, std::string_view place);
  void give_back(bool is_stepping);
  void tell_of_skipping(std::string_view place, std::string_view outcome) const;
  void answer(char letter);
  bool make_terminal();
  void signal(int number) const;

  void watch_output();
  void send_output();
  void send_whole_lines();
  void follow_gdb();
  void keep_following_gdb();

  const Context& context_;
  DebuggerId id_;
  WatchedFd socket_;
  Callback on_end_;
  pid_t pid_;
  std::string requests_;
  State state_ = State::idle;
  bool is_gdb_ = false;
  bool is_in_main_thread_ = true;
  std::optional<DebuggerTerminal> terminal_;
  std::string output_;  // read, but not yet sent
  int outputs_under_way_ = 0;
  Timer next_look_;
};

}  // namespace xrun
