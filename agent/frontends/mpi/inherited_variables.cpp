#include "agent/frontends/mpi/inherited_variables.hpp"

#include "common/os/environment.hpp"

namespace xrun {
namespace {

constexpr std::string_view of_other_launchers[] = {
    // The protocols, and the choice between them.
    "PMI_*", "PMIX_*", "MPIR_CVAR_PMI", "MPIR_CVAR_PMI_LIBRARY", "MPIR_CVAR_PMI_VERSION",
    "MPIR_PARAM_PMI_VERSION", "MPICH_PMI_VERSION", "MVP_PMI_VERSION", "I_MPI_PMI*",
    "I_MPI_NODEMAP_ALGORITHM", "OMPI_MCA_ess*", "OMPI_MCA_pmix", "OMPI_MCA_schizo", "PALS_PMI",
    "SLURM_PMI*",
    // Open MPI's mpirun.
    "OMPI_APP_CTX_NUM_PROCS", "OMPI_ARGV", "OMPI_COMMAND", "OMPI_COMM_WORLD_*",
    "OMPI_FILE_LOCATION", "OMPI_FIRST_RANKS", "OMPI_NUM_APP_CTX", "OMPI_PARENT_PORT",
    "OMPI_UNIVERSE_SIZE", "OMPI_WORLD_*", "OMPI_MCA_initial_wdir", "OMPI_MCA_num_procs",
    "OMPI_MCA_orte_app_num", "OMPI_MCA_orte_base_applied_binding", "OMPI_MCA_orte_bound_at_launch",
    "OMPI_MCA_orte_ess_*", "OMPI_MCA_orte_jobfam_session_dir", "OMPI_MCA_orte_launch",
    "OMPI_MCA_orte_local_daemon_uri", "OMPI_MCA_orte_num_nodes", "OMPI_MCA_orte_top_session_dir",
    "OPAL_USER_PARAMS_GIVEN", "PRTE_LAUNCHED",
    // Hydra, and Intel's mpiexec, which grew from it.
    "HYDI_CONTROL_FD", "HYDRA_BSTRAP_*", "HYDRA_USER_PROVIDED_BINDING", "MPI_LOCALNRANKS",
    "MPI_LOCALRANKID", "I_MPI_HYDRA_UUID", "I_MPI_INFO_*", "I_MPI_MPIRUN", "I_MPI_PIN_DOM",
    "I_MPI_PIN_INFO", "I_MPI_PIN_MAP*", "I_MPI_RETURN_*",
    // MVAPICH's mpirun_rsh, which is untested.
    "MPIRUN_COMM_MULTIPLE", "MPIRUN_ID", "MPIRUN_NPROCS", "MPIRUN_RANK", "MPIRUN_RSH_LAUNCH",
    "MPISPAWN_*", "MV2_COMM_WORLD_*", "MV2_NODE_ID", "MV2_NUM_NODES_IN_JOB", "MVP_COMM_WORLD_*",
    "MVP_NODE_ID", "MVP_NUM_NODES_IN_JOB"};

constexpr std::string_view pmi_tuning[] = {"PMI_DEBUG", "PMIX_DEBUG", "PMIX_INSTALL_PREFIX",
                                           "PMIX_MCA_*"};

}  // namespace

void forget_other_mpi_launchers(Environment& environment, int nodes) {
  // Users set this too, but Open MPI 4's mpirun always does, for its own job.
  if (environment.contains("OMPI_MCA_orte_launch")) environment.erase("OMPI_MCA_mpi_oversubscribe");
  std::erase_if(environment, [](const auto& variable) {
    return is_among(variable.first, of_other_launchers) && !is_among(variable.first, pmi_tuning);
  });
  environment.erase("PMIX_MCA_ptl");  // the transport to the server
  if (nodes == 1) return;
  // An older Hydra gives its host's name, and every host would claim to be that one.
  environment.erase("MPIR_CVAR_CH3_INTERFACE_HOSTNAME");
  environment.erase("MPICH_INTERFACE_HOSTNAME");
}

}  // namespace xrun
