#include "agent/frontends/frameworks/outer_launcher.hpp"

#include "agent/binding/thread_shares.hpp"

namespace xrun {
namespace {

void erase_all(Environment& environment, std::initializer_list<const char*> names) {
  for (const char* name : names) environment.erase(name);
}

// Only values that follow from xrun's own variables; others were changed on purpose.
void forget_outer_xrun(Environment& environment) {
  const std::optional<std::string> interface = lookup(environment, "XRUN_IFNAME");
  if (!interface) return;
  const auto erase_if_equal = [&](const char* name, const std::optional<std::string>& value) {
    if (lookup(environment, name) == value) environment.erase(name);
  };
  for (const char* name : {"GLOO_SOCKET_IFNAME", "TP_SOCKET_IFNAME", "HOROVOD_GLOO_IFACE"}) {
    erase_if_equal(name, interface);
  }
  // The node's other fast interfaces may follow.
  const std::string for_nccl = lookup(environment, "NCCL_SOCKET_IFNAME").value_or("");
  if ((for_nccl + ",").starts_with("=" + *interface + ",")) environment.erase("NCCL_SOCKET_IFNAME");
  erase_if_equal("JAX_LOCAL_DEVICE_IDS", lookup(environment, "XRUN_GPUS"));
  erase_if_equal("OMP_NUM_THREADS", lookup(environment, thread_share_variable));
  erase_all(environment, {thread_share_variable, "JAX_COORDINATOR_ADDRESS"});
}

}  // namespace

void forget_outer_launcher(Environment& environment) {
  forget_outer_xrun(environment);
  // Users set these for a whole job too, but then without a RANK.
  if (environment.contains("RANK") && environment.contains("WORLD_SIZE")) {
    erase_all(environment,
              {"WORLD_SIZE", "LOCAL_WORLD_SIZE", "GROUP_WORLD_SIZE", "ROLE_WORLD_SIZE", "ROLE_NAME",
               "MASTER_ADDR", "MASTER_PORT", "NODE_RANK", "TORCHELASTIC_RUN_ID",
               "TORCHELASTIC_RESTART_COUNT", "TORCHELASTIC_MAX_RESTARTS", "TORCHELASTIC_ERROR_FILE",
               "LOCAL_SIZE", "CROSS_SIZE"});
  }
  // No one value of these is right for all ranks, or only a launcher knows it.
  erase_all(environment, {"RANK", "LOCAL_RANK", "GROUP_RANK", "ROLE_RANK", "CROSS_RANK",
                          "TORCHELASTIC_USE_AGENT_STORE", "HOROVOD_RANK", "HOROVOD_SIZE",
                          "HOROVOD_LOCAL_RANK", "HOROVOD_LOCAL_SIZE", "HOROVOD_CROSS_RANK",
                          "HOROVOD_CROSS_SIZE", "HOROVOD_HOSTNAME", "HOROVOD_GLOO_RENDEZVOUS_ADDR",
                          "HOROVOD_GLOO_RENDEZVOUS_PORT", "OMPI_MCA_orte_hnp_uri"});
}

}  // namespace xrun
