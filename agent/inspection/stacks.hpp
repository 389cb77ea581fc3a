#pragma once

#include "common/os/environment.hpp"
#include "rendezvous/status/status_messages.hpp"

namespace xrun {

enum class StackTool : uint8_t { py_spy, eu_stack, gdb };

// The main thread's frames, without addresses or arguments, so that ranks can be compared.
std::vector<std::string> read_frames(StackTool tool, std::string_view output);

// Blocks. Sets each rank's stack or why_no_stack, with the tools in `environment`'s PATH. They are
// left for the agent to reap.
void take_stacks(const std::vector<RankStatus*>& ranks, const Environment& environment,
                 Clock::time_point deadline);

}  // namespace xrun
