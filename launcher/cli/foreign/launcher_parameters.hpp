// The variables of mpirun and mpiexec. Names in lower case are MCA parameters.
#pragma once

#include <string_view>

#include "common/os/environment.hpp"
#include "launcher/cli/foreign/translation.hpp"

namespace xrun {

// What a parameter decides. It gives way if xrun's own flag or variable has decided that.
enum class Subject {
  hosts,
  hosts_outside_jobs,  // Open MPI prefers a scheduler's
  slots,
  ranks,
  ranks_per_host,
  mapping,
  ranking,
  binding,
  cores,
  start_method,
  remote_shell,
  option,  // the one that `flag` names
  nothing_else,
};

struct ParameterRow {
  std::string_view names;
  Subject subject;
  // It is the value of this flag, or turns this switch on.
  std::string_view flag;
  // Or it takes a function, and `flag` only says what that comes to.
  void (*apply)(Translation&, const Environment&) = nullptr;
};

// In the order in which they apply. A name may have only one row.
std::span<const ParameterRow> parameter_rows();
bool has_row(std::string_view name);

// They also take a first letter, such as "t" or "n".
bool parse_their_switch(std::string_view who, std::string_view text);

// Turns each `--mca mca_base_env_list` after a ':' into that program's variables.
void expand_later_variable_lists(Translation& t, const Environment& environment);

// The rest are patterns, as for is_among.

// Open MPI's launcher reads these, and its library does not.
inline constexpr std::string_view launchers_mca_parameters[] = {
    // Whole frameworks.
    "plm_*", "ras", "ras_*", "rmaps", "rmaps_*", "oob_*", "orte_*", "prte_*",
    // Binding.
    "hwloc_base_bind*", "hwloc_base_cpu_*", "hwloc_base_mem_*", "hwloc_default_*"};

// Those of them that have no effect here by nature.
inline constexpr std::string_view parameters_without_meaning[] = {
    // How the daemons start and reach each other.
    "plm_rsh_no_tree_spawn", "plm_ssh_no_tree_spawn", "plm_rsh_num_concurrent",
    "plm_ssh_num_concurrent", "plm_rsh_assume_same_shell", "plm_rsh_pass_*", "plm_ssh_pass_*",
    "ras_base_launch_orted_on_hn", "orte_leave_session_attached", "orte_hnp_uri",
    // mpirun's messages and files.
    "plm_base_verbose", "ras_base_verbose", "rmaps_base_verbose", "oob_base_verbose",
    "plm_slurm_warning", "orte_base_help_aggregate", "orte_execute_quiet", "prte_silence_shared_fs",
    "orte_tmpdir_base", "prte_tmpdir_base",
    // What xrun does anyway, or leaves to the library.
    "orte_keep_fqdn_hostnames", "prte_keep_fqdn_hostnames", "orte_hetero_nodes",
    "rmaps_base_inherit", "orte_precondition_transports"};

// The other launchers' that would change a job, and that xrun lacks. Their prefixes are no guide,
// since libraries and unrelated tools use them too.
inline constexpr std::string_view unsupported_parameters[] = {
    // Hydra, and MPICH's other launchers.
    "HYDRA_CONFIG_FILE", "HYDRA_ENV", "HYDRA_USE_DDD", "HYDRA_USE_STRACE", "HYDRA_USE_VALGRIND",
    "MPIEXEC_PREFIX_*", "MPIEXEC_TIMEOUT_SIGNAL",
    // Intel's.
    "I_MPI_BIND_NUMA", "I_MPI_BIND_ORDER", "I_MPI_FAULT_CONTINUE", "I_MPI_GTOOL",
    "I_MPI_HBW_POLICY", "I_MPI_HYDRA_ENV", "I_MPI_HYDRA_NAMESERVER", "I_MPI_JOB_ABORT_SIGNAL",
    "I_MPI_JOB_TIMEOUT_SIGNAL", "I_MPI_PIN_PROCESSOR_EXCLUDE_LIST",
    // Cray's.
    "PALS_ENVLIST", "PALS_SOFT", "PALS_UMASK"};

}  // namespace xrun
