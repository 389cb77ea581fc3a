#include "agent/frontends/mpi/pmix_server/library.hpp"

#include "agent/inspection/mpi_processes.hpp"
#include "common/error.hpp"
#include "common/os/shared_library.hpp"
#include "common/text/text.hpp"
#include "rendezvous/pmix/plugins.hpp"

namespace xrun {

PmixServerLibrary PmixServerLibrary::open(const std::string& file) {
  const SharedLibrary library = SharedLibrary::open(file);
  decltype(&PMIx_Get_version) get_version = nullptr;
  if (!library.find("PMIx_Get_version", get_version)) fail("{} is not a PMIx library", file);
  // "OpenPMIx 4.2.2 (PMIx Standard: ...)", or just "3.1.5".
  const std::string version = get_version();
  const size_t major = std::min(version.find_first_of("0123456789"), version.size());
  PmixServerLibrary found{};
  const bool usable = parse_int(split(version.substr(major), '.')[0], 4, INT32_MAX) &&
                      library.find("PMIx_server_init", found.init) &&
                      library.find("PMIx_server_deregister_client", found.deregister_client) &&
                      library.find("PMIx_server_register_nspace", found.register_nspace) &&
                      library.find("PMIx_server_register_client", found.register_client) &&
                      library.find("PMIx_server_setup_fork", found.setup_fork) &&
                      library.find("PMIx_server_dmodex_request", found.dmodex_request) &&
                      library.find("PMIx_Error_string", found.error_string);
  if (!usable) fail("{} is too old: it is {}", file, quote(version));
  pmix::use_bundled_plugins(reinterpret_cast<void*>(found.init));
  return found;
}

PmixServerLibrary PmixServerLibrary::find(const PmixJob& job) {
  std::vector<std::string> reasons;
  const auto try_each =
      [&](const std::vector<std::string>& files) -> std::optional<PmixServerLibrary> {
    for (const std::string& file : files) {
      try {
        return open(file);
      } catch (const Error& error) {
        reasons.emplace_back(error.what());
      }
    }
    return std::nullopt;
  };
  // From version 5 a rank misreads an older server's answer about a group, which sessions need.
  const bool needs_own = job.client_version >= 5;
  for (const bool own : {needs_own, !needs_own}) {
    if (own && job.library) continue;
    const std::string world = namespace_of(job.name, job.world.spawn) + '\0';
    const auto found = try_each(own ? pmix_libraries_in_use(world)
                                    : std::vector{job.library.value_or("libpmix.so.2")});
    if (found) return *found;
  }
  fail(
      "Open MPI programs need libpmix 4 or later ({}); install it, or give its path in "
      "XRUN_OPT_PMIX_LIBRARY",
      join(reasons, "; "));
}

}  // namespace xrun
