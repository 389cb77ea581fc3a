#include "launcher/cli/foreign/launcher_parameters.hpp"

#include <algorithm>
#include <filesystem>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/hosts/line_reader.hpp"

namespace xrun {
namespace {

// Reading it now lets an error name the variable. A pipe can be read only once.
bool is_empty_hostfile(const Translation& t, const std::string& path) {
  std::error_code ignored;
  if (t.show_config || std::filesystem::is_fifo(path, ignored)) return false;
  bool is_empty = true;
  read_lines(path, "hostfile " + quote(path), [&](std::string_view) { is_empty = false; });
  return is_empty;
}

// Open MPI ships one that holds only comments, and then runs on this machine.
void take_default_hostfile(Translation& t, const Environment&) {
  const std::string path = t.value();
  if (path != "none" && !is_empty_hostfile(t, path)) t.as_own("--hostfile", path);
}

void take_hydras_hostfile(Translation& t, const Environment&) {
  const std::string path = t.value();
  if (is_empty_hostfile(t, path)) refuse_input("hostfile {} names no hosts", quote(path));
  t.read_flags({"-f", path});
}

// Its other values choose a scheduler's command or this machine, as xrun does by itself. Under
// SGE, its rsh module is the one that runs qrsh.
void take_launch_module(Translation& t, const Environment& environment) {
  const std::string_view scheduler = detect_scheduler(environment)->traits.name;
  if (scheduler == "sge") return;
  const std::string modules = to_lower(t.value());
  const bool excludes = modules.starts_with('^');
  const std::vector<std::string_view> names =
      split(std::string_view(modules).substr(excludes ? 1 : 0), ',');
  const auto lists = [&](std::string_view name) { return std::ranges::count(names, name) > 0; };
  const bool lists_schedulers = lists(scheduler == "pbs" ? "tm" : scheduler);
  if (excludes ? lists_schedulers : !lists_schedulers && (lists("rsh") || lists("ssh")))
    start_by_ssh(t, environment);
}

void take_ban_on_qrsh(Translation& t, const Environment& environment) {
  if (detect_scheduler(environment)->traits.name == "sge" &&
      parse_their_switch(t.flag(), t.value()))
    start_by_ssh(t, environment);
}

void take_default_slots(Translation& t, const Environment&) {
  const std::string text = t.value();
  PlacementRules& rules = t.options.placement;
  const std::optional<CpuUnit> unit = cpu_unit_named(text);
  const std::optional<int> slots = parse_int(text, 1, max_ranks);
  if (!unit && !slots && text != "none") {
    refuse_input("{} takes a number, or cores, hwthreads, numas or sockets, not {}", t.flag(),
                 quote(text));
  }
  rules.slot_unit = unit.value_or(rules.slot_unit);
  rules.default_slots = slots.value_or(0);
}

void take_oversubscription(Translation& t, const Environment&) {
  t.as_own(parse_their_switch(t.flag(), t.value()) ? "--oversubscribe" : "--no-oversubscribe",
           std::nullopt);
}

// Hydra's -1 is no limit.
void take_time_limit(Translation& t, const Environment&) {
  const std::string seconds = t.value();
  t.as_own("--timeout", seconds == "-1" ? "0" : seconds);
}

// They write FIRST:LAST, and 0:0 for any.
void take_port_range(Translation& t, const Environment&) {
  std::string range = t.value();
  std::ranges::replace(range, ':', '-');
  if (range != "0-0") t.as_own("--port-range", range);
}

std::vector<std::string> entries_of_variable_list(std::string_view list, const Translation& t,
                                                  size_t program, const Environment& environment) {
  const std::string name = "OMPI_MCA_mca_base_env_list_delimiter";
  const std::string delimiter = value_for_ranks(name, t, program, environment).value_or("");
  if (delimiter.size() > 1) refuse_input("{} takes one character, not {}", name, quote(delimiter));
  std::vector<std::string> entries;
  for (const std::string_view entry : split(list, delimiter.empty() ? ';' : delimiter[0])) {
    if (!entry.empty()) entries.emplace_back(entry);
  }
  return entries;
}

void take_variable_list(Translation& t, const Environment& environment) {
  const std::vector<std::string> entries = entries_of_variable_list(t.value(), t, 0, environment);
  // In front, so that -x wins.
  t.options.exports.insert(t.options.exports.begin(), entries.begin(), entries.end());
}

void take_directory(Translation& t, const Environment&) { t.options.directory = t.value(); }

void take_physical_numbering(Translation& t, const Environment&) {
  t.options.placement.has_physical_cpus = parse_their_switch(t.flag(), t.value());
}

void name_srun_flags(Translation& t, const Environment&) {
  t.options.remarks.push_back(
      fmt::format("{} has no effect; give srun's flags with --srun-args", t.flag()));
}

constexpr ParameterRow rows[] = {
    {"orte_rankfile rmaps_rank_file_path", Subject::mapping, "--rankfile"},
    {"rmaps_rank_file_physical", Subject::nothing_else, "--rankfile", take_physical_numbering},
    {"HYDRA_HOST_FILE I_MPI_HYDRA_HOST_FILE PALS_HOSTFILE", Subject::hosts, "-f",
     take_hydras_hostfile},
    {"I_MPI_HYDRA_HOSTS_GROUP PALS_HOSTLIST", Subject::hosts, "-hosts"},
    {"orte_default_hostfile prte_default_hostfile", Subject::hosts_outside_jobs, "--hostfile",
     take_default_hostfile},
    {"orte_default_dash_host prte_default_dash_host", Subject::hosts_outside_jobs, "-H"},
    {"orte_set_default_slots prte_set_default_slots", Subject::slots,
     "the slots of hosts with no count", take_default_slots},
    {"rmaps_base_oversubscribe", Subject::option, "--oversubscribe", take_oversubscription},
    {"rmaps_base_no_oversubscribe", Subject::nothing_else, "--nooversubscribe"},
    {"rmaps_base_no_schedule_local", Subject::nothing_else, "--nolocal"},
    {"PALS_NRANKS", Subject::ranks, "-np"},
    {"MPIEXEC_UNIVERSE_SIZE", Subject::option, "--universe-size"},

    {"hwloc_base_use_hwthreads_as_cpus", Subject::nothing_else, "--use-hwthread-cpus"},
    {"hwloc_base_binding_policy hwloc_default_binding_policy HYDRA_BINDING", Subject::binding,
     "--bind-to"},
    {"hwloc_base_bind_to_core", Subject::binding, "--bind-to-core"},
    {"hwloc_base_bind_to_socket", Subject::binding, "--bind-to-socket"},
    {"I_MPI_PIN_DOMAIN I_MPI_PIN_PROCESSOR_LIST I_MPI_PIN_ORDER I_MPI_PIN I_MPI_PIN_CELL",
     Subject::binding, "--bind-to", pin_as_intel_does},
    {"PALS_CPU_BIND PALS_DEPTH", Subject::binding, "--bind-to", bind_as_pals_does},
    {"hwloc_base_cpu_list hwloc_base_cpu_set hwloc_base_slot_list hwloc_default_cpu_list",
     Subject::cores, "--cpu-list"},
    {"rmaps_base_cpus_per_proc rmaps_base_cpus_per_rank", Subject::cores, "--cpus-per-proc"},
    {"hwloc_base_report_bindings", Subject::nothing_else, "--report-bindings"},
    {"HYDRA_MEMBIND PALS_MEM_BIND", Subject::nothing_else, "-membind"},

    {"rmaps_base_mapping_policy rmaps_default_mapping_policy rmaps_base_schedule_policy "
     "HYDRA_MAPPING",
     Subject::mapping, "--map-by"},
    {"rmaps_base_bynode", Subject::mapping, "--bynode"},
    {"rmaps_base_byslot", Subject::mapping, "--byslot"},
    {"rmaps_base_bycore", Subject::mapping, "--bycore"},
    {"rmaps_base_ranking_policy rmaps_default_ranking_policy", Subject::ranking, "--rank-by"},
    {"rmaps_base_pattern rmaps_ppr_pattern", Subject::ranks_per_host, "--ppr"},
    {"rmaps_base_pernode rmaps_ppr_pernode", Subject::ranks_per_host, "--pernode"},
    {"rmaps_base_n_pernode rmaps_ppr_n_pernode", Subject::ranks_per_host, "-npernode"},
    {"rmaps_base_n_persocket rmaps_ppr_n_persocket", Subject::ranks_per_host, "-npersocket"},
    {"I_MPI_PERHOST PALS_PPN", Subject::ranks_per_host, "-ppn"},

    {shell_parameters, Subject::remote_shell, "--remote-shell", choose_remote_shell},
    {shell_argument_parameters, Subject::remote_shell, "--ssh-option", choose_remote_shell},
    {launcher_parameters, Subject::start_method, "--launcher", choose_start_method},
    {"plm", Subject::start_method, "--launcher", take_launch_module},
    {"plm_rsh_disable_qrsh plm_ssh_disable_qrsh", Subject::start_method, "--launcher",
     take_ban_on_qrsh},
    {"plm_slurm_args", Subject::nothing_else, "nothing", name_srun_flags},
    {"HYDRA_IFACE I_MPI_HYDRA_IFACE", Subject::option, "--nic"},
    {"MPIEXEC_PORT_RANGE MPIEXEC_PORTRANGE MPICH_PORT_RANGE I_MPI_PORT_RANGE", Subject::option,
     "--port-range", take_port_range},

    {"MPIEXEC_TIMEOUT I_MPI_JOB_TIMEOUT I_MPI_MPIEXEC_TIMEOUT", Subject::option, "--timeout",
     take_time_limit},
    {"I_MPI_JOB_STARTUP_TIMEOUT orte_startup_timeout", Subject::option, "--start-timeout"},
    {"mca_base_env_list", Subject::nothing_else, "-x", take_variable_list},
    {"PALS_WDIR", Subject::option, "--wdir", take_directory},
    {"orte_tag_output PALS_LABEL", Subject::option, "--tag-output"},
    {"orte_timestamp_output", Subject::option, "--timestamp-output"},
    {"rmaps_base_display_map ras_base_display_alloc orte_display_alloc", Subject::nothing_else,
     "--display-map"},
    {"HYDRA_DEBUG I_MPI_HYDRA_DEBUG", Subject::option, "--verbose"}};

}  // namespace

std::span<const ParameterRow> parameter_rows() { return rows; }

bool parse_their_switch(std::string_view who, std::string_view text) {
  return is_word_of("t y", text) || (!is_word_of("f n", text) && parse_switch(who, text));
}

std::optional<std::string> value_for_ranks(const std::string& name, const Translation& t,
                                           size_t program, const Environment& environment) {
  std::optional<std::string> value = lookup(environment, name);
  for (const auto* exports : {&t.options.exports, &t.options.programs.at(program).exports}) {
    for (const std::string& entry : *exports) {
      if (entry.starts_with(name + "=")) value = entry.substr(name.size() + 1);
    }
  }
  return value;
}

void expand_later_variable_lists(Translation& t, const Environment& environment) {
  constexpr std::string_view prefix = "OMPI_MCA_mca_base_env_list=";
  for (size_t program = 1; program < t.options.programs.size(); ++program) {
    std::vector<std::string> expanded;
    for (const std::string& entry : t.options.programs[program].exports) {
      expanded.push_back(entry);
      if (!entry.starts_with(prefix)) continue;
      std::ranges::move(
          entries_of_variable_list(entry.substr(prefix.size()), t, program, environment),
          std::back_inserter(expanded));
    }
    t.options.programs[program].exports = std::move(expanded);
  }
}

}  // namespace xrun
