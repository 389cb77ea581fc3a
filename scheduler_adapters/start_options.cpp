#include "scheduler_adapters/start_options.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/slurm/srun_arguments.hpp"

namespace xrun {
namespace {

void remark_on_ssh(const std::vector<Host>& hosts, const ssh::Overrides& overrides,
                   std::vector<std::string>& remarks) {
  if (const std::optional<ssh::Invocation> ssh = ssh::as_invocation(overrides)) {
    if (ssh->overruled.empty()) return;
    return remarks.push_back(
        fmt::format("leaving out ssh's {}: xrun runs it with no prompt, terminal or forwarding, "
                    "and needs its stdin",
                    list_some(ssh->overruled)));
  }
  std::vector<std::string> unused = overrides.options;
  for (std::string& option : unused) option.insert(0, "the option ");
  if (overrides.port) unused.emplace_back("-p");
  if (overrides.identity_file) unused.emplace_back("-i");
  if (std::ranges::count(hosts, 0, &Host::port) < std::ssize(hosts)) unused.emplace_back("port=");
  if (unused.empty()) return;
  remarks.push_back(fmt::format("what is meant for ssh is not passed to the remote shell {}: {}",
                                quote(overrides.shell_name()), list_some(unused)));
}

}  // namespace

RouteChoice choose_routes_for(const std::vector<Host>& hosts, const StartOptions& options,
                              const Environment& environment,
                              const std::function<bool(const Host&)>& is_here) {
  if (options.method == StartMethod::libssh2 && options.ssh.has_own_shell())
    refuse_input("--launcher libssh2 runs no program, so it cannot be used with --remote-shell");

  const Scheduler& scheduler = *detect_scheduler(environment);
  const Scheduler& slurm = *find_scheduler("slurm");
  const bool may_use_srun = &scheduler == &slurm && (options.method == StartMethod::automatic ||
                                                     options.method == start_method_of(slurm));
  RouteChoice choice;
  if (may_use_srun && !options.srun_arguments.empty()) {
    // No agent may run outside the container, so a host that srun cannot reach is refused.
    choice.routes = choose_routes(hosts, start_method_of(slurm), environment, is_here);
    std::ranges::fill(choice.routes, Route::scheduler);
    choice.directory = container_directory(options.srun_arguments);
  } else {
    choice.routes = choose_routes(hosts, options.method, environment, is_here);
    if (!options.srun_arguments.empty())
      choice.remarks.emplace_back("--srun-args has no effect, since srun starts no agent here");
  }

  const auto uses = [&](Route route) { return std::ranges::count(choice.routes, route) > 0; };
  const std::string shell = options.ssh.shell_name();
  const std::string_view native = scheduler.traits.starter.name;
  if (uses(Route::ssh)) {
    remark_on_ssh(hosts, options.ssh, choice.remarks);
  } else if (uses(Route::scheduler) && shell != "ssh" && shell != native) {
    choice.remarks.push_back(
        fmt::format("{} starts the agents, and not the remote shell {}; to use that, add "
                    "--launcher ssh",
                    native, quote(shell)));
  }
  return choice;
}

}  // namespace xrun
