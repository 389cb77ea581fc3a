#pragma once

#include "launcher/io/input_reader.hpp"
#include "launcher/keyboard/turns.hpp"
#include "launcher/keyboard/user_terminal.hpp"
#include "rendezvous/protocol/spawn_messages.hpp"

namespace xrun {

// Lends the user's terminal to the ranks' debuggers, one at a time.
class Keyboard {
 public:
  struct Handlers {
    std::function<void(const SpawnFrame&)> to_agent;
    // Deadlines are to pause for that debugger and any others, or with null to go on.
    std::function<void(const KeyboardWanted*)> on_pause;
  };

  Keyboard(const EventLoop& loop, Console& console, InputReader& input, Handlers handlers);

  // False if the frame is not its business.
  bool hear(const Frame& frame);
  // No debugger is left, or their ranks are being stopped.
  void end_turns();
  // Runs the loop. However that ends, the terminal's modes are then as they were.
  void run_loop();
  // xrun is about to be suspended.
  void restore_modes();
  // Also for when xrun has been resumed.
  void note_resize();

  bool pauses_deadlines() const { return is_paused_; }
  // Since the last call. It is never 0 during a pause.
  Duration take_time_paused();

 private:
  void take(const KeyboardWanted& request);
  void take(const KeyboardReturned& news);
  void take(DebuggerOutput output);
  void take_keys(const std::string& keys);
  void lose_terminal();

  void update();
  void tick();
  void settle(Duration time);
  void serve_holder();
  void stop_reading_keys();
  void send(const DebuggerId& id, Frame frame) const;
  void answer(const DebuggerId& id, KeyboardAnswer::Kind kind) const;

  EventLoop loop_;
  Console& console_;
  InputReader& input_;
  Handlers handlers_;
  UserTerminal terminal_;
  Turns turns_;
  bool has_hung_up_ = false;
  bool is_paused_ = false;
  Duration time_paused_{};
  bool reads_keys_ = false;
  bool holder_has_answer_ = false;
  std::string turn_shown_;
  bool has_more_waiting_ = false;
  bool has_asked_for_foreground_ = false;
  std::set<RankId> told_of_;  // whose debuggers are elsewhere
  std::string unread_keys_;   // that a debugger has left for the next
  std::string early_keys_;    // typed while none had the keyboard
  std::optional<SignalWatch> resizes_;
  Timer ticker_;
  Timer settling_;
  Timer long_step_;
  Timer news_of_waiting_;
  Timer lingering_;
  Timer keeping_unread_keys_;
};

}  // namespace xrun
