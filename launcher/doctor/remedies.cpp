#include "launcher/doctor/remedies.hpp"

namespace xrun::doctor {

const char* remedy_for(Cause cause) {
  switch (cause) {
    case Cause::cannot_run:
    case Cause::wrong_program:
      return "install this version of xrun at the same path on every host, or give --agent-path; "
             "xrun-examine belongs beside xrun-agent";
    case Cause::no_directory:
      return "make that directory there, or give --wdir one that all hosts have";
    case Cause::no_interface: return "give --nic an interface or a network that every host has";
    case Cause::no_free_port: return "widen --port-range, or end what holds its ports";
    case Cause::unreachable:
      return "open a range of TCP ports among the launcher and the hosts, and give it as "
             "--port-range; or choose another network with --nic";
    case Cause::unknown_host: return "correct the host's name, or give its address";
    case Cause::host_down:
      return "check that the host is up and that its sshd or scheduler daemon runs, or leave it "
             "out; give a slow host a longer --start-timeout";
    case Cause::host_key: return "check the host's key, and correct its line in ~/.ssh/known_hosts";
    case Cause::login_refused:
      return "put your public key in ~/.ssh/authorized_keys there, and load the private one with "
             "ssh-add";
    case Cause::fell_back_on_ssh:
      return "give --launcher pbs or lsf to see the fault on each host, or --launcher ssh to use "
             "only ssh";
    case Cause::gpus_shared: return "start no more ranks on a host than it has GPUs, with -N";
    case Cause::gpus_unused:
      return "start a rank for each GPU, or ask the scheduler for fewer GPUs";
    case Cause::gpus_unnamed: return "ask the site to define its GPUs as a resource map (RSMAP)";
    case Cause::gpus_per_rank: return "lower --gpus-per-rank, or ask the scheduler for more GPUs";
    case Cause::gpus_hidden: return "let every rank see all of its host's GPUs: --gpu-bind shared";
    case Cause::staged_route:
      return "give each rank a GPU of its own, and put NCCL 2.19 or later in LD_LIBRARY_PATH";
    case Cause::nccl:
      return "see NCCL's account with NCCL_DEBUG=INFO; XRUN_OPT_REQUIRE_ROUTE=staged avoids it";
    case Cause::gpu_fault:
    case Cause::cuda:
      return "compare what nvidia-smi says on the hosts, and bring their drivers into line";
    case Cause::other:
    case Cause::still_waiting:
    case Cause::rank_ended: break;
  }
  return "run the job with -v to see how far it gets";
}

}  // namespace xrun::doctor
