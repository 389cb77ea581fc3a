#include "launcher/keyboard/keyboard.hpp"

#include <unistd.h>

#include <csignal>

#include "common/os/terminal.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

using Answer = KeyboardAnswer::Kind;

constexpr Duration keyboard_tick = 250ms;
// Ranks that reach one breakpoint together then take their turns in order.
constexpr Duration time_for_others_to_stop = 100ms;
// What was written before a prompt may have to pass through `tee`.
constexpr Duration time_for_piped_output = 20ms;
constexpr Duration long_step = 1s;
constexpr Duration time_between_news_of_waiting = 500ms;
// A breakpoint in a loop is back within this time, and what was typed is meant for it.
constexpr Duration time_for_next_breakpoint = 300ms;
// These were typed for a debugger, so they never go to the job's stdin.
constexpr Duration time_to_keep_unread_keys = 3s;

}  // namespace

Keyboard::Keyboard(const EventLoop& loop, Console& console, InputReader& input, Handlers handlers)
    : loop_(loop),
      console_(console),
      input_(input),
      handlers_(std::move(handlers)),
      terminal_(console),
      ticker_(loop),
      settling_(loop),
      long_step_(loop),
      news_of_waiting_(loop),
      lingering_(loop),
      keeping_unread_keys_(loop) {}

bool Keyboard::hear(const Frame& frame) {
  switch (frame.type) {
    case KeyboardWanted::type: take(decode<KeyboardWanted>(frame)); break;
    case KeyboardReturned::type: take(decode<KeyboardReturned>(frame)); break;
    case DebuggerOutput::type: take(decode<DebuggerOutput>(frame)); break;
    case Keystrokes::type:
      unread_keys_ += decode<Keystrokes>(frame).bytes;
      keeping_unread_keys_.start(time_to_keep_unread_keys, [this] { unread_keys_.clear(); });
      break;
    default: return false;
  }
  update();
  return true;
}

void Keyboard::take(const KeyboardWanted& request) {
  if (request.when == KeyboardWanted::When::never) {
    if (told_of_.insert(request.id.rank).second) {
      console_.say(
          fmt::format("{} is stopped {}; the job's deadlines pause while a debugger holds it",
                      name_rank(request), request.place));
    }
    return turns_.want(request);
  }
  if (isatty(STDIN_FILENO) == 0 || has_hung_up_) return answer(request.id, Answer::no_terminal);
  if (request.when == KeyboardWanted::When::later) return answer(request.id, Answer::window);
  if (!turns_.is_wanted()) settle(time_for_others_to_stop);
  turns_.want(request);
  if (turns_.is_holder(request.id)) {
    if (isatty(STDOUT_FILENO) == 0) settle(time_for_piped_output);
    return;
  }
  has_more_waiting_ = true;
  if (!news_of_waiting_.pending()) news_of_waiting_.start(time_between_news_of_waiting, [] {});
}

void Keyboard::take(const KeyboardReturned& news) {
  if (turns_.is_holder(news.id)) {
    holder_has_answer_ = false;
    long_step_.start(long_step, [this] {
      turns_.note_long_step();
      update();
    });
    if (!news.is_stepping) {
      terminal_.clean_up();
      settle(time_for_piped_output);
    }
  }
  turns_.give_back(news);
}

void Keyboard::take(DebuggerOutput output) {
  const DebuggerId id = output.id;
  Callback on_written = [this, id] { answer(id, Answer::send_more); };
  if (turns_.is_holder(id) && terminal_.passes_keys())
    return terminal_.show(std::move(output.bytes), std::move(on_written));
  console_.show({id.rank.rank, Stream::out, replace_all(output.bytes, "\r\n", "\n"), id.rank.spawn},
                std::move(on_written));
}

void Keyboard::take_keys(const std::string& keys) {
  early_keys_ += keys;
  if (keys.empty() && terminal_.passes_keys()) return lose_terminal();
  keys.empty() ? stop_reading_keys() : update();
}

void Keyboard::lose_terminal() {
  has_hung_up_ = true;
  for (const DebuggerId& id : turns_.waiting()) answer(id, Answer::no_terminal);
  if (const auto& holder = turns_.holder()) answer(holder->id, Answer::no_terminal);
  stop_reading_keys();
}

void Keyboard::end_turns() {
  if (!turns_.is_wanted() && !is_paused_) return;
  turns_ = {};
  terminal_.clean_up();
  update();
}

void Keyboard::run_loop() {
  try {
    console_.run_loop();
  } catch (...) {
    restore_modes();
    throw;
  }
  restore_modes();
}

void Keyboard::restore_modes() {
  terminal_.restore_modes();
  turn_shown_.clear();
}

void Keyboard::note_resize() {
  if (const auto& holder = turns_.holder()) answer(holder->id, Answer::window);
  update();
}

void Keyboard::update() {
  // In the background, xrun reads no keys that would tell it of a logout.
  if (turns_.is_wanted() && !has_hung_up_ && isatty(STDIN_FILENO) == 0) lose_terminal();
  if (!settling_.pending() && turns_.pass_on()) {
    terminal_.clean_up();
    holder_has_answer_ = false;
    turn_shown_.clear();
  }
  const KeyboardWanted* const cause = turns_.cause_of_pause();
  const bool was_paused = std::exchange(is_paused_, cause != nullptr);
  if (is_paused_ != was_paused) handlers_.on_pause(cause);
  if ((is_paused_ || turns_.is_wanted()) && !ticker_.pending())
    ticker_.start(keyboard_tick, [this] { tick(); });

  const bool is_wanted = turns_.is_wanted() && !has_hung_up_;
  const bool is_in_background = is_wanted && is_in_background_of(STDIN_FILENO);
  if (is_wanted && !is_in_background) return serve_holder();
  restore_modes();
  terminal_.reserve(false);
  if (reads_keys_ && !lingering_.pending())
    lingering_.start(time_for_next_breakpoint, [this] { stop_reading_keys(); });
  if (is_in_background && is_paused_ && !std::exchange(has_asked_for_foreground_, true)) {
    console_.say(fmt::format("{} is stopped {}, and waits until xrun is in the foreground (fg)",
                             name_rank(*cause), cause->place));
  }
}

// Time is counted in ticks, since a suspended job's deadlines have paused already.
void Keyboard::tick() {
  if (is_paused_) time_paused_ += keyboard_tick;
  update();
}

Duration Keyboard::take_time_paused() {
  const Duration time = std::max(time_paused_, is_paused_ ? keyboard_tick : 0s);
  time_paused_ -= time;
  return time;
}

void Keyboard::settle(Duration time) {
  settling_.start(time, [this] { update(); });
}

void Keyboard::serve_holder() {
  has_asked_for_foreground_ = false;
  lingering_.cancel();
  terminal_.pass_keys();
  if (!resizes_) resizes_.emplace(loop_, SIGWINCH, [this] { note_resize(); });
  if (!std::exchange(reads_keys_, true)) input_.divert(std::bind_front(&Keyboard::take_keys, this));

  const bool may_prompt = turns_.holder_is_at_prompt() && !settling_.pending();
  terminal_.reserve(may_prompt);
  if (!turns_.holder() || (turns_.holder_is_at_prompt() && !may_prompt)) return;
  const DebuggerId holder = turns_.holder()->id;
  if (may_prompt) {
    const bool may_be_news = !news_of_waiting_.pending() && terminal_.can_redraw();
    if (turn_shown_.empty() || (may_be_news && std::exchange(has_more_waiting_, false))) {
      const std::string turn = turns_.describe();
      if (std::exchange(turn_shown_, turn) != turn) terminal_.show_above_prompt(turn);
    }
    if (!std::exchange(holder_has_answer_, true)) answer(holder, Answer::your_turn);
  }
  std::string keys = std::exchange(unread_keys_, {}) + std::exchange(early_keys_, {});
  if (!keys.empty()) send(holder, encode(Keystrokes{holder, std::move(keys)}));
}

void Keyboard::stop_reading_keys() {
  lingering_.cancel();
  reads_keys_ = false;
  input_.end_diversion(std::exchange(early_keys_, {}));
}

void Keyboard::send(const DebuggerId& id, Frame frame) const {
  handlers_.to_agent({id.agent, id.rank.spawn, std::move(frame)});
}

void Keyboard::answer(const DebuggerId& id, Answer kind) const {
  send(id, encode(KeyboardAnswer{id, kind, window_of(STDIN_FILENO)}));
}

}  // namespace xrun
