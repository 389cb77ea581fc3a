// The lines of Python's tracebacks, without their colours and line ends.
#pragma once

#include <string>
#include <string_view>

namespace xrun {

// PyTorch puts this, and mostly a space, before each line of a rank's traceback.
std::string torch_prefix(int rank);

bool is_indented(std::string_view line);

// Also that of an exception group, and rich's box.
bool begins_traceback(std::string_view line);
// For a line after the first. The first that is not names the exception.
bool is_among_frames(std::string_view line);
// The sentence between the two parts of a chained traceback.
bool links_tracebacks(std::string_view line);

}  // namespace xrun
