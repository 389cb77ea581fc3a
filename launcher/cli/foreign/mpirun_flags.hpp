// What the files for mpirun and mpiexec share: Open MPI's, MPICH's (Hydra), Intel's and Cray's.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/cpu/cpu_placement.hpp"
#include "common/os/environment.hpp"

namespace xrun {

class Translation;
struct ForeignFlag;

// A setting of theirs that a variable can give, such as HYDRA_LAUNCHER. Flags give them too:
// --mca any, and -launcher that one. What -genv and -env set counts as a variable.
struct LauncherParameter {
  std::string who;  // the variable, or the flag
  std::string text;
  bool is_from_flag = false;
};
// By the variable's name; MCA parameters without their OMPI_MCA_ or PRTE_MCA_.
using LauncherParameters = std::map<std::string, LauncherParameter, std::less<>>;

// The first of `names` that is given, but a flag's before any variable's. Null if there is none.
const LauncherParameter* find_parameter(const LauncherParameters& given, std::string_view names);

// These are settled when all flags have been read.
struct MpirunFlags {
  LauncherParameters parameters;
  std::optional<std::string> program_file;
  std::vector<std::string> unforwarded;
};

std::vector<ForeignFlag> mpirun_placement_flags();

ForeignFlag for_one_program(ForeignFlag flag);
// `line` has the flags that it stands for.
ForeignFlag short_for(std::string names, const std::string& line);
ForeignFlag gives_parameter(const std::string& parameter, std::string names, std::string values,
                            std::string meaning);

void map_by(Translation& t, const std::string& policy);
void bind_to(Translation& t, const std::string& policy);
// Intel's -binding.
void give_intel_binding(Translation& t);
// The usual spellings, such as "package" or "sockets". Nothing for any other word.
std::optional<CpuUnit> cpu_unit_named(std::string_view word);

// These read several of the given parameters together.
void pin_as_intel_does(Translation& t, const Environment& environment);
void bind_as_pals_does(Translation& t, const Environment& environment);
void choose_remote_shell(Translation& t, const Environment& environment);
void choose_start_method(Translation& t, const Environment& environment);

// As the ranks of that program will have it.
std::optional<std::string> value_for_ranks(const std::string& name, const Translation& t,
                                           size_t program, const Environment& environment);

// In place of a scheduler's command, but not for this host.
void start_by_ssh(Translation& t, const Environment& environment);

// One of Hydra's names for starting through a scheduler, such as "slurm" or "blaunch".
bool is_schedulers_launcher(std::string_view name);
inline constexpr std::string_view launcher_parameters =
    "HYDRA_LAUNCHER HYDRA_BOOTSTRAP I_MPI_HYDRA_BOOTSTRAP";
inline constexpr std::string_view shell_parameters =
    "plm_rsh_agent plm_ssh_agent orte_rsh_agent prte_ssh_agent HYDRA_LAUNCHER_EXEC "
    "HYDRA_BOOTSTRAP_EXEC I_MPI_HYDRA_BOOTSTRAP_EXEC";
// Kubeflow's operator writes the last of them.
inline constexpr std::string_view shell_argument_parameters =
    "plm_rsh_args plm_ssh_args I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS HYDRA_LAUNCHER_EXTRA_ARGS "
    "HYDRA_LAUNCH_EXTRA_ARGS";

// Whether it configures their launcher, rather than the MPI library in the ranks.
bool is_launcher_parameter(std::string_view name);

// Gives effect to the parameters from flags, and then to their variables, wherever xrun's own
// flags and variables leave room. A job that is `laid_out_elsewhere`, as by torchrun's flags,
// takes only the variables that say how to reach a host.
void settle_launcher_parameters(Translation& t, const Environment& environment,
                                bool laid_out_elsewhere = false);
// After that. Empty if there are none.
std::string name_variables_in_effect(const Translation& t);

}  // namespace xrun
