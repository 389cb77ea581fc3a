#pragma once

#include <string>
#include <string_view>

namespace xrun::doctor {

inline constexpr const char* rerun = "run the job with -v to see how far it gets";
inline constexpr const char* remedy_for_unlike_builds =
    "install the same build on every host, or put a shared one first in PATH or LD_LIBRARY_PATH";

// For what xrun, ssh, srun or qrsh said about a job. The first phrase that occurs wins.
std::string remedy_for(std::string_view message, std::string_view otherwise);

}  // namespace xrun::doctor
