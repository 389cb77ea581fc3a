// What the user asked of CPUs. The launcher sends it to the agents, which know their nodes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace xrun {

enum class CpuUnit : uint8_t { none, hwthread, core, l1cache, l2cache, l3cache, numa, socket };

// In the order of CpuUnit, as flags name them.
inline constexpr std::string_view cpu_unit_names[] = {"none",    "hwthread", "core", "l1cache",
                                                      "l2cache", "l3cache",  "numa", "socket"};

// near_gpu is the NUMA node of the rank's GPU, and none for a rank without one.
enum class CpuBinding : uint8_t {
  none,
  core,
  socket,
  numa,
  near_gpu,
  hwthread,
  l1cache,
  l2cache,
  l3cache
};

// What a count or a list of CPUs means. Cores and hardware threads are numbered from 0 among the
// job's, in hwloc's order. The system's numbers are those that taskset takes.
enum class CpuNumbering : uint8_t { cores, hwthreads, system };

struct CpuRange {
  static constexpr int every = -1;

  int first = 0;
  int last = every;
  int socket = every;  // if one is named, the numbers count within it

  static auto fields(auto& m) { return std::tie(m.first, m.last, m.socket); }
};
using CpuChoice = std::vector<CpuRange>;

// By name, since a restart may number the nodes anew.
struct HostCpus {
  std::string host;
  std::vector<CpuChoice> by_local_rank;

  static auto fields(auto& m) { return std::tie(m.host, m.by_local_rank); }
};

// How an agent deals out its node's CPUs: it maps each rank to a unit, binds it there, and then
// puts the ranks in order.
struct CpuPlacement {
  CpuBinding binding = CpuBinding::near_gpu;
  int cores_per_rank = 0;             // PE=N; 0: not given
  CpuUnit map_unit = CpuUnit::none;   // ranks go round these
  int per_unit = 0;                   // or fill each with so many
  int map_width = 1;                  // so many neighbouring units count as one in mapping,
  int bind_width = 1;                 // and in binding, where 0 makes equal shares
  bool spread = false;                // spare units lie between the ranks, not after them
  bool overload = false;              // ranks may share what PE=N or per_unit would keep apart
  CpuUnit rank_unit = CpuUnit::none;  // consecutive ranks go round these

  CpuNumbering numbering = CpuNumbering::cores;
  CpuChoice only;                        // the job keeps to these
  bool one_each = false;                 // and ranks take them one each, as listed
  std::vector<CpuChoice> by_local_rank;  // replaces mapping and binding; further ranks start over
  std::vector<HostCpus> by_host;         // the same, from a rank file

  bool report = false;                    // say what each rank got
  CpuUnit unit_to_count = CpuUnit::none;  // ranks are told how many the node has

  // PE=N binds to cores or hardware threads.
  bool contradicts_itself() const {
    using enum CpuBinding;
    return cores_per_rank > 0 && binding != none && binding != near_gpu && binding != core &&
           binding != hwthread;
  }

  static auto fields(auto& m) {
    return std::tie(m.binding, m.cores_per_rank, m.map_unit, m.per_unit, m.map_width, m.bind_width,
                    m.spread, m.overload, m.rank_unit, m.numbering, m.only, m.one_each,
                    m.by_local_rank, m.by_host, m.report, m.unit_to_count);
  }
};

inline constexpr const char* unit_count_variable = "XRUN_UNIT_COUNT";

}  // namespace xrun
