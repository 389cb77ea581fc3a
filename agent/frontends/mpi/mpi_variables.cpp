#include "agent/frontends/mpi/mpi_variables.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "common/containers/container_commands.hpp"
#include "common/os/fd.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

namespace fs = std::filesystem;
using std::to_string;

// Lists xrun's own choices, so that an xrun that a rank starts does not take them for the user's.
constexpr const char* defaults_variable = "XRUN_MPI_DEFAULTS";
constexpr std::string_view mca_prefix = "OMPI_MCA_";

void forget_outer_defaults(Environment& environment) {
  const auto listed = environment.extract(defaults_variable);
  if (!listed) return;
  for (const std::string_view setting : split_words(listed.mapped())) {
    const size_t equals = setting.find('=');
    const auto found = environment.find(setting.substr(0, equals));
    if (found != environment.end() && found->second == setting.substr(equals + 1)) {
      environment.erase(found);
    }
  }
}

std::vector<std::string> open_mpi_files(const ProcessSpec& rank) {
  const Environment& environment = rank.environment;
  std::vector<std::string> files;
  for (const char* name : {"OMPI_MCA_mca_base_param_files", "OMPI_MCA_mca_param_files"}) {
    const std::optional<std::string> list = lookup(environment, name);
    if (!list) continue;
    for (const std::string_view file : split(*list, ',')) {
      files.push_back(fs::path(rank.directory) / file);
    }
    return files;
  }
  if (const auto home = lookup(environment, "HOME")) {
    files.push_back(*home + "/.openmpi/mca-params.conf");
  }
  std::optional<fs::path> prefix = lookup(environment, "OPAL_PREFIX");
  if (const auto tool = prefix ? std::nullopt : find_in_path("ompi_info", environment)) {
    prefix = fs::path(*tool).parent_path().parent_path();
  }
  const bool is_systems = !prefix || *prefix == "/usr" || *prefix == "/";
  files.push_back((is_systems ? "/etc/openmpi" : *prefix / "etc") / "openmpi-mca-params.conf");
  return files;
}

// As the names of the variables that would say the same.
std::set<std::string> settings_in(const std::vector<std::string>& files) {
  std::set<std::string> names;
  for (const std::string& file : files) {
    const std::string text = read_file(file, size_t{1} << 20).value_or("");
    for (const std::string_view line : split(text, '\n')) {
      if (line.starts_with('#')) continue;
      const std::vector<std::string_view> words = split_words(line.substr(0, line.find('=')));
      if (words.empty()) continue;
      const bool is_option = words.size() > 1 && words[0].ends_with("-mca");
      names.insert(fmt::format("{}{}", mca_prefix, words[is_option ? 1 : 0]));
    }
  }
  return names;
}

// UCX has one list for TCP and RDMA. Nothing, if the RDMA ports cannot all be named.
std::optional<std::string> ucx_devices(const MpiHost& host) {
  std::set<std::string> ports;
  std::error_code absent;
  try {
    for (const fs::path& device : fs::directory_iterator(host.rdma_devices, absent)) {
      for (const fs::path& port : fs::directory_iterator(device / "ports")) {
        // UCX would warn of a port that it cannot use.
        if (read_file(port / "state", 64).value_or("").find("DOWN") != std::string::npos) continue;
        ports.insert(device.filename().string() + ":" + port.filename().string());
      }
    }
  } catch (const fs::filesystem_error&) {
    return std::nullopt;
  }
  std::vector<std::string> devices(ports.begin(), ports.end());
  devices.push_back(host.interface);
  return join(devices, ",");
}

struct Default {
  std::string name;
  std::string value;
  std::vector<std::string> rivals;  // other ways for the user to have chosen
};

std::vector<ContainerCommand> containers_of(const std::vector<RankPlan>& plans) {
  std::vector<ContainerCommand> containers;
  std::set<std::vector<std::string>> commands;
  for (const RankPlan& plan : plans) {
    if (!commands.insert(plan.process.argv).second) continue;
    for (ContainerCommand& found : find_container_commands(plan.process))
      containers.push_back(std::move(found));
  }
  return containers;
}

// Linux lets no process read the memory (CMA) or the descriptors of one in a sibling user
// namespace, and in another pid namespace its id names a stranger. Intel MPI and Open MPI 5 find
// that out alone.
std::vector<Default> avoid_other_processes(Isolation isolation, const Environment& environment) {
  std::vector<Default> defaults;
  defaults.push_back({"MPIR_CVAR_CH4_CMA_ENABLE",
                      "0",
                      {"MPICH_CH4_CMA_ENABLE", "MPIR_PARAM_CH4_CMA_ENABLE", "MVP_CH4_CMA_ENABLE"}});
  // Open MPI 4 does too, but warns in each rank. XPMEM, which it prefers, works there.
  if (std::error_code absent; !fs::exists("/dev/xpmem", absent)) {
    defaults.push_back({"OMPI_MCA_btl_vader_single_copy_mechanism", "emulated", {}});
  }
  // UCX keeps System V segments if the ranks know each other's ids. POSIX ones that have names
  // would outlast a killed rank, so those are only for a user who lists the transports.
  const std::optional<std::string> transports = lookup(environment, "UCX_TLS");
  defaults.push_back({"UCX_TLS", isolation == Isolation::pid ? "^sm" : "^cma,posix", {}});
  if (!transports) return defaults;
  defaults.push_back({"UCX_POSIX_USE_PROC_LINK", "n", {}});
  if (transports->find("cma") == std::string::npos) defaults.push_back({"UCX_MODULES", "^cma", {}});
  return defaults;
}

std::vector<Default> defaults_for(const MpiHost& host, const Environment& environment) {
  std::vector<Default> defaults{
      {"OMPI_MCA_btl_tcp_if_include", host.interface, {"OMPI_MCA_btl_tcp_if_exclude"}},
      {"OMPI_MCA_mpi_oversubscribe", host.oversubscribed ? "1" : "0", {}}};
  if (host.oversubscribed) {
    // Open MPI 5 does not infer this from the one above, as 4 does.
    defaults.push_back({"OMPI_MCA_mpi_yield_when_idle", "1", {"OMPI_MCA_mpi_oversubscribe"}});
    // MPICH then sleeps after so many idle polls. Its own count is too high to help.
    const std::string throttle = "MPIR_CVAR_CH4_PROGRESS_THROTTLE";
    defaults.push_back({throttle, "1", {}});
    defaults.push_back({throttle + "_NO_PROGRESS_COUNT", "64", {throttle}});
  }
  if (lookup(environment, "OMPI_MCA_pml") == "ucx") {
    // Even when asked for, Open MPI turns UCX down on a host without Mellanox's devices.
    defaults.push_back({"OMPI_MCA_pml_ucx_tls", "any", {"OMPI_MCA_opal_common_ucx_tls"}});
    defaults.push_back({"OMPI_MCA_pml_ucx_devices", "any", {"OMPI_MCA_opal_common_ucx_devices"}});
  }
  // Programs other than MPI read these too, and on one host they would be kept to loopback.
  if (host.is_only_host) return defaults;
  if (const auto devices = ucx_devices(host)) defaults.push_back({"UCX_NET_DEVICES", *devices, {}});
  defaults.push_back({"FI_TCP_IFACE", host.interface, {}});
  defaults.push_back({"FI_SOCKETS_IFACE", host.interface, {}});
  defaults.push_back({"MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE",
                      host.interface,
                      {"MPIR_CVAR_NETWORK_IFACE", "MPIR_CVAR_CH3_INTERFACE_HOSTNAME",
                       "MPIR_CVAR_INTERFACE_HOSTNAME", "MPICH_INTERFACE_HOSTNAME"}});
  return defaults;
}

// Returns what any rank was given, as NAME=VALUE.
std::set<std::string> add_unless_chosen(const std::vector<Default>& defaults,
                                        std::vector<RankPlan>& plans) {
  const std::set<std::string> in_files = settings_in(open_mpi_files(plans.front().process));
  std::set<std::string> given;
  for (RankPlan& plan : plans) {
    Environment& environment = plan.process.environment;
    const auto is_chosen = [&](const std::string& name) {
      return environment.contains(name) || in_files.contains(name);
    };
    Environment added;
    std::string& listed = environment[defaults_variable];
    for (const auto& [name, value, rivals] : defaults) {
      if (is_chosen(name) || std::ranges::any_of(rivals, is_chosen)) continue;
      added[name] = value;
      const std::string setting = fmt::format("{}={}", name, value);
      if (!listed.empty()) listed += ' ';
      listed += setting;
      given.insert(setting);
    }
    environment.merge(added);
  }
  return given;
}

}  // namespace

void describe_to_mpi(const RankMap& map, int rank, const std::string& world_name, int port,
                     Environment& environment) {
  const auto set = [&](std::initializer_list<const char*> names, const std::string& value) {
    for (const char* name : names) environment[name] = value;
  };
  set({"PMIX_RANK", "PMI_ID", "PMI_RANK", "OMPI_COMM_WORLD_RANK"}, to_string(rank));
  set({"PMI_SIZE", "OMPI_COMM_WORLD_SIZE"}, to_string(map.size()));
  set({"OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_NODE_RANK", "MPI_LOCALRANKID"},
      to_string(map.local_rank(rank)));
  set({"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"},
      to_string(map.local_size(map.node_of(rank))));

  set({"PMI_PORT"}, fmt::format("127.0.0.1:{}", port));
  set({"MPIR_CVAR_PMI_VERSION"}, "1");  // or MPICH 5 gives up on seeing both protocols
  // By this Intel MPI knows its own mpiexec. It then takes no node map from Slurm's variables, and
  // ignores an I_MPI_PMI_LIBRARY that a rank's script sets.
  set({"I_MPI_INFO_VEND"}, "0");

  // A client reads the newest that it knows, and takes the server's version from which it found.
  set({"PMIX_SERVER_URI4", "PMIX_SERVER_URI41", "PMIX_SERVER_URI3", "PMIX_SERVER_URI21",
       "PMIX_SERVER_URI2"},
      fmt::format("{}-server.0;tcp4://127.0.0.1:{}", world_name, port));
  set({"PMIX_NAMESPACE"}, world_name);
  set({"PMIX_SECURITY_MODE", "PMIX_MCA_psec"}, "native");
  set({"PMIX_GDS_MODULE", "PMIX_MCA_gds"}, "hash");
  set({"PMIX_BFROP_BUFFER_TYPE"}, "PMIX_BFROP_BUFFER_NON_DESC");
  set({"OMPI_MCA_schizo"}, "ompi");  // or Open MPI 4 ignores all this and runs alone
  set({"OMPI_MCA_pmix"}, "^s1,s2,cray,flux,isolated");  // its clients for other launchers
}

void add_mpi_defaults(const MpiHost& host, std::vector<RankPlan>& plans) {
  for (RankPlan& plan : plans) forget_outer_defaults(plan.process.environment);
  add_unless_chosen(defaults_for(host, plans.front().process.environment), plans);
}

void allow_for_containers(bool serves_mpi, int job_size, std::vector<RankPlan>& plans,
                          std::vector<Diagnostic>& notices) {
  const std::vector<ContainerCommand> containers = containers_of(plans);
  if (containers.empty()) return;
  if (job_size > 1) {
    for (const CleaningWarning& warning : warn_of_cleaning(containers))
      notices.emplace_back(warning.with_remedy());
  }
  // One program in a container is enough, since its ranks cannot read the others' memory either.
  const ContainerCommand& strictest = *std::ranges::max_element(
      containers, {},
      [](const auto& each) { return std::pair(each.isolation, each.doubtful_in.empty()); });
  if (!serves_mpi || strictest.isolation == Isolation::none) return;
  const std::set<std::string> added = add_unless_chosen(
      avoid_other_processes(strictest.isolation, plans.front().process.environment), plans);
  if (job_size == 1 || added.empty() || strictest.doubtful_in.empty()) return;
  notices.emplace_back(fmt::format(
      "{0} has a container command, and in case it runs xrun has set {1}, which can slow MPI "
      "down; set {2}=0 if it does not run, or {2}=1 if it does",
      strictest.doubtful_in, join({added.begin(), added.end()}, " "), container_variable));
}

}  // namespace xrun
