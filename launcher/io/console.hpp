#pragma once

#include <set>

#include "common/error.hpp"
#include "common/os/background_thread.hpp"
#include "common/os/event_loop.hpp"
#include "launcher/io/folding/folded_output.hpp"
#include "launcher/io/output_files.hpp"
#include "launcher/io/output_formatter.hpp"
#include "launcher/io/torchrun_output.hpp"
#include "launcher/plan/options.hpp"

namespace xrun {

class LiveTerminal;

// All that the launcher prints while a job runs. Threads do the writing, so that a reader who
// stalls never holds up the event loop.
class Console {
 public:
  // An empty text means that the reader has simply gone, as `head` does.
  using OnError = std::function<void(int status, const std::string& text)>;

  using OnMessage = std::function<void(const Diagnostic&)>;

  // Makes the files of --output-dir for that many ranks.
  Console(const EventLoop& loop, const Options& options, int ranks, OnError on_error);
  ~Console();

  // However the loop ends, a terminal is left with its cursor and colours in order.
  void run_loop();

  // With a node, this xrun gets only that node's output.
  void begin_attempt(const Launch& launch, std::optional<int> node);
  void show(Output output, Callback on_written);
  // "xrun: <text>" on stderr.
  void say(const Diagnostic& message);
  // From now on, what would be said goes there instead.
  void divert_messages(OnMessage receiver) { receiver_ = std::move(receiver); }
  // A rank has left a line unfinished, such as a prompt, on either stream.
  bool line_is_open() const;
  // While it is lent, only the borrower writes to the terminal on stdin. All else but what goes to
  // a file is held back.
  void lend_terminal(bool lends);
  void write_for_borrower(std::string bytes, Callback on_written);
  bool is_flushed() const { return writes_under_way_ == 0; }
  // For the job's end.
  void when_flushed(Callback callback);

  // These concern a terminal, on which bars and the like are kept below the finished lines.
  void finish_live_rows();
  void note_resize();
  void note_typed_line();
  // Blocks for a moment, until the live rows are off the terminal. note_resize() brings them back.
  void prepare_for_suspension();

 private:
  struct Sink {
    BackgroundThread thread;
    OutputFormatter formatter;
    std::unique_ptr<LiveTerminal> terminal;  // in place of the formatter
  };

  void fold_or_print(Output output, Callback on_written);
  // With the prefixes that the flags ask for. A tag is that of several ranks, and replaces a
  // rank's.
  void print_output(Output output, const std::string& tag, Duration age, Callback on_written);
  void print(Stream stream, int writer, std::string_view prefix, std::string bytes,
             Callback on_written);
  void write_in_background(Stream stream, std::string bytes, Callback on_written);
  void open_terminals();
  void for_each_terminal(const std::function<void(LiveTerminal&)>& act);
  void await_terminals();
  void make_way_for_reader();
  std::string output_file(RankId rank, Stream stream) const;
  void make_output_files(RankId rank);
  void in_background(BackgroundThread& thread, std::function<void()> write, Callback on_written);

  EventLoop loop_;
  const Options& options_;
  OnError on_error_;
  OnMessage receiver_;
  Sink out_;
  Sink separate_err_;
  Sink& err_;               // out_ when both are one file, which keeps their order
  Sink separate_terminal_;  // if it is neither stdout nor stderr
  bool is_lent_ = false;
  std::optional<bool> reader_shares_terminal_;  // unknown until it matters
  std::vector<Callback> held_prints_;
  std::optional<TorchrunOutput> torchrun_;
  std::optional<FoldedOutput> folded_;
  OutputFiles files_{"--output-dir"};
  OutputFiles logs_{"--log-dir"};
  BackgroundThread files_thread_;
  bool flooded_ = false;
  size_t writes_under_way_ = 0;
  std::set<int> reported_statuses_;  // so a reader who has gone hides no full disk
  Callback on_flushed_;
};

}  // namespace xrun
