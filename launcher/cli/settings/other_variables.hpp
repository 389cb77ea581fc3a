#pragma once

#include <string_view>

namespace xrun {

struct OtherVariable {
  std::string_view name;
  std::string_view text;
};

inline constexpr std::string_view config_variable = "XRUN_OPT_CONFIG";

// The XRUN_OPT_* variables that stand for no option. Whoever uses one checks its value.
inline constexpr OtherVariable other_variables[] = {
    {"XRUN_OPT_MPI", "0 offers MPI programs nothing, so that each is a world of one"},
    {"XRUN_OPT_PMIX_LIBRARY", "the libpmix to load"},
    {"XRUN_OPT_CONTAINER", "0 or 1: whether the container commands in a rank's scripts run"},
    {"XRUN_OPT_FRAMEWORKS", "0 sets no variables for PyTorch, JAX, Horovod or OpenMP"},
    {"XRUN_OPT_HOOKS", "0 loads none of xrun's libraries or Python code into ranks"},
    {"XRUN_OPT_LINE_BUFFER", "0 leaves C's stdout fully buffered: faster, but a crash loses lines"},
    {"XRUN_OPT_RESOLVE_OWN_NAME",
     "1 makes a host's own name always give its proved address; 0 never"},
    {"XRUN_OPT_IDLE_HINT", "how long all ranks may be idle and silent before a hint; 0 for never"},
    {"XRUN_OPT_NCCL_LIBRARY", "the libnccl for libxrun to load"},
    {"XRUN_OPT_REQUIRE_ROUTE", "any, nccl or staged: how libxrun moves GPU memory"},
    {"XRUN_OPT_CHECK_CALLS", "first or deferred: when libxrun compares ranks' GPU calls"},
    {"XRUN_OPT_SEGMENT_BYTES", "how much moves through libxrun's pipeline at once"},
    {"XRUN_OPT_RENDEZVOUS", "the address of an xrun-rendezvous server"},
    {"XRUN_OPT_RENDEZVOUS_KEY_FILE", "the file with that server's key"},
    {"XRUN_OPT_RENDEZVOUS_RANK", "the rank to claim there"}};

}  // namespace xrun
