#include "launcher/output_formatter.hpp"

#include <fmt/core.h>

#include <ctime>

namespace xrun {
namespace {

// A carriage return that is not part of "\r\n" starts the line again, prefix and all.
std::string with_prefixes(std::string_view bytes, std::string_view prefix, bool at_line_start) {
  std::string text;
  for (const char c : bytes) {
    if (at_line_start && c != '\r' && !(c == '\n' && text.ends_with('\r'))) text += prefix;
    text += c;
    at_line_start = c == '\n' || c == '\r';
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

std::string timestamp_now() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  tm local{};
  char text[32];
  strftime(text, sizeof text, "%FT%T", localtime_r(&now.tv_sec, &local));
  return fmt::format("{}.{:03}", text, now.tv_nsec / 1'000'000);
}

}  // namespace xrun
