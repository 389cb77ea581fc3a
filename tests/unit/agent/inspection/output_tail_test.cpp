#include "agent/inspection/output_tail.hpp"

#include <fmt/core.h>

#include "common/text/text.hpp"
#include "unit/catch.hpp"

using namespace xrun;

namespace {

std::string repeated(const std::string& text, int times) {
  return join(std::vector(times, text), "");
}

std::string traceback_with(const std::string& exception, int frames = 1, int line = 3) {
  return "Traceback (most recent call last):\n" +
         repeated(fmt::format("  File \"a.py\", line {}, in f\n    f()\n", line), frames) +
         exception + "\n";
}

ExitDetails after_errors(const std::string& errors, int rank = 0) {
  OutputTail tail(rank, {});
  for (size_t at = 0; at < errors.size(); at += 1000)
    tail.add(Stream::err, errors.substr(at, 1000));
  return tail.exit_details(1);
}

std::string text_of(const ExitDetails& details) { return join(details.words.errors, "\n") + "\n"; }

}  // namespace

TEST_CASE("last words have a whole chain of tracebacks, and not an older one") {
  const std::string chain =
      traceback_with("KeyError: 1", 100) +
      "During handling of the above exception, another exception occurred:\n" +
      traceback_with("ValueError: b", 20) + "Exception ignored in: <a>\n" +
      traceback_with("OSError");
  const ExitDetails details =
      after_errors(repeated("log\n", 100'000) + traceback_with("Old") + chain);
  CHECK(text_of(details) == chain);
  CHECK(details.words.gist == "ValueError: b");
}

TEST_CASE("a traceback that is longer than the tail keeps its end") {
  const ExitDetails details = after_errors(traceback_with("RecursionError", 5000));
  CHECK((details.words.gist == "RecursionError" && details.words.errors.size() > 3000));
}

TEST_CASE("other forms of traceback are known by their exception") {
  const std::string frames = repeated("  File \"a.py\"\n", 20);
  const auto [text, gist] = GENERATE_COPY(table<std::string, std::string>(
      {{"Fatal Python error: Aborted\nCurrent thread 0x7f:\n" + frames,
        "Fatal Python error: Aborted"},
       {"  + Exception Group Traceback (most recent call last):\n" + repeated("  |   File\n", 20) +
            "  | ExceptionGroup: a\n  +-+---\n",
        "  | ExceptionGroup: a"},
       {"╭─ Traceback (most recent call last) ─╮\n" + repeated("│ a │\n", 20) + "╰─╯\nE: b\n",
        "E: b"}}));
  const ExitDetails details = after_errors(repeated("log\n", 20) + text);
  CHECK((details.has_traceback && text_of(details) == text && details.words.gist == gist));
}

TEST_CASE("a traceback that is unfinished or long past does not count") {
  CHECK_FALSE(after_errors("Traceback (most recent call last):\n  File \"a.py\"\n").has_traceback);
  const ExitDetails details = after_errors(traceback_with("Old") + repeated("log\n", 60));
  CHECK((!details.has_traceback && text_of(details) == repeated("log\n", 10)));
}

TEST_CASE("tracebacks are alike despite prefixes, colours, addresses and numbers in messages") {
  const uint64_t likeness = after_errors(traceback_with("E: <A at 0x7fa> on 0")).likeness;
  std::string other = "before\n" + traceback_with("\x1b[35mE\x1b[0m: <A at 0x55bc> on 12");
  other = replace_all(other, "\n", "\n[rank12]: ") + "\n[W1 ProcessGroup.cpp] not destroyed\n";
  CHECK(after_errors(other, 12).likeness == likeness);
  CHECK(after_errors(traceback_with("E: <A at 0x7fa> on 0", 1, 4)).likeness != likeness);
  CHECK(after_errors(traceback_with("F: <A at 0x7fa> on 0")).likeness != likeness);
  const auto of_loader = [](const std::string& exception) {
    return after_errors(traceback_with("E: in worker\nOriginal " + traceback_with(exception)));
  };
  CHECK(of_loader("A").likeness != of_loader("B").likeness);
}

TEST_CASE("a hidden rank's error is not lost above its backtrace, and is like a shown rank's") {
  const std::string errors = "what(): no memory\n" + repeated("frame #1: f()\n", 40);
  OutputTail hidden(1, {.shown_ranks = RankSet{0}});
  hidden.add(Stream::err, errors);
  CHECK(text_of(hidden.exit_details(1)) == errors);
  CHECK(hidden.exit_details(1).likeness == after_errors(errors).likeness);
}

TEST_CASE("only a hidden rank's stdout is among its last words") {
  const int rank = GENERATE(0, 1);
  OutputTail tail(rank, {.shown_ranks = RankSet{0}});
  tail.add(Stream::err, "a warning\n");
  tail.add(Stream::out, "fatal\n");
  const LastWords words = tail.exit_details(1).words;
  CHECK(join(words.output, "") == (rank == 1 ? "fatal" : ""));
  CHECK(words.gist == (rank == 1 ? "fatal" : "a warning"));
}
