#include "agent/inspection/stacks.hpp"

#include <algorithm>
#include <atomic>
#include <thread>

#include "agent/inspection/python_stacks.hpp"
#include "agent/process/descendants.hpp"
#include "common/error.hpp"
#include "common/os/program_output.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

constexpr size_t most_frames = 40;
constexpr size_t longest_frame = 200;
constexpr size_t most_at_once = 8;

std::vector<std::string> command_for(StackTool tool, pid_t pid) {
  const std::string number = std::to_string(pid);
  switch (tool) {
    case StackTool::py_spy: return {"py-spy", "dump", "--pid", number};
    case StackTool::eu_stack:
      return {"eu-stack", "-1", "-n", std::to_string(most_frames), "-p", number};
    default:
      return {"gdb",
              "-nx",
              "-batch",
              "-iex",
              "set auto-load off",
              "-iex",
              "set print address off",
              "-iex",
              "set print frame-arguments none",
              "-p",
              number,
              "-ex",
              "echo frames:\\n",
              "-ex",
              fmt::format("bt {}", most_frames)};
  }
}

bool is_python(pid_t pid) { return executable_name_of(pid).starts_with("python"); }

std::string_view without_first_word(std::string_view line) {
  return trim(line.substr(std::min(line.find(' '), line.size())));
}

// "f (a=..., b=...) at x.c:7" or "f () from /lib/x.so"
std::string without_arguments(std::string_view frame) {
  const size_t place = std::min(frame.rfind(") at "), frame.rfind(") from "));
  const size_t arguments = frame.rfind(" (", place);
  const std::string name(frame.substr(0, arguments));
  return place == std::string_view::npos ? name : name + std::string(frame.substr(place + 1));
}

// xrun's wrapper of an MPI call is a few frames deep, just outside the call itself.
void drop_wrapper_frames(std::vector<std::string>& frames) {
  constexpr size_t most_dropped = 4;
  for (size_t depth = 0; depth < std::min(frames.size(), most_dropped); ++depth) {
    const std::string& frame = frames[frames.size() - 1 - depth];
    if (frame.starts_with("PMPI_") || frame.starts_with("MPI_"))
      return frames.resize(frames.size() - depth);
  }
}

bool has_ended(pid_t pid) {
  const std::optional<ProcessFacts> process = facts_of_process(pid);
  return !process || process->state == 'Z';
}

// A rank that has ended meanwhile gets neither a stack nor a reason.
void take_stack(RankStatus& rank, const Environment& environment, Clock::time_point deadline) {
  std::vector<std::string> tried;
  for (const StackTool tool : {StackTool::py_spy, StackTool::eu_stack, StackTool::gdb}) {
    if (has_ended(rank.pid)) return;
    const std::vector<std::string> command = command_for(tool, rank.pid);
    // py-spy disturbs the rank less, and the others would show only the interpreter.
    if (tool == StackTool::eu_stack && Clock::now() < deadline) {
      rank.stack = ask_python_for_stack(rank.pid);
      rank.stack.resize(std::min(rank.stack.size(), most_frames));
      if (!rank.stack.empty()) return;
    }
    if (tool == StackTool::py_spy && !is_python(rank.pid)) continue;
    if (!find_in_path(command.front(), environment)) continue;
    const Duration left = time_until(deadline);
    if (left > 0s) rank.stack = read_frames(tool, output_until_end(command, environment, left));
    if (!rank.stack.empty()) return;
    tried.push_back(command.front());
  }
  if (has_ended(rank.pid)) return;
  if (tried.empty()) {
    rank.why_no_stack = "none of py-spy, eu-stack and gdb is in PATH";
  } else if (Clock::now() >= deadline) {
    rank.why_no_stack = tried.front() + " took too long";
  } else {
    rank.why_no_stack = join(tried, " and ") + " could not attach; see kernel.yama.ptrace_scope";
  }
}

}  // namespace

std::vector<std::string> read_frames(StackTool tool, std::string_view output) {
  if (tool == StackTool::py_spy) {
    // The main thread is named only once `threading` has been imported.
    const size_t named = output.find("\"MainThread\"\n");
    output.remove_prefix(std::min(
        named != std::string_view::npos ? named : output.find("\nThread ") + 1, output.size()));
    output = output.substr(0, output.find("\nThread "));
  } else if (tool == StackTool::gdb) {
    output.remove_prefix(std::min(output.find("frames:\n"), output.size()));
  }
  std::vector<std::string> frames;
  for (const std::string_view line : split(output, '\n')) {
    if (!line.starts_with(tool == StackTool::py_spy ? "    " : "#") || frames.size() == most_frames)
      continue;
    std::string frame(trim(line));
    if (tool == StackTool::eu_stack) frame = without_first_word(without_first_word(line));
    if (tool == StackTool::gdb) frame = without_arguments(without_first_word(line));
    if (frame.starts_with("xrun_MPI_")) {
      drop_wrapper_frames(frames);
      continue;
    }
    frames.push_back(frame.empty() ? "??" : frame.substr(0, longest_frame));
  }
  return frames;
}

void take_stacks(const std::vector<RankStatus*>& ranks, const Environment& environment,
                 Clock::time_point deadline) {
  // A rank's own settings would make the tools fetch symbols from the network, or load its
  // libraries.
  const Environment plain = {{"PATH", lookup(environment, "PATH").value_or("/usr/bin:/bin")}};
  const ToolsAtWork tools;
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t index = 0; (index = next++) < ranks.size();) {
      try {
        take_stack(*ranks[index], plain, deadline);
      } catch (const std::exception& error) {
        ranks[index]->why_no_stack = error.what();
      }
    }
  };
  std::vector<std::jthread> helpers;
  try {
    while (helpers.size() + 1 < std::min(ranks.size(), most_at_once)) helpers.emplace_back(work);
  } catch (const std::system_error&) {
    // Fewer threads will do.
  }
  work();
}

}  // namespace xrun
