#include "agent/io/output_pump.hpp"

#include <sys/ioctl.h>

#include "common/os/flood.hpp"
#include "common/os/terminal.hpp"

namespace xrun {
namespace {

// The kernel gives a user who is over a quota for all pipes only tiny new ones.
constexpr int most_wide_pipes = 32;
// More than any kernel keeps for one. FIONREAD counts only the first 4 KiB.
constexpr int most_bytes_in_terminal = 1 << 20;

// A terminal gives at most 4 KiB at a time, and a picture looks better in one piece.
std::optional<size_t> read_terminal(int fd, char* buffer, size_t capacity) {
  std::optional<size_t> size = read_available(fd, buffer, capacity);
  for (size_t more = size.value_or(0); more > 0 && *size < capacity; *size += more)
    more = read_available(fd, buffer + *size, capacity - *size).value_or(0);
  return size;
}

}  // namespace

OutputPump::OutputPump(const EventLoop& loop, OnRead on_read, std::function<void(Frame)> emit)
    : loop_(loop), on_read_(std::move(on_read)), emit_(std::move(emit)) {}

void OutputPump::add(RankId rank, Stream stream, Fd pipe, bool is_terminal) {
  if (is_terminal && window_) set_window(pipe.get(), *window_);
  watch(sources_.try_emplace({rank, stream}, loop_, rank, stream, std::move(pipe), is_terminal)
            .first->second);
}

void OutputPump::resize(WindowSize window) {
  window_ = window;
  for (const auto& [key, source] : sources_) {
    if (source.is_terminal) set_window(source.pipe.get(), window);
  }
}

void OutputPump::watch(Source& source) {
  source.pipe.when_readable([this, &source] { service(source); });
  if (!source.lines.holds_something() || source.flush.pending()) return;
  source.flush.start(time_until(source.lines.due()), [this, &source] { service(source); });
}

// Always reads before it gives up on a line, since the rest may be waiting in the pipe.
void OutputPump::service(Source& source) {
  if (source.starved) return;
  if (credit_ <= 0) {
    source.starved = true;
    starved_.push_back(&source);
    return;
  }
  if (read(source) == 0) {
    emit_rest(source);
    sources_.erase({source.rank, source.stream});
    return;
  }
  if (pass_fragments_ || source.lines.due() <= Clock::now()) {
    emit(source, source.lines.take_held());
  }
  watch(source);
}

std::optional<size_t> OutputPump::read(Source& source) {
  static char buffer[wide_pipe_bytes];  // too much for a small stack
  const std::optional<size_t> size = source.is_terminal
                                         ? read_terminal(source.pipe.get(), buffer, size_of_flood)
                                         : read_available(source.pipe.get(), buffer, sizeof buffer);
  if (size > size_of_flood) widen(source);
  if (size > 0 && on_read_(source.rank, source.stream, {buffer, *size})) {
    emit(source, source.lines.feed({buffer, *size}, Clock::now()));
  }
  return size;
}

void OutputPump::widen(Source& source) {
  if (std::exchange(source.widened, true) || ++wide_pipes_ > most_wide_pipes) return;
  reuse_large_allocations();
  widen_pipe(source.pipe.get());
}

void OutputPump::return_credit(int64_t cost) {
  credit_ += cost;
  if (credit_ <= 0) return;
  for (Source* source : std::exchange(starved_, {})) {
    source->starved = false;
    source->lines.restart_clock(Clock::now());
    watch(*source);
  }
}

void OutputPump::drain(Source& source) {
  int waiting = source.is_terminal ? most_bytes_in_terminal : 0;
  if (!source.is_terminal) ioctl(source.pipe.get(), FIONREAD, &waiting);
  for (size_t size = 1; waiting > 0 && size > 0; waiting -= static_cast<int>(size)) {
    size = read(source).value_or(0);
  }
  emit_rest(source);
}

void OutputPump::drain(RankId rank) {
  for (const Stream stream : {Stream::out, Stream::err}) {
    const auto source = sources_.find({rank, stream});
    if (source != sources_.end()) drain(source->second);
  }
}

void OutputPump::close_all() {
  for (auto& [key, source] : sources_) drain(source);
  starved_.clear();
  sources_.clear();
}

void OutputPump::emit(Source& source, std::string bytes) {
  if (bytes.empty()) return;
  if (source.is_terminal && !source.has_drawn)
    source.has_drawn = !bytes.ends_with('\n') || bytes.find('\x1b') != std::string::npos;
  send(source, std::move(bytes));
}

// No bytes tell the console that what the rank has drawn is final.
void OutputPump::emit_rest(Source& source) {
  emit(source, source.lines.take_held());
  if (std::exchange(source.has_drawn, false)) send(source, "");
}

void OutputPump::send(const Source& source, std::string bytes) {
  Frame frame =
      encode(Output{source.rank.rank, source.stream, std::move(bytes), source.rank.spawn});
  credit_ -= output_cost(frame);
  emit_(std::move(frame));
}

}  // namespace xrun
