#include "agent/debuggers/debugger_session.hpp"

#include <fcntl.h>

#include <cerrno>
#include <csignal>

#include "common/error.hpp"
#include "common/net/socket.hpp"
#include "common/os/terminal.hpp"
#include "common/text/text.hpp"
#include "rendezvous/protocol/debugger_line.h"
#include "rendezvous/protocol/wait_report.hpp"

namespace xrun {
namespace {

using When = KeyboardWanted::When;

constexpr size_t longest_request = 1024;
constexpr size_t longest_held_line = 4096;
constexpr Duration time_between_looks_at_gdb = 100ms;
constexpr std::string_view keys_that_clear_a_line = "\x05\x15";  // Ctrl-E, Ctrl-U

}  // namespace

DebuggerSession::DebuggerSession(const Context& context, DebuggerId id, Fd socket, Callback on_end)
    : context_(context),
      id_(id),
      socket_(context.loop, std::move(socket)),
      on_end_(std::move(on_end)),
      pid_(pid_of_peer(socket_.get())),
      next_look_(context.loop) {
  id_.rank.rank = -1;
  socket_.when_readable([this] { read_requests(); });
}

void DebuggerSession::read_requests() {
  char buffer[longest_request];
  const std::optional<size_t> size = read_available(socket_.get(), buffer, sizeof buffer);
  requests_.append(buffer, size.value_or(0));
  bool goes_on = size != 0;
  for (size_t end = 0; goes_on && (end = requests_.find('\n')) != std::string::npos;) {
    goes_on = obey(std::string_view(requests_).substr(0, end));
    requests_.erase(0, end + 1);
  }
  if (!goes_on || requests_.size() > longest_request) return Callback(on_end_)();
  socket_.when_readable([this] { read_requests(); });
}

bool DebuggerSession::obey(std::string_view line) {
  if (id_.rank.rank < 0) {
    id_.rank.rank = parse_int(line, 0, INT32_MAX).value_or(-1);
    return context_.is_running(id_.rank.rank);
  }
  const std::string_view word = line.substr(0, line.find(' '));
  const std::string_view place = trim(line.substr(word.size()));
  if (word == "prompt" || word == "prompt-in-thread") {
    is_in_main_thread_ = word == "prompt";
    ask_for_terminal(When::now, place);
  } else if (word == "gdb") {
    is_gdb_ = true;
    ask_for_terminal(When::later, place);
  } else if (word == "step" || word == "continue") {
    give_back(word == "step");
  } else if (word == "elsewhere") {
    want(When::never, place);
  } else if (word == "skipped" || word == "quit") {
    tell_of_skipping(place, word == "quit" ? "the debugger quits" : "the rank goes on");
  } else {
    return false;
  }
  return true;
}

void DebuggerSession::ask_for_terminal(When when, std::string_view place) {
  if (!terminal_ && !context_.has_ranks_input(pid_)) return answer(DEBUGGER_HAS_OWN_INPUT);
  want(when, place);
}

void DebuggerSession::want(When when, std::string_view place) {
  if (!is_gdb_) send_output();
  context_.drain_output(id_.rank.rank);
  state_ = when == When::now     ? State::waiting
           : when == When::later ? State::awaiting_terminal
                                 : State::elsewhere;
  context_.to_keyboard(encode(KeyboardWanted{id_, when, context_.host, std::string(place)}));
}

void DebuggerSession::give_back(bool is_stepping) {
  const State before = std::exchange(state_, is_stepping ? State::stepping : State::idle);
  send_output();
  if (before == State::idle) return;
  context_.to_keyboard(encode(KeyboardReturned{id_, is_stepping}));
  if (!is_stepping && terminal_ && !is_gdb_) type(terminal_->take_unread_keys());
}

void DebuggerSession::finish() { give_back(false); }

void DebuggerSession::tell_of_skipping(std::string_view place, std::string_view outcome) const {
  const std::string rank =
      name_ranks({id_.rank.rank}, {context_.host}, std::string::npos, id_.rank.spawn);
  context_.say({fmt::format("debugger {}", place),
                fmt::format("{} stopped {}, but xrun's stdin is not a terminal, so {}\n"
                            "to debug it, run xrun at a terminal (salloc and qrsh give one) or use "
                            "debugpy; PYTHONBREAKPOINT=0 turns breakpoint() off",
                            rank, place, outcome)});
}

void DebuggerSession::answer(char letter) {
  const int device = letter == DEBUGGER_HAS_TERMINAL ? terminal_->device() : -1;
  send_with_descriptors(socket_.get(), {&letter, 1}, std::span(&device, device < 0 ? 0 : 1));
}

bool DebuggerSession::make_terminal() {
  if (terminal_) return true;
  Fd master = open_terminal_master();
  Fd slave = open_terminal_slave(master.get(), O_RDWR);
  if (!slave) {
    const std::string cause = errno_text(errno);
    context_.say(
        {"debugger's terminal",
         fmt::format("{}: cannot make a terminal for a debugger: {}", context_.host, cause)});
    return false;
  }
  terminal_.emplace(context_.loop, std::move(master), std::move(slave));
  watch_output();
  return true;
}

void DebuggerSession::take(const KeyboardAnswer& message) {
  using Kind = KeyboardAnswer::Kind;
  if (message.kind == Kind::send_more) {
    if (--outputs_under_way_ == 0) watch_output();
    return;
  }
  const bool is_asking = state_ == (is_gdb_ ? State::awaiting_terminal : State::waiting);
  if (message.kind == Kind::no_terminal || !make_terminal()) {
    if (!is_asking) return Callback(on_end_)();
    answer(DEBUGGER_HAS_NO_TERMINAL);
    return give_back(false);
  }
  set_window(terminal_->device(), message.window);
  signal(SIGWINCH);  // readline has measured whatever was there when it started
  if (is_asking && (is_gdb_ || message.kind == Kind::your_turn)) answer(DEBUGGER_HAS_TERMINAL);
  if (state_ == State::awaiting_terminal) {
    state_ = State::stepping;
    keep_following_gdb();
  } else if (state_ == State::waiting && message.kind == Kind::your_turn) {
    state_ = State::prompting;
    send_output();
    watch_output();
  }
}

// The pty is a controlling terminal only to gdb. For Python, we send its signals.
void DebuggerSession::signal(int number) const {
  if (!is_gdb_ && pid_ > 0) kill(pid_, number);
}

void DebuggerSession::type(const std::string& keys) {
  if (keys.empty()) return;
  if (state_ == State::idle || !terminal_)
    return context_.to_keyboard(encode(Keystrokes{id_, keys}));
  const size_t interrupt = terminal_->find_interrupt(keys);
  if (is_gdb_ || interrupt == std::string::npos) return terminal_->type(keys);
  // Given that key, the pty would soon discard its output, with Python's answer to the signal.
  terminal_->take_unread_keys();
  // KeyboardInterrupt is raised in the main thread, wherever the prompt is.
  if (is_in_main_thread_ || state_ == State::stepping) {
    signal(SIGINT);
  } else {
    terminal_->type(keys_that_clear_a_line);
  }
  terminal_->type(keys.substr(interrupt + 1));
}

void DebuggerSession::watch_output() {
  if (!terminal_) return;
  terminal_->when_written_to([this] {
    if (outputs_under_way_ > 0 || state_ == State::waiting) return;
    output_ += terminal_->take_output();
    if (is_gdb_) follow_gdb();
    if (is_gdb_ && state_ == State::stepping) {
      send_whole_lines();
    } else if (state_ != State::waiting) {
      send_output();
    }
    if (outputs_under_way_ == 0 && state_ != State::waiting) watch_output();
  });
}

void DebuggerSession::send_output() {
  // gdb's may end in a prompt, so it is read only before a look at gdb.
  if (terminal_ && (!is_gdb_ || state_ == State::idle)) output_ += terminal_->take_output();
  if (output_.empty()) return;
  ++outputs_under_way_;
  context_.to_keyboard(encode(DebuggerOutput{id_, std::exchange(output_, {})}));
}

// The rest waits for the next look at gdb, since a turn may begin before its line ends.
void DebuggerSession::send_whole_lines() {
  const size_t whole = output_.rfind('\n') + 1;
  if (output_.size() - whole > longest_held_line) return send_output();
  std::string rest = output_.substr(whole);
  output_.resize(whole);
  send_output();
  output_ = std::move(rest);
}

// gdb hands the terminal to the program that it runs, and sets up line editing before a prompt.
void DebuggerSession::follow_gdb() {
  const bool has_terminal = terminal_->foreground_group() == pid_;
  if (state_ == State::stepping && has_terminal && terminal_->reads_single_keys()) {
    want(When::now, "in gdb");
  } else if (state_ != State::stepping && !has_terminal) {
    give_back(true);
    watch_output();
  }
}

void DebuggerSession::keep_following_gdb() {
  next_look_.start_at_next_tick(time_between_looks_at_gdb, [this] {
    follow_gdb();
    if (state_ != State::waiting) send_output();
    keep_following_gdb();
  });
}

}  // namespace xrun
