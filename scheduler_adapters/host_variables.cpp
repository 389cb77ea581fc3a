#include "scheduler_adapters/host_variables.hpp"

#include "common/os/variables.hpp"
#include "scheduler_adapters/gpu_grant.hpp"

namespace xrun {
namespace {

constexpr std::string_view of_one_host[] = {
    // The login session.
    "_", "DBUS_SESSION_BUS_ADDRESS", "DISPLAY", "HOST", "HOSTNAME", "KRB5CCNAME", "OLDPWD", "PWD",
    "SSH_AGENT_PID", "SSH_AUTH_SOCK", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY", "STY", "TEMP",
    "TMP", "TMPDIR", "TMUX*", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR", "XDG_SESSION_*",
    // Schedulers, and launchers that started us.
    "LSB_*", "PBS_*", "PE_HOSTFILE", "PMI_*", "PMIX_*", "QRSH_*", "SGE_*", "SLURM_*", "SLURMD_*",
    "SRUN_*", "XRUN_HEARTBEAT_TIMEOUT"};

// Names too plain to be taken for SGE's outside its jobs.
constexpr std::string_view of_one_sge_task[] = {"ARC",     "JOB_SCRIPT", "NHOSTS",
                                                "NQUEUES", "NSLOTS",     "QUEUE"};

// These hold for the whole job, and scripts read them, but no other node is given them.
constexpr std::string_view of_the_whole_job[] = {
    "LSB_JOBID",   "LSB_JOBINDEX",  "LSB_JOBNAME", "PBS_ARRAY*",    "PBS_JOBID",
    "PBS_JOBNAME", "PBS_O_WORKDIR", "PMIX_MCA_*",  "SGE_O_WORKDIR", "SGE_TASK_*"};

// These are hidden from the agents' srun.
constexpr std::string_view of_a_uniform_slurm_job[] = {"SLURM_CPUS_PER_TASK",
                                                       "SLURM_GPUS_PER_TASK"};

// Prefixes, which take in the forms for heterogeneous jobs.
constexpr std::string_view slurm_resource_requests[] = {"SLURM_CLUSTER_CONSTRAINT*",
                                                        "SLURM_CONSTRAINT*",
                                                        "SLURM_CORE_SPEC*",
                                                        "SLURM_CPUS_PER_GPU*",
                                                        "SLURM_GPUS",
                                                        "SLURM_GPUS_HET_*",
                                                        "SLURM_GPUS_PACK_*",
                                                        "SLURM_GPUS_PER_NODE*",
                                                        "SLURM_GPUS_PER_SOCKET*",
                                                        "SLURM_GRES*",
                                                        "SLURM_MEM_PER_*",
                                                        "SLURM_NCORES_PER_SOCKET*",
                                                        "SLURM_NSOCKETS_PER_NODE*",
                                                        "SLURM_OVERCOMMIT*",
                                                        "SLURM_STEP_GRES",
                                                        "SLURM_THREAD_SPEC*",
                                                        "SLURM_THREADS_PER_CORE*"};

}  // namespace

bool is_slurm_resource_request(std::string_view name) {
  return name.starts_with("SLURM_") && is_among(name, slurm_resource_requests);
}

Environment without_host_variables(Environment environment) {
  const bool under_sge = environment.contains("SGE_JOB_SPOOL_DIR");
  const bool uniform = !environment.contains("SLURM_HET_SIZE");
  std::erase_if(environment, [&](const auto& variable) {
    const std::string& name = variable.first;
    if (is_among(name, of_the_whole_job) || is_slurm_resource_request(name)) return false;
    if (uniform && is_among(name, of_a_uniform_slurm_job)) return false;
    return is_gpu_list_variable(name) || is_among(name, of_one_host) ||
           (under_sge && is_among(name, of_one_sge_task));
  });
  return environment;
}

}  // namespace xrun
