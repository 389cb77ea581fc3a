#include "agent/frontends/mpi/mpi_variables.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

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
  const std::vector<Default> defaults = defaults_for(host, plans.front().process.environment);
  const std::set<std::string> in_files = settings_in(open_mpi_files(plans.front().process));
  for (RankPlan& plan : plans) {
    Environment& environment = plan.process.environment;
    forget_outer_defaults(environment);
    const auto is_chosen = [&](const std::string& name) {
      return environment.contains(name) || in_files.contains(name);
    };
    Environment added;
    std::vector<std::string> listed;
    for (const auto& [name, value, rivals] : defaults) {
      if (is_chosen(name) || std::ranges::any_of(rivals, is_chosen)) continue;
      added[name] = value;
      listed.push_back(fmt::format("{}={}", name, value));
    }
    environment.merge(added);
    environment[defaults_variable] = join(listed, " ");
  }
}

}  // namespace xrun
