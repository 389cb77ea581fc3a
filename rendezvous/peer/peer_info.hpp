// What each rank tells all the others about itself, and what follows from that alike for all.
#pragma once

#include "common/net/interfaces.hpp"
#include "common/os/environment.hpp"
#include "common/rank_map.hpp"
#include "rendezvous/protocol/wait_report.hpp"
#include "rendezvous/protocol/wire.hpp"

namespace xrun::peer {

// "XRUN_OPT_PORT_RANGE" for "--port-range".
std::string variable_for(std::string_view option);

// What xrun's options set where there is an xrun.
struct Settings {
  // Throws if a variable is malformed.
  static Settings read(const Environment& environment);
  // The default if it is malformed.
  static Duration init_timeout_in(const Environment& environment);

  Duration init_timeout = 300s;
  Duration stall_timeout = 30min;
  std::vector<std::string> nics;
  PortRange ports;

  static auto fields(auto& m) { return std::tie(m.init_timeout, m.stall_timeout, m.nics, m.ports); }
};

// Random, for each process. The probe secret may be sent to any address, since all it earns is the
// answer, which proves that address. The password goes only to proved ones.
struct Secrets {
  std::string probe;
  std::string answer;
  std::string password;

  static auto fields(auto& m) { return std::tie(m.probe, m.answer, m.password); }
};

// The CPUs or GPUs that a rank may use. Ranks of a node with the same list share them.
struct Devices {
  static Devices allowed_cpus();
  // Never initialises CUDA.
  static Devices visible_gpus(const Environment& environment);

  std::string list;
  int count = 0;

  static auto fields(auto& m) { return std::tie(m.list, m.count); }
};

struct PeerInfo {
  // Throws if it comes from a libxrun that speaks another protocol.
  static PeerInfo read(std::string_view bytes);

  int protocol = protocol_version;
  std::string host;
  // Rank 0's hold for all, since mpirun may pass variables only to the ranks on its own host.
  Settings settings;
  bool is_on_one_node = false;
  Secrets secrets;
  int port = 0;
  std::vector<Interface> candidates;
  Devices cpus;
  Devices gpus;

  static auto fields(auto& m) {
    return std::tie(m.protocol, m.host, m.settings, m.is_on_one_node, m.secrets, m.port,
                    m.candidates, m.cpus, m.gpus);
  }
};

// Everybody's PeerInfos. Nodes are numbered in the order of their first ranks.
class PeerTable {
 public:
  explicit PeerTable(std::vector<const PeerInfo*> infos);

  const RankMap& map() const { return map_; }
  const PeerInfo& first_on(int node) const { return *infos_[map_.ranks_on(node)[0]]; }
  // A CUDA ordinal in the rank's own view, or -1.
  int gpu_of(int rank) const;
  bool has_cores_to_spare(int rank) const;

 private:
  std::vector<int> sharers(int rank, Devices PeerInfo::*devices) const;

  std::vector<const PeerInfo*> infos_;
  RankMap map_;
};

// The failure of a wait that has lasted for all of XRUN_OPT_INIT_TIMEOUT.
std::string gave_up(WaitReport wait, Duration init_timeout);

// One line on stderr, as the launcher would print it.
void tell_user(const std::string& text);

}  // namespace xrun::peer
