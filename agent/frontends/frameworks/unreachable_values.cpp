#include "agent/frontends/frameworks/unreachable_values.hpp"

#include <fmt/core.h>

#include "common/text/text.hpp"

namespace xrun {
namespace {

bool leads_to(const FrameworkSetup& setup, std::string_view name, const IpAddress& host) {
  return IpAddress::parse(name) == host ||
         std::ranges::any_of(setup.named_hosts, [&](const NamedHost& named) {
           return named.name == name && named.proved_address == host;
         });
}

// NCCL's lists may begin with '=' for exact names, or with '^' to exclude.
bool lists_loopback(std::string_view interfaces) {
  if (interfaces.starts_with('^')) return false;
  if (interfaces.starts_with('=')) interfaces.remove_prefix(1);
  return std::ranges::count(split(interfaces, ','), "lo") > 0;
}

}  // namespace

std::string endpoint(const IpAddress& address, std::string_view port) {
  return fmt::format(fmt::runtime(address.is_v4() ? "{}:{}" : "[{}]:{}"), address.text(), port);
}

std::vector<Notice> mend_unreachable_values(const Launch& launch, const NodeAddress& rank_0,
                                            int rank, Environment& environment) {
  std::vector<Notice> notices;
  if (!launch.frameworks.spans_hosts) return notices;
  const Environment& programs_own =
      launch.programs[program_of(launch.programs, rank)].own_variables;
  const auto inherited = [&](const char* name) {
    const bool is_given = launch.forced.contains(name) || programs_own.contains(name);
    return is_given ? std::nullopt : lookup(environment, name);
  };
  const auto tell = [&](const char* name, const std::string& fault, const std::string& cure) {
    notices.push_back({name, fmt::format("{0} is set to {1}, {2}, so the ranks get {3} instead; "
                                         "give -x {0} if you mean it",
                                         name, quote(environment.at(name)), fault, cure)});
  };

  for (const CoordinatorVariable& variable : coordinator_variables) {
    const std::optional<std::string> value = inherited(variable.name);
    if (!value || leads_to(launch.frameworks, variable.host_in(*value), rank_0.address)) continue;
    std::string mended = rank_0.address.text();
    if (variable.has_port) {
      const int port = parse_int(value->substr(value->rfind(':') + 1), 1, 65535)
                           .value_or(launch.frameworks.jax_port);
      mended = endpoint(rank_0.address, std::to_string(port));
    }
    tell(variable.name, "which does not lead every host to rank 0 on " + rank_0.host, mended);
    environment[variable.name] = mended;
  }
  for (const char* name :
       {"GLOO_SOCKET_IFNAME", "TP_SOCKET_IFNAME", "HOROVOD_GLOO_IFACE", "NCCL_SOCKET_IFNAME"}) {
    if (!lists_loopback(inherited(name).value_or(""))) continue;
    tell(name, "where other hosts cannot reach a rank", "the proved interface");
    environment.erase(name);
  }
  return notices;
}

}  // namespace xrun
