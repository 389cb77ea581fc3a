#include "agent/io/output_pump.hpp"

#include <sys/ioctl.h>

#include "common/os/flood.hpp"

namespace xrun {
namespace {

// The kernel gives a user who is over a quota for all pipes only tiny new ones.
constexpr int most_wide_pipes = 32;

}  // namespace

OutputPump::OutputPump(const EventLoop& loop, OnRead on_read, std::function<void(Frame)> emit)
    : loop_(loop), on_read_(std::move(on_read)), emit_(std::move(emit)) {}

void OutputPump::add(RankId rank, Stream stream, Fd pipe) {
  watch(sources_.try_emplace({rank, stream}, loop_, rank, stream, std::move(pipe)).first->second);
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
    emit(source, source.lines.take_held());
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
  const std::optional<size_t> size = read_available(source.pipe.get(), buffer, sizeof buffer);
  if (size > size_of_flood) widen(source);
  if (size > 0) {
    on_read_(source.rank, source.stream, {buffer, *size});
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
  int waiting = 0;
  ioctl(source.pipe.get(), FIONREAD, &waiting);
  for (size_t size = 1; waiting > 0 && size > 0; waiting -= static_cast<int>(size)) {
    size = read(source).value_or(0);
  }
  emit(source, source.lines.take_held());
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

void OutputPump::emit(const Source& source, std::string bytes) {
  if (bytes.empty()) return;
  Frame frame =
      encode(Output{source.rank.rank, source.stream, std::move(bytes), source.rank.spawn});
  credit_ -= output_cost(frame);
  emit_(std::move(frame));
}

}  // namespace xrun
