#include "scheduler_adapters/start/agent_process.hpp"

#include <algorithm>
#include <vector>

#include "common/text/text.hpp"

namespace xrun {

void StderrTail::append(std::string_view bytes) {
  constexpr size_t kept_bytes = 4096;
  tail_ += bytes;
  if (tail_.size() > kept_bytes) tail_.erase(0, tail_.size() - kept_bytes);
}

std::string StderrTail::last_lines() const {
  constexpr ptrdiff_t kept_lines = 5;
  std::vector<std::string> lines;
  for (const std::string_view raw : split(tail_, '\n')) {
    std::string line(trim(raw));
    std::replace_if(
        line.begin(), line.end(), [](unsigned char c) { return c < ' '; }, ' ');
    if (!line.empty() && (lines.empty() || lines.back() != line)) lines.push_back(std::move(line));
  }
  return join({lines.end() - std::min(kept_lines, std::ssize(lines)), lines.end()}, "; ");
}

}  // namespace xrun
