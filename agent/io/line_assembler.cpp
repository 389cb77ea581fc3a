#include "agent/io/line_assembler.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace xrun {

std::string LineAssembler::feed(std::string_view bytes, Clock::time_point now) {
  // Half of a picture that is being redrawn would flicker.
  if (is_terminal_ && bytes.find('\r') != std::string_view::npos) return take_held().append(bytes);
  std::string lines;
  // rfind looks at one byte at a time, which shows with long lines.
  if (const void* last_end = memrchr(bytes.data(), '\n', bytes.size())) {
    constexpr size_t room_for_trailer = 16;
    const size_t whole = static_cast<const char*>(last_end) + 1 - bytes.data();
    lines = take_held();
    lines.reserve(lines.size() + whole + room_for_trailer);
    lines += bytes.substr(0, whole);
    bytes.remove_prefix(whole);
  }
  if (held_.empty()) first_byte_at_ = now;
  last_byte_at_ = now;
  held_ += bytes;
  redraws_ = redraws_ || bytes.find('\r') != std::string_view::npos;
  if (held_.size() > longest_line) lines += take_held();
  return lines;
}

Clock::time_point LineAssembler::due() const {
  if (is_terminal_) return first_byte_at_ + terminal_limit;
  return std::min(last_byte_at_ + quiet_limit,
                  first_byte_at_ + (redraws_ ? quiet_limit : age_limit));
}

std::string LineAssembler::take_held() {
  redraws_ = false;
  return std::exchange(held_, {});
}

}  // namespace xrun
