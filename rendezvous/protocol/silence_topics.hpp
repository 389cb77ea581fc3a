// Notices that the root looks into, instead of showing them.
#pragma once

#include <string>
#include <string_view>

#include "common/text/duration.hpp"

namespace xrun {

// A rank has waited long.
inline constexpr std::string_view slow_topic = "slow ";

// From a parent. The text is the number of a child that has been silent this long.
inline constexpr std::string_view silent_child_topic = "silent child";
inline constexpr Duration silence_worth_telling = std::chrono::seconds(10);

// From a rank whose peer's host has not answered for the heartbeat timeout. The text names both.
inline constexpr std::string_view unreachable_peer_topic = "unreachable peer";

// Between a connection's end and the second look at a rank that seemed to be still there.
inline constexpr Duration time_to_finish_leaving = std::chrono::milliseconds(500);

// How a rank learns that timeout.
inline constexpr const char* heartbeat_variable = "XRUN_HEARTBEAT_TIMEOUT";

}  // namespace xrun
