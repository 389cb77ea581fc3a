// The Console's part for a stdout or stderr that is a terminal.
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <future>

#include "common/os/terminal.hpp"
#include "common/text/text.hpp"
#include "launcher/io/console.hpp"
#include "launcher/io/screen/live_terminal.hpp"

namespace xrun {
namespace {

constexpr Duration time_to_restore_terminal = 200ms;

// It is ready when all that the thread has been given is done.
std::shared_future<void> mark_in(BackgroundThread& thread) {
  const auto reached = std::make_shared<std::promise<void>>();
  std::shared_future<void> mark = reached->get_future();
  thread.run([reached] { reached->set_value(); });
  return mark;
}

bool has_our_file(int pid, int theirs, int ours) {
  struct stat one {};
  struct stat other {};
  return stat(fmt::format("/proc/{}/fd/{}", pid, theirs).c_str(), &one) == 0 &&
         fstat(ours, &other) == 0 && one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

// As `tee` does. A pipeline is one process group.
bool reader_of_stdout_writes_to_stderr() {
  std::error_code error;
  for (std::filesystem::directory_iterator each("/proc", error), end; !error && each != end;
       each.increment(error)) {
    const std::optional<int> pid = parse_int(each->path().filename().string(), 1, INT32_MAX);
    if (pid && getpgid(*pid) == getpgrp() && has_our_file(*pid, STDIN_FILENO, STDOUT_FILENO) &&
        has_our_file(*pid, STDOUT_FILENO, STDERR_FILENO))
      return true;
  }
  return false;
}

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
    mark_in(sink->thread).wait_for(time_to_restore_terminal);
  }
}

// Before a write to stdout. Its reader's lines would otherwise land on the live rows.
void Console::make_way_for_reader() {
  const bool has_live_rows = err_.terminal->has_live_rows();
  if (has_live_rows && !reader_shares_terminal_)
    reader_shares_terminal_ = reader_of_stdout_writes_to_stderr();
  if (!reader_shares_terminal_.value_or(false)) return;
  err_.terminal->step_aside();
  if (has_live_rows)
    out_.thread.run([erased = mark_in(err_.thread)] { erased.wait_for(time_to_restore_terminal); });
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
