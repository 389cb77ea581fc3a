#include "scheduler_adapters/sge/qrsh.hpp"

#include <fmt/core.h>

#include "common/os/process.hpp"

namespace xrun {
namespace {

// A job's PATH often lacks SGE's own programs.
std::string find_qrsh(const Environment& environment) {
  const auto value = [&](const char* name) { return lookup(environment, name).value_or(""); };
  const std::string path = fmt::format("{}:{}:{}/bin/{}", value("PATH"), value("SGE_BINARY_PATH"),
                                       value("SGE_ROOT"), value("ARC"));
  return find_in_path("qrsh", {{"PATH", path}}).value_or("qrsh");
}

}  // namespace

// There is no cancel signal, because SGE answers a signal to qrsh by killing the whole job.
StartCommand qrsh_command(const Host& host, const std::string& agent_path,
                          const Environment& environment) {
  return {.name = "qrsh",
          .argv = {find_qrsh(environment), "-inherit", "-noshell", host.name, agent_path},
          .environment = environment};
}

}  // namespace xrun
