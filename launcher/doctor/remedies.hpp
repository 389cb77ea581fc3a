#pragma once

#include "common/error.hpp"

namespace xrun::doctor {

// For what xrun said about a job.
const char* remedy_for(Cause cause);

inline constexpr const char* remedy_for_unlike_builds =
    "install the same build on every host, or put a shared one first in PATH or LD_LIBRARY_PATH";

}  // namespace xrun::doctor
