// The Console's part for a stdout or stderr that is a terminal.
#include <unistd.h>

#include <future>

#include "common/os/terminal.hpp"
#include "launcher/io/console.hpp"
#include "launcher/io/screen/live_terminal.hpp"

namespace xrun {
namespace {

constexpr Duration time_to_restore_terminal = 200ms;

}  // namespace

void Console::open_terminals() {
  const auto open = [this](Sink& sink, Stream stream, int fd) {
    if (sink.terminal || !can_draw_on(fd)) return;
    sink.terminal = std::make_unique<LiveTerminal>(
        loop_, fd, std::bind_front(&Console::write_in_background, this, stream));
  };
  open(out_, Stream::out, STDOUT_FILENO);
  open(err_, Stream::err, STDERR_FILENO);
}

void Console::for_each_terminal(const std::function<void(LiveTerminal&)>& act) {
  for (const Sink* sink : {&out_, &separate_err_}) {
    if (sink->terminal) act(*sink->terminal);
  }
}

// Not for long, since nobody may be reading.
void Console::await_terminals() {
  for (Sink* sink : {&out_, &separate_err_}) {
    if (!sink->terminal || writes_under_way_ == 0) continue;
    const auto reached = std::make_shared<std::promise<void>>();
    sink->thread.run([reached] { reached->set_value(); });
    reached->get_future().wait_for(time_to_restore_terminal);
  }
}

void Console::run_loop() {
  std::exception_ptr failure;
  try {
    loop_.run();
  } catch (...) {
    failure = std::current_exception();
  }
  finish_live_rows();
  await_terminals();
  if (failure) std::rethrow_exception(failure);
}

bool Console::line_is_open() const {
  const auto is_open = [](const Sink& sink) {
    return sink.terminal ? sink.terminal->line_is_open() : sink.formatter.line_is_open();
  };
  return is_open(out_) || is_open(err_);
}

void Console::finish_live_rows() {
  for_each_terminal([](LiveTerminal& terminal) { terminal.begin_afresh(false); });
}

void Console::note_resize() { for_each_terminal(&LiveTerminal::resize); }

void Console::note_typed_line() { for_each_terminal(&LiveTerminal::note_typed_line); }

void Console::prepare_for_suspension() {
  if (folded_) folded_->flush();
  for_each_terminal(&LiveTerminal::put_away);
  await_terminals();
}

}  // namespace xrun
