#pragma once

#include <map>

#include "agent/io/line_assembler.hpp"
#include "common/os/event_loop.hpp"
#include "rendezvous/protocol/job_messages.hpp"

namespace xrun {

// Turns the ranks' pipes and terminals into Output frames of whole lines. Without credit it stops
// reading, which slows the ranks down.
class OutputPump {
 public:
  // Returns whether anybody wants the bytes.
  using OnRead = std::function<bool(RankId, Stream, std::string_view bytes)>;

  OutputPump(const EventLoop& loop, OnRead on_read, std::function<void(Frame)> emit);

  void pass_fragments(bool passes) { pass_fragments_ = passes; }
  void add(RankId rank, Stream stream, Fd pipe, bool is_terminal);
  void resize(WindowSize window);
  // Nothing before the first resize.
  std::optional<WindowSize> window() const { return window_; }
  void return_credit(int64_t cost);
  // Emits what the rank has written so far, credit or not. A pipe bounds how much that is.
  void drain(RankId rank);
  void close_all();

 private:
  struct Source {
    Source(const EventLoop& loop, RankId owner, Stream which, Fd fd, bool terminal)
        : rank(owner),
          stream(which),
          pipe(loop, std::move(fd)),
          flush(loop),
          lines(terminal),
          is_terminal(terminal) {}
    RankId rank;
    Stream stream;
    WatchedFd pipe;
    Timer flush;
    LineAssembler lines;
    bool is_terminal;
    bool has_drawn = false;  // more than whole, plain lines
    bool starved = false;
    bool widened = false;
  };

  void watch(Source& source);
  void service(Source& source);
  std::optional<size_t> read(Source& source);
  void widen(Source& source);
  void drain(Source& source);
  void emit(Source& source, std::string bytes);
  void emit_rest(Source& source);
  void send(const Source& source, std::string bytes);

  EventLoop loop_;
  OnRead on_read_;
  std::function<void(Frame)> emit_;
  std::map<std::pair<RankId, Stream>, Source> sources_;
  std::vector<Source*> starved_;
  // What may wait here for the link's own credit. More would only touch fresh memory.
  int64_t credit_ = output_window / 4;
  std::optional<WindowSize> window_;
  int wide_pipes_ = 0;
  bool pass_fragments_ = false;
};

}  // namespace xrun
