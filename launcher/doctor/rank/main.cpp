// The program that xrun --doctor runs as ranks. It states facts, and the launcher judges them.
//
//   xrun-examine host PATIENCE none|loopback|network FIRST_PORT LAST_PORT NICS [COMMAND...]
//   xrun-examine allreduce
#include <sys/prctl.h>

#include <span>

#include "common/net/interfaces.hpp"
#include "launcher/doctor/rank/allreduce.hpp"
#include "launcher/doctor/rank/command.hpp"
#include "launcher/doctor/rank/gpu_health.hpp"
#include "launcher/doctor/rank/host.hpp"
#include "launcher/doctor/rank/reach.hpp"
#include "worker_lib/gpu/runtime/nccl_search.hpp"

using namespace xrun;
using namespace xrun::doctor;

namespace {

// Each check has a process of its own, since a driver or a file server may crash or block it.
class Checks {
 public:
  void start(const std::string& name, const std::function<void()>& check) {
    const pid_t pid = fork();
    if (pid < 0) fail_with_errno("cannot start a process");
    if (pid > 0) return void(running_.emplace(pid, name));
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      check();
    } catch (const std::exception& error) {
      tell("trouble with " + name, error.what());
    }
    _exit(0);
  }

  template <typename Function>
  void start_library(const std::string& name, const std::vector<std::string>& files,
                     const char* symbol, std::string (*version_from)(Function*)) {
    start(name, [&] { examine_library(name, files, symbol, version_from); });
  }

  void finish(Duration patience) {
    for (const auto deadline = Clock::now() + patience;
         !running_.empty() && Clock::now() < deadline;) {
      int status = 0;
      const auto ended = running_.extract(waitpid(-1, &status, WNOHANG));
      if (!ended) {
        usleep(10'000);
      } else if (status != 0) {
        tell("trouble with " + ended.mapped(),
             "the check " + ProcessEnd::from_wait_status(status).describe());
      }
    }
    for (const auto& [pid, name] : running_) {
      kill(pid, SIGKILL);
      tell("trouble with " + name, "the check did not end within " + format_duration(patience));
    }
  }

 private:
  std::map<pid_t, std::string> running_;
};

// In libxrun's order.
std::vector<std::string> nccl_files() {
  namespace nccl = worker::nccl;
  const Environment environment = current_environment();
  const std::string chosen = lookup(environment, nccl::library_variable).value_or("");
  if (!chosen.empty()) return {chosen};
  std::vector<std::string> files = {nccl::library_name};
  for (const nccl::Wheel& wheel : nccl::find_wheels(environment)) files.push_back(wheel.library);
  return files;
}

void start_host_checks(Checks& checks) {
  checks.start("system", examine_system);
  checks.start("GPUs", examine_gpus);
  checks.start("NVML", examine_gpu_health);
  checks.start_library("CUDA driver", {Cuda::file}, "cuDriverGetVersion", cuda_version);
  checks.start_library("CUDA runtime", {"libcudart.so.13", "libcudart.so.12", "libcudart.so.11.0"},
                       "cudaRuntimeGetVersion", cuda_version);
  checks.start("NCCL",
               [] { examine_library("NCCL", nccl_files(), "ncclGetVersion", nccl_version); });
  const auto chosen_pmix = lookup(current_environment(), "XRUN_OPT_PMIX_LIBRARY");
  checks.start_library("PMIx", {chosen_pmix.value_or("libpmix.so.2")}, "PMIx_Get_version",
                       worded_version);
  checks.start_library("UCX", {"libucp.so.0"}, "ucp_get_version_string", worded_version);
}

std::vector<IpAddress> tell_addresses(std::string_view scope, std::string_view nic_list) {
  std::vector<std::string> nics;
  for (const std::string_view nic : split(nic_list, ',')) {
    if (!nic.empty()) nics.emplace_back(nic);
  }
  std::vector<IpAddress> addresses;
  for (const Interface& one : select_interfaces(list_interfaces(), nics)) {
    const std::string speed = one.megabits > 0 ? fmt::format(", {} Gb/s", one.megabits / 1e3) : "";
    tell("address", fmt::format("{} {}", one.name, one.address.text()));
    tell("network", fmt::format("{} in {}/{}{}", one.name, one.address.network(one.prefix).text(),
                                one.prefix, speed));
    if (scope == "network") addresses.push_back(one.address);
  }
  if (scope == "loopback") addresses.push_back(IpAddress::loopback());
  return addresses;
}

// A host has a rank for each of the programs that it would run, and the first does the rest too.
void examine_host(std::span<const std::string> words) {
  const Duration patience = parse_duration(words[0]).value_or(60s);
  const PortRange ports{parse_int(words[2], 0, 65535).value_or(0),
                        parse_int(words[3], 0, 65535).value_or(0)};
  const std::span<const std::string> command = words.subspan(5);
  const bool first = number_from_xrun("XRUN_LOCAL_RANK") == 0;
  Checks checks;
  if (first) start_host_checks(checks);
  if (!command.empty()) {
    checks.start("program " + subject_for(command[0]), [&] { examine_command(command); });
  }
  checks.finish(patience);
  if (first) Reach(tell_addresses(words[1], words[4]), ports, patience).serve();
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  try {
    if (words.size() >= 6 && words[0] == "host") {
      examine_host(std::span(words).subspan(1));
    } else if (words.size() == 1 && words[0] == "allreduce") {
      AllreduceTrial().run();
    } else {
      refuse_input("xrun-examine {} is run by xrun --doctor of the same version", XRUN_VERSION);
    }
    return 0;
  } catch (const std::exception& error) {
    write_all(STDERR_FILENO, fmt::format("xrun-examine: {}\n", error.what()));
    _exit(status_of(error));
  }
}
