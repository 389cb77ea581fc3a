#include "scheduler_adapters/start/agent_process.hpp"

#include <algorithm>
#include <vector>

#include "common/text/text.hpp"

namespace xrun {
namespace {

constexpr std::string_view cause_mark = "xrun-agent-cause=";

// Other programs can only be read. The first wins.
constexpr std::pair<std::string_view, Cause> foreign_phrases[] = {
    {"No such file", Cause::cannot_run},
    {"resolve", Cause::unknown_host},
    {"Connection refused", Cause::host_down},
    {"No route to host", Cause::host_down},
    {"timed out", Cause::host_down}};

std::optional<Cause> agents_cause(std::string_view errors) {
  // An agent of another version cannot be expected to number its causes as we do.
  for (const std::string_view phrase : {"version mismatch", "only xrun starts this"}) {
    if (errors.find(phrase) != std::string_view::npos) return Cause::wrong_program;
  }
  const size_t mark = errors.rfind(cause_mark);
  if (mark == std::string_view::npos) return std::nullopt;
  const std::string_view rest = errors.substr(mark + cause_mark.size());
  const auto number = parse_int(trim(rest.substr(0, rest.find('\n'))), 0, UINT8_MAX);
  return number ? std::optional(static_cast<Cause>(*number)) : std::nullopt;
}

}  // namespace

std::string agent_error_lines(const Diagnostic& error) {
  std::string lines = fmt::format("xrun-agent: {}\n", error.text);
  if (error.cause != Cause::other)
    lines += fmt::format("{}{}\n", cause_mark, static_cast<int>(error.cause));
  return lines;
}

void StderrTail::append(std::string_view bytes) {
  constexpr size_t kept_bytes = 4096;
  tail_ += bytes;
  if (tail_.size() > kept_bytes) tail_.erase(0, tail_.size() - kept_bytes);
}

std::string StderrTail::last_lines() const {
  constexpr ptrdiff_t kept_lines = 5;
  std::vector<std::string> lines;
  for (const std::string_view raw : split(tail_, '\n')) {
    if (raw.find(cause_mark) != std::string_view::npos) continue;
    std::string line(trim(raw));
    std::replace_if(
        line.begin(), line.end(), [](unsigned char c) { return c < ' '; }, ' ');
    if (!line.empty() && (lines.empty() || lines.back() != line)) lines.push_back(std::move(line));
  }
  return join({lines.end() - std::min(kept_lines, std::ssize(lines)), lines.end()}, "; ");
}

Cause StderrTail::cause(const CauseIn& starters_cause) const {
  // Once the agent has run, whatever ssh printed was only a warning.
  if (const std::optional<Cause> own = agents_cause(tail_)) return *own;
  const std::string lines = last_lines();
  if (const auto known = starters_cause ? starters_cause(lines) : std::nullopt) return *known;
  for (const auto& [phrase, meaning] : foreign_phrases) {
    if (lines.find(phrase) != std::string::npos) return meaning;
  }
  return Cause::other;
}

}  // namespace xrun
