#pragma once

#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "common/net/socket.hpp"

namespace xrun {

// Tells a framework's ranks where rank 0 listens.
struct CoordinatorVariable {
  const char* name;
  bool has_port;

  std::string_view host_in(std::string_view value) const;
};

inline constexpr CoordinatorVariable coordinator_variables[] = {{"MASTER_ADDR", false},
                                                                {"JAX_COORDINATOR_ADDRESS", true}};

// Where a name or an address leads from one host. Loopback counts as nowhere.
enum class NameTarget : uint8_t { nowhere, this_host, other_host };

// A name or an address that leads all of the job's hosts to the same one of them.
struct NamedHost {
  std::string name;
  IpAddress proved_address;

  static auto fields(auto& m) { return std::tie(m.name, m.proved_address); }
};

// What a host's own name resolves to in its ranks.
enum class OwnName : uint8_t { unchanged, proved_if_loopback, proved };

// For a job that was started with torchrun's flags, whose ranks expect its habits.
struct TorchrunSetup {
  bool enabled = false;
  std::string run_id;      // empty: the job's id
  std::string log_folder;  // empty: there is none

  static auto fields(auto& m) { return std::tie(m.enabled, m.run_id, m.log_folder); }
};

std::string attempt_folder(const std::string& log_folder, int attempt);

// What the launcher has settled for PyTorch, JAX, TensorFlow and Horovod, and for the hooks.
struct FrameworkSetup {
  bool enabled = true;  // --tf-config and the preloaded libraries do not depend on it
  bool horovod_on_mpi = false;
  bool line_buffer = false;
  bool watch = true;  // false: nothing at all is loaded into ranks
  OwnName own_name = OwnName::unchanged;
  bool spans_hosts = false;            // or may come to
  std::vector<NamedHost> named_hosts;  // of those that inherited coordinator variables name
  int jax_port = 0;                    // held on rank 0's node; 0 if none was free
  std::vector<int> tensorflow_ports;   // by rank, each held on that rank's node
  TorchrunSetup torchrun;
  std::vector<std::string> preload;  // the modules of --preload

  static auto fields(auto& m) {
    return std::tie(m.enabled, m.horovod_on_mpi, m.line_buffer, m.watch, m.own_name, m.spans_hosts,
                    m.named_hosts, m.jax_port, m.tensorflow_ports, m.torchrun, m.preload);
  }
};

}  // namespace xrun
