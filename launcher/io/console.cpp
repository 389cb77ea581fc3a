#include "launcher/io/console.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include "common/error.hpp"
#include "common/os/flood.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

void prepare_for_flood() {
  reuse_large_allocations();
  widen_pipe(STDOUT_FILENO);
}

bool stdout_and_stderr_are_one_file() {
  struct stat out {};
  struct stat err {};
  return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
         out.st_dev == err.st_dev && out.st_ino == err.st_ino;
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
      err_(stdout_and_stderr_are_one_file() ? out_ : separate_err_) {
  if (options.output_directory) files_.emplace(*options.output_directory, ranks);
}

void Console::show(Output output, Callback on_written) {
  if (output.bytes.size() > size_of_flood && !std::exchange(flooded_, true)) prepare_for_flood();
  if (options_.merge_stderr) output.stream = Stream::out;
  std::string prefix;
  if (options_.timestamp_output) prefix = timestamp_now() + " ";
  if (options_.tag_output) prefix += fmt::format("[{}] ", output.rank);
  if (!files_) {
    return print(output.stream, output.rank, prefix, std::move(output.bytes),
                 std::move(on_written));
  }
  Callback after_both = [left = std::make_shared<int>(2), on_written = std::move(on_written)] {
    if (--*left == 0) on_written();
  };
  print(output.stream, output.rank, prefix, output.bytes, after_both);
  in_background(
      files_thread_, [this, output = std::move(output)] { files_->append(output); },
      std::move(after_both));
}

void Console::say(const Diagnostic& message) {
  if (receiver_) return receiver_(message);
  print(Stream::err, OutputFormatter::launcher, "", as_message(message.text), [] {});
}

void Console::print(Stream stream, int writer, std::string_view prefix, std::string bytes,
                    Callback on_written) {
  Sink& sink = stream == Stream::out ? out_ : err_;
  in_background(
      sink.thread,
      [stream, text = sink.formatter.format(writer, prefix, std::move(bytes))] {
        write_stream(stream, text);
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
  if (is_flushed()) return callback();
  on_flushed_ = std::move(callback);
}

}  // namespace xrun
