#include "scheduler_adapters/host_variables.hpp"

#include <algorithm>

#include "common/gpu/gpu_lists.hpp"
#include "common/os/environment.hpp"
#include "scheduler_adapters/schedulers.hpp"

namespace xrun {
namespace {

constexpr std::string_view of_one_host[] = {
    // The login session.
    "_", "DBUS_SESSION_BUS_ADDRESS", "DISPLAY", "HOST", "HOSTNAME", "KRB5CCNAME", "OLDPWD", "PWD",
    "SSH_AGENT_PID", "SSH_AUTH_SOCK", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY", "STY", "TEMP",
    "TMP", "TMPDIR", "TMUX*", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR", "XDG_SESSION_*",
    // Launchers that started us.
    "K_MPI_JOB_ROLE", "PMI_*", "PMIX_*", "XRUN_HEARTBEAT_TIMEOUT"};

bool is_of_one_host(std::string_view name, const Environment& environment) {
  if (name.starts_with("PMIX_MCA_")) return false;  // tuning, for the whole job
  return is_gpu_list_variable(name) || is_among(name, of_one_host) ||
         std::ranges::any_of(all_schedulers(), [&](const Scheduler* scheduler) {
           return scheduler->is_host_variable(name, environment);
         });
}

}  // namespace

Environment without_host_variables(const Environment& environment) {
  Environment kept;
  for (const auto& variable : environment) {
    if (!is_of_one_host(variable.first, environment)) kept.insert(kept.end(), variable);
  }
  return kept;
}

}  // namespace xrun
