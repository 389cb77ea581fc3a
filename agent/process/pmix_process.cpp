#include "agent/process/pmix_process.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "common/os/fd.hpp"
#include "common/text/text.hpp"

namespace xrun {

ProcessSpec pmix_server_process(int socket) {
  Environment environment = current_environment();
  std::erase_if(environment, [](const auto& variable) {
    return variable.first.starts_with("PMIX_") && variable.first != "PMIX_INSTALL_PREFIX";
  });
  // The other stores are files in shared memory, which a rank in a container cannot open.
  environment["PMIX_MCA_gds"] = "hash";
  environment["PMIX_MCA_psec"] = "native";
  environment["PMIX_MCA_plog"] = "default";  // hands every message to us
  // Discovering the machine would be most of its start-up, and it tells the ranks nothing of it.
  environment["HWLOC_SYNTHETIC"] = "pu:1";
  return {.argv = {"/proc/self/exe", std::string(pmix_server_flag)},
          .environment = std::move(environment),
          .input = socket,
          .output = STDERR_FILENO};
}

bool is_pmix_server(pid_t pid) {
  return trim(read_file(fmt::format("/proc/{}/comm", pid), 64).value_or("")) == pmix_server_name;
}

}  // namespace xrun
