#include "launcher/io/console.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/error.hpp"
#include "common/os/flood.hpp"
#include "common/os/terminal.hpp"
#include "common/text/text.hpp"
#include "launcher/io/screen/live_terminal.hpp"

namespace xrun {
namespace {

void prepare_for_flood() {
  reuse_large_allocations();
  widen_pipe(STDOUT_FILENO);
}

bool goes_to_file(Stream stream) {
  struct stat file {};
  return fstat(stream == Stream::out ? STDOUT_FILENO : STDERR_FILENO, &file) == 0 &&
         S_ISREG(file.st_mode);
}

void write_to_stdins_terminal(std::string_view bytes) {
  if (write_all(STDIN_FILENO, bytes) != EBADF) return;
  const Fd terminal(open("/dev/tty", O_WRONLY | O_CLOEXEC));  // after `xrun </dev/tty`
  write_all(terminal.get(), bytes);
}

void write_stream(Stream stream, std::string_view bytes) {
  const int error = write_all(stream == Stream::out ? STDOUT_FILENO : STDERR_FILENO, bytes);
  if (error == EPIPE) throw Error(exit_status::signal_base + SIGPIPE, "");
  if (error == 0) return;
  fail("cannot write to {}: {}", stream == Stream::out ? "stdout" : "stderr", errno_text(error));
}

}  // namespace

Console::Console(const EventLoop& loop, const Options& options, int ranks, OnError on_error)
    : loop_(loop),
      options_(options),
      on_error_(std::move(on_error)),
      err_(are_one_file(STDOUT_FILENO, STDERR_FILENO) ? out_ : separate_err_) {
  if (options.fold_output) folded_.emplace(loop, std::bind_front(&Console::print_output, this));
  open_terminals();
  if (options.is_rerun) files_.keep_contents();
  for (int rank = 0; rank < ranks && options.output_directory; ++rank) make_output_files({rank});
  const TorchrunLogs& logs = options.torchrun.logs;
  if (!logs.folder.empty()) logs_.make_folder(logs.folder);
  if (logs.folder_is_temporary) say("output that is not shown is in " + quote(logs.folder));
}

Console::~Console() = default;

std::string Console::output_file(RankId rank, Stream stream) const {
  const std::string world = rank.spawn == 0 ? "" : fmt::format("/spawn.{}", rank.spawn);
  return fmt::format("{}{}/rank.{}/{}", options_.output_directory.value(), world, rank.rank,
                     stream == Stream::out ? "stdout" : "stderr");
}

void Console::make_output_files(RankId rank) {
  for (const Stream stream : {Stream::out, Stream::err}) files_.make(output_file(rank, stream));
}

void Console::begin_attempt(const Launch& launch, std::optional<int> node) {
  if (folded_) folded_->start_afresh();
  const bool has_one_rank = launch.programs.size() == 1 && launch.programs.front().ranks == 1;
  for_each_terminal([=](LiveTerminal& terminal) { terminal.begin_afresh(has_one_rank); });
  if (!options_.torchrun.logs.are_wanted() && !(node && options_.output_directory)) return;
  const TorchrunOutput& layout =
      torchrun_.emplace(options_.torchrun.logs, launch, node.has_value());
  const auto make_files = [this, layout, node, is_restart = launch.attempt > 0] {
    if (is_restart) files_.keep_contents();  // they may be a lost node's
    for (const int rank : node ? layout.ranks().ranks_on(*node) : layout.ranks().ranks_by_node()) {
      if (options_.output_directory) make_output_files({rank});
      if (layout.folder_of(rank).empty()) continue;
      logs_.make_folder(layout.folder_of(rank));
      for (const Stream stream : {Stream::out, Stream::err}) {
        const std::string file = layout.destination(rank, stream).file;
        if (!file.empty()) logs_.make(file);
      }
    }
  };
  in_background(files_thread_, make_files, [] {});
}

void Console::show(Output output, Callback on_written) {
  if (output.bytes.size() > size_of_flood && !std::exchange(flooded_, true)) prepare_for_flood();
  if (options_.merge_stderr) output.stream = Stream::out;
  TorchrunOutput::Destination to;
  if (torchrun_ && output.spawn == 0) to = torchrun_->destination(output.rank, output.stream);
  if (const std::optional<RankSet>& shown = options_.shown_ranks)
    to.is_shown = to.is_shown && output.spawn == 0 && shown->contains(output.rank);
  if (!options_.output_directory && to.file.empty()) {
    if (!to.is_shown) return on_written();
    return fold_or_print(std::move(output), std::move(on_written));
  }
  Callback after_all = [left = std::make_shared<int>(to.is_shown ? 2 : 1),
                        on_written = std::move(on_written)] {
    if (--*left == 0) on_written();
  };
  if (to.is_shown) fold_or_print(output, after_all);
  std::string duplicates = to.file.empty() ? "" : torchrun_->duplicates(output);
  std::string their_file = duplicates.empty() ? "" : torchrun_->file_of_duplicates(output.stream);
  in_background(
      files_thread_,
      [this, output = std::move(output), log = std::move(to.file),
       duplicates = std::move(duplicates), their_file = std::move(their_file)] {
        if (options_.output_directory) {
          const RankId rank{output.rank, output.spawn};
          if (rank.spawn > 0) make_output_files(rank);
          files_.append(output_file(rank, output.stream), output.bytes);
        }
        if (!log.empty()) logs_.append(log, output.bytes);
        if (!duplicates.empty()) logs_.append(their_file, duplicates);
      },
      std::move(after_all));
}

void Console::fold_or_print(Output output, Callback on_written) {
  if (folded_ && output.spawn == 0) return folded_->feed(output, std::move(on_written));
  print_output(std::move(output), "", 0s, std::move(on_written));
}

void Console::print_output(Output output, const std::string& tag, Duration age,
                           Callback on_written) {
  std::string prefix = options_.timestamp_output ? timestamp(age) + " " + tag : tag;
  if (tag.empty() && options_.tag_output) prefix += fmt::format("[{}] ", output.tag());
  if (tag.empty() && torchrun_ && output.spawn == 0)
    prefix += torchrun_->destination(output.rank, output.stream).prefix;
  const int writer = tag.empty() ? output.writer() : OutputFormatter::launcher;
  print(output.stream, writer, prefix, std::move(output.bytes), std::move(on_written));
  // Otherwise a terminal would keep a last blank line back, as the room for a bar.
  if (!tag.empty() && (output.stream == Stream::out ? out_ : err_).terminal)
    print(output.stream, writer, "", "", [] {});
}

void Console::say(const Diagnostic& message) {
  if (folded_) folded_->flush();
  if (receiver_) return receiver_(message);
  print(Stream::err, OutputFormatter::launcher, "", as_message(message.text), [] {});
}

void Console::print(Stream stream, int writer, std::string_view prefix, std::string bytes,
                    Callback on_written) {
  if (is_lent_ && !goes_to_file(stream)) {
    held_prints_.emplace_back([=, this, own_prefix = std::string(prefix)] {
      print(stream, writer, own_prefix, bytes, on_written);
    });
    return;
  }
  Sink& sink = stream == Stream::out ? out_ : err_;
  if (sink.terminal) {
    return sink.terminal->print(2 * int64_t{writer} + static_cast<int>(stream), prefix, bytes,
                                std::move(on_written));
  }
  if (err_.terminal && !bytes.empty()) make_way_for_reader();
  write_in_background(stream, sink.formatter.format(writer, prefix, std::move(bytes)),
                      std::move(on_written));
}

void Console::write_in_background(Stream stream, std::string bytes, Callback on_written) {
  in_background((stream == Stream::out ? out_ : err_).thread,
                [stream, bytes = std::move(bytes)] { write_stream(stream, bytes); },
                std::move(on_written));
}

void Console::lend_terminal(bool lends) {
  if (folded_ && lends) folded_->flush();
  is_lent_ = lends;
  for_each_terminal([=](LiveTerminal& terminal) { terminal.lend(lends); });
  if (lends) return;
  for (const Callback& held_print : std::exchange(held_prints_, {})) held_print();
}

void Console::write_for_borrower(std::string bytes, Callback on_written) {
  Sink& sink = are_one_file(STDIN_FILENO, STDOUT_FILENO)   ? out_
               : are_one_file(STDIN_FILENO, STDERR_FILENO) ? err_
                                                           : separate_terminal_;
  if (sink.terminal) sink.terminal->note_borrowers_bytes(bytes);
  in_background(
      sink.thread,
      [text = sink.formatter.format(OutputFormatter::borrower, "", std::move(bytes))] {
        write_to_stdins_terminal(text);
      },
      std::move(on_written));
}

void Console::in_background(BackgroundThread& thread, std::function<void()> write,
                            Callback on_written) {
  ++writes_under_way_;
  thread.run([this, write = std::move(write), on_written = std::move(on_written)] {
    std::optional<Error> failure;
    try {
      write();
    } catch (const Error& error) {
      failure = error;
    }
    loop_.post([this, failure, on_written] {
      if (failure && reported_statuses_.insert(failure->status()).second) {
        on_error_(failure->status(), failure->what());
      }
      on_written();
      if (--writes_under_way_ == 0 && on_flushed_) std::exchange(on_flushed_, {})();
    });
  });
}

void Console::when_flushed(Callback callback) {
  if (folded_) folded_->flush();
  finish_live_rows();
  if (is_flushed()) return callback();
  on_flushed_ = std::move(callback);
}

}  // namespace xrun
