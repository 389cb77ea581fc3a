#include "agent/debuggers/tracer_watch.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdint>

#include "agent/process/descendants.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

constexpr Duration time_between_tracer_looks = 250ms;

std::string status_field(std::string_view status, std::string_view name) {
  for (const std::string_view line : split(status, '\n')) {
    if (line.starts_with(name)) return std::string(trim(line.substr(name.size())));
  }
  return "";
}

}  // namespace

TracerWatch::TracerWatch(const EventLoop& loop, pid_t pid, Handlers handlers)
    : pid_(pid), handlers_(std::move(handlers)), timer_(loop) {
  timer_.start(0s, [this] { look(); });
}

void TracerWatch::look() {
  const std::string status = read_file(fmt::format("/proc/{}/status", pid_), 1 << 16).value_or("");
  const std::optional<int> id = parse_int(status_field(status, "TracerPid:"), 1, INT32_MAX);
  const std::optional<ProcessFacts> tracer = id ? facts_of_process(*id) : std::nullopt;
  // Our own children are ranks, or tools that take a stack.
  const bool is_attached = tracer && tracer->parent != getpid();
  // strace stops it too, but lets it go on between two looks.
  const std::string switches = status_field(status, "voluntary_ctxt_switches:");
  const bool is_stopped = std::exchange(switches_, switches) == switches && is_attached &&
                          status_field(status, "State:").starts_with('t');
  if (std::exchange(is_stopped_, is_stopped) != is_stopped)
    is_stopped ? handlers_.on_stop(tracer->command) : handlers_.on_resume();
  if (!is_attached) return Callback(handlers_.on_detach)();
  timer_.start(time_between_tracer_looks, [this] { look(); });
}

}  // namespace xrun
