// The program that xrun --doctor runs as ranks. It reports findings, and the launcher checks them.
//
//   xrun-examine FORMAT host TIMEOUT none|loopback|network FIRST_PORT LAST_PORT NICS [COMMAND...]
//   xrun-examine FORMAT allreduce
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <functional>
#include <span>

#include "common/error.hpp"
#include "common/net/interfaces.hpp"
#include "common/os/fd.hpp"
#include "common/os/process.hpp"
#include "common/text/text.hpp"
#include "launcher/doctor/rank/allreduce.hpp"
#include "launcher/doctor/rank/command.hpp"
#include "launcher/doctor/rank/gpu_health.hpp"
#include "launcher/doctor/rank/host.hpp"
#include "launcher/doctor/rank/output.hpp"
#include "launcher/doctor/rank/reach.hpp"

using namespace xrun;
using namespace xrun::doctor;

namespace {

// Each probe has a process of its own, since a driver or a file server may crash or block it.
class Probes {
 public:
  void start(Probe kind, const std::function<void()>& probe, const std::string& program = "") {
    const pid_t pid = fork();
    if (pid < 0) fail_with_errno("cannot start a process");
    if (pid > 0) return void(running_.emplace(pid, ProbeFailure{kind, program}));
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      probe();
    } catch (const std::exception& error) {
      emit(ProbeFailure{kind, program, error.what()});
    }
    _exit(0);
  }

  void finish(Duration timeout) {
    for (const auto deadline = Clock::now() + timeout;
         !running_.empty() && Clock::now() < deadline;) {
      int status = 0;
      const auto ended = running_.extract(waitpid(-1, &status, WNOHANG));
      if (!ended) {
        usleep(10'000);
      } else if (status != 0) {
        report(ended.mapped(), ProcessEnd::from_wait_status(status).describe());
      }
    }
    for (const auto& [pid, failure] : running_) {
      kill(pid, SIGKILL);
      report(failure, "did not end within " + format_duration(timeout));
    }
  }

 private:
  static void report(ProbeFailure failure, const std::string& what_it_did) {
    failure.text = "the check " + what_it_did;
    emit(std::move(failure));
  }

  std::map<pid_t, ProbeFailure> running_;
};

void start_host_probes(Probes& probes) {
  probes.start(Probe::system, probe_system);
  probes.start(Probe::gpus, probe_gpus);
  probes.start(Probe::nvml, probe_gpu_health);
  probes.start(Probe::cuda_driver, probe_cuda_driver);
  probes.start(Probe::cuda_runtime, probe_cuda_runtime);
  probes.start(Probe::nccl, probe_nccl);
  probes.start(Probe::pmix, probe_pmix);
  probes.start(Probe::ucx, probe_ucx);
}

std::vector<IpAddress> emit_addresses(std::string_view scope, std::string_view nic_list) {
  std::vector<std::string> nics;
  for (const std::string_view nic : split(nic_list, ',')) {
    if (!nic.empty()) nics.emplace_back(nic);
  }
  std::vector<IpAddress> addresses;
  for (const Interface& one : select_interfaces(list_interfaces(), nics)) {
    emit(HostAddress{one.name, one.address, one.prefix, one.megabits});
    if (scope == "network") addresses.push_back(one.address);
  }
  if (scope == "loopback") addresses.push_back(IpAddress::loopback());
  return addresses;
}

// A host has a rank for each of the programs that it would run, and the first does the rest too.
void probe_host(std::span<const std::string> words) {
  const Duration timeout = parse_duration(words[0]).value_or(60s);
  const PortRange ports{parse_int(words[2], 0, 65535).value_or(0),
                        parse_int(words[3], 0, 65535).value_or(0)};
  const std::span<const std::string> command = words.subspan(5);
  const bool first = number_from_xrun("XRUN_LOCAL_RANK") == 0;
  Probes probes;
  if (first) start_host_probes(probes);
  if (!command.empty()) {
    probes.start(
        Probe::program, [&] { probe_command(command, timeout); }, subject_for(command[0]));
  }
  probes.finish(timeout);
  if (first) probe_reach(emit_addresses(words[1], words[4]), ports, timeout);
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  try {
    const bool is_our_doctor = words.size() >= 2 && words[0] == findings_format;
    if (is_our_doctor && words.size() >= 7 && words[1] == "host") {
      probe_host(std::span(words).subspan(2));
    } else if (is_our_doctor && words.size() == 2 && words[1] == "allreduce") {
      probe_allreduce();
    } else {
      refuse_input("xrun-examine {} is run by xrun --doctor of the same version", XRUN_VERSION);
    }
    return 0;
  } catch (const std::exception& error) {
    if (const Cause cause = diagnostic_of(error).cause; cause != Cause::other)
      emit(RankError{cause});
    write_all(STDERR_FILENO, fmt::format("xrun-examine: {}\n", error.what()));
    _exit(status_of(error));
  }
}
