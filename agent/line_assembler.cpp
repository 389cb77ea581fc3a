#include "agent/line_assembler.hpp"

#include <algorithm>
#include <utility>

namespace xrun {

std::string LineAssembler::feed(std::string_view bytes, Clock::time_point now) {
  std::string lines;
  if (const size_t last_end = bytes.rfind('\n'); last_end != std::string_view::npos) {
    lines = take_held();
    lines += bytes.substr(0, last_end + 1);
    bytes.remove_prefix(last_end + 1);
  }
  if (held_.empty()) first_byte_at_ = now;
  last_byte_at_ = now;
  held_ += bytes;
  redraws_ = redraws_ || bytes.find('\r') != std::string_view::npos;
  if (held_.size() > longest_line) lines += take_held();
  return lines;
}

Clock::time_point LineAssembler::due() const {
  return std::min(last_byte_at_ + quiet_limit,
                  first_byte_at_ + (redraws_ ? quiet_limit : age_limit));
}

std::string LineAssembler::take_held() {
  redraws_ = false;
  return std::exchange(held_, {});
}

}  // namespace xrun
