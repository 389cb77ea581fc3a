#include "launcher/doctor/remedies.hpp"

#include <utility>

namespace xrun::doctor {

std::string remedy_for(std::string_view message, std::string_view otherwise) {
  constexpr std::string_view install =
      "install this version of xrun at the same path on every host, or give --agent-path; "
      "xrun-examine belongs beside xrun-agent";
  constexpr std::string_view down =
      "check that the host is up and that its sshd or scheduler daemon runs, or leave it out; "
      "give a slow host a longer --start-timeout";
  constexpr std::string_view firewall =
      "open a range of TCP ports among the launcher and the hosts, and give it as --port-range; "
      "or choose another network with --nic";
  constexpr std::string_view keys =
      "put your public key in ~/.ssh/authorized_keys there, and load the private one with ssh-add";
  constexpr std::pair<std::string_view, std::string_view> remedies[] = {
      {"working directory", "make that directory there, or give --wdir one that all hosts have"},
      {"no interface matches", "give --nic an interface or a network that every host has"},
      {"cannot reach", firewall},
      {"--port-range", "widen --port-range, or end what holds its ports"},
      {"version mismatch", install},
      {"same version", install},
      {"without a report", install},
      {"cannot run", install},
      {"status 127", install},
      {"No such file", install},
      {"ost key", "check the host's key, and correct its line in ~/.ssh/known_hosts"},
      {"Permission denied (", keys},
      {"accepted no key", keys},
      {"resolve", "correct the host's name, or give its address"},
      {"Connection refused", down},
      {"No route to host", down},
      {"timed out", down},
      {"--start-timeout", down},
      {"share GPUs", "start no more ranks on a host than it has GPUs, with -N"},
      {"left unused", "start a rank for each GPU, or ask the scheduler for fewer GPUs"},
      {"without saying which", "ask the site to define its GPUs as a resource map (RSMAP)"},
      {"--gpus-per-rank", "lower --gpus-per-rank, or ask the scheduler for more GPUs"},
      {"cannot see the GPUs", "let every rank see all of its host's GPUs: --gpu-bind shared"},
      {"staged", "give each rank a GPU of its own, and put NCCL 2.19 or later in LD_LIBRARY_PATH"},
      {"NCCL", "see NCCL's account with NCCL_DEBUG=INFO; XRUN_OPT_REQUIRE_ROUTE=staged avoids it"},
      {"CUDA", "compare what nvidia-smi says on the hosts, and bring their drivers into line"}};
  for (const auto& [phrase, remedy] : remedies) {
    if (message.find(phrase) != std::string::npos) return std::string(remedy);
  }
  return std::string(otherwise);
}

}  // namespace xrun::doctor
