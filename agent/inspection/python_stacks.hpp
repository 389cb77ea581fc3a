// A Python rank writes its own stack when it is signalled. Its hook has prepared that.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

namespace xrun {

// Blocks for up to a second. The main thread's frames; none if the process has no hook, or is
// stopped.
std::vector<std::string> ask_python_for_stack(pid_t pid);

// Of the first stack in faulthandler's output, without the hooks' own.
std::vector<std::string> read_python_frames(std::string_view dump);

}  // namespace xrun
