#pragma once

#include <string>
#include <string_view>

namespace xrun {

inline constexpr size_t hmac_bytes = 32;

std::string hmac_sha256(std::string_view key, std::string_view text);

}  // namespace xrun
