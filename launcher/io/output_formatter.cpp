#include "launcher/io/output_formatter.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ctime>

namespace xrun {
namespace {

// A carriage return that is not part of "\r\n" starts the line again, prefix and all.
std::string with_prefixes(std::string_view bytes, std::string_view prefix, bool at_line_start) {
  std::string text;
  text.reserve(2 * bytes.size());
  for (size_t next_return = bytes.find('\r'), start = 0; start < bytes.size();) {
    if (next_return < start) next_return = bytes.find('\r', start);
    const size_t last = std::min(bytes.substr(0, next_return).find('\n', start),
                                 std::min(next_return, bytes.size() - 1));
    const char first = bytes[start];
    if (at_line_start && first != '\r' && !(first == '\n' && text.ends_with('\r'))) text += prefix;
    text += bytes.substr(start, last + 1 - start);
    at_line_start = true;
    start = last + 1;
  }
  return text;
}

}  // namespace

std::string OutputFormatter::format(int writer, std::string_view prefix, std::string bytes) {
  if (bytes.empty()) return bytes;
  const bool continues = owner_of_open_line_ == writer;
  const bool redraws = bytes.front() == '\r' && bytes.find('\n') == std::string::npos;
  // Progress bars may draw over each other; anything else gets a line of its own.
  const bool cuts_in = owner_of_open_line_ && !continues && !(redraws && open_line_redraws_);
  owner_of_open_line_ = bytes.back() == '\n' ? std::nullopt : std::optional(writer);
  open_line_redraws_ = redraws;
  if (!prefix.empty()) bytes = with_prefixes(bytes, prefix, !continues);
  if (cuts_in) bytes.insert(0, "\n");
  return bytes;
}

std::string timestamp(Duration age) {
  const auto then = std::chrono::system_clock::now() - age;
  const time_t seconds = std::chrono::system_clock::to_time_t(then);
  tm local{};
  char text[32];
  strftime(text, sizeof text, "%FT%T", localtime_r(&seconds, &local));
  return fmt::format("{}.{:03}", text, then.time_since_epoch() / 1ms % 1000);
}

}  // namespace xrun
