#include "common/cpu/topology.hpp"

#include <hwloc.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <utility>

#include "common/error.hpp"
#include "common/os/cpu_mask.hpp"
#include "common/os/lazy_library.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

struct Level {
  CpuUnit unit;
  hwloc_obj_type_t type;
  std::vector<CpuList> Topology::*units;
};

constexpr Level levels[] = {{CpuUnit::hwthread, HWLOC_OBJ_PU, &Topology::hwthreads},
                            {CpuUnit::core, HWLOC_OBJ_CORE, &Topology::cores},
                            {CpuUnit::l1cache, HWLOC_OBJ_L1CACHE, &Topology::l1_caches},
                            {CpuUnit::l2cache, HWLOC_OBJ_L2CACHE, &Topology::l2_caches},
                            {CpuUnit::l3cache, HWLOC_OBJ_L3CACHE, &Topology::l3_caches},
                            {CpuUnit::numa, HWLOC_OBJ_NUMANODE, &Topology::numa_nodes},
                            {CpuUnit::socket, HWLOC_OBJ_PACKAGE, &Topology::sockets}};

std::vector<CpuList> units_at(hwloc_topology_t topology, int depth, const CpuList& allowed) {
  std::vector<CpuList> units;
  for (hwloc_obj_t object = XRUN_LAZY(hwloc, hwloc_get_obj_by_depth)(topology, depth, 0);
       object != nullptr; object = object->next_cousin) {
    CpuList unit;
    for (const int cpu : allowed) {
      if (XRUN_LAZY(hwloc, hwloc_bitmap_isset)(object->cpuset, cpu) != 0) unit.push_back(cpu);
    }
    if (!unit.empty()) units.push_back(std::move(unit));
  }
  if (units.empty()) fail("--bind-to: hwloc knows none of the CPUs {}", fold_numbers(allowed));
  return units;
}

// A machine that has no such level, as some virtual ones, has the nearest above it stand in.
int depth_of(hwloc_topology_t topology, hwloc_obj_type_t type) {
  int depth = XRUN_LAZY(hwloc, hwloc_get_type_depth)(topology, type);
  if (depth != HWLOC_TYPE_DEPTH_UNKNOWN) return depth;
  depth = XRUN_LAZY(hwloc, hwloc_topology_get_depth)(topology) - 1;
  while (XRUN_LAZY(hwloc, hwloc_compare_types)(
             XRUN_LAZY(hwloc, hwloc_get_depth_type)(topology, depth), type) > 0)
    --depth;
  return depth;
}

// Memory with no CPUs of its own, such as a GPU's, repeats another node's or spans several.
std::vector<CpuList> innermost(const std::vector<CpuList>& nodes) {
  std::vector<CpuList> kept;
  for (const CpuList& node : nodes) {
    const auto lies_inside = [&](const CpuList& other) {
      return other != node && std::ranges::includes(node, other);
    };
    if (std::ranges::none_of(nodes, lies_inside) && std::ranges::count(kept, node) == 0) {
      kept.push_back(node);
    }
  }
  return kept;
}

Topology units_of(hwloc_topology_t topology, const CpuList& allowed) {
  Topology found;
  for (const Level& level : levels) {
    found.*level.units = units_at(topology, depth_of(topology, level.type), allowed);
  }
  found.numa_nodes = innermost(found.numa_nodes);
  return found;
}

}  // namespace

const std::vector<CpuList>& Topology::units(CpuUnit unit) const {
  const Level* level = std::ranges::find(levels, unit, &Level::unit);
  if (level == std::end(levels))
    fail("there is no unit of CPUs numbered {}", static_cast<int>(unit));
  return this->*level->units;
}

Topology Topology::cut_down_to(const CpuList& cpus) const {
  Topology smaller;
  for (const Level& level : levels) {
    for (const CpuList& unit : this->*level.units) {
      CpuList kept;
      std::ranges::set_intersection(unit, cpus, std::back_inserter(kept));
      if (!kept.empty()) (smaller.*level.units).push_back(std::move(kept));
    }
  }
  return smaller;
}

CpuList allowed_cpus() {
  CpuList cpus = read_cpu_mask();
  if (cpus.empty()) fail_with_errno("cannot read the CPU mask");
  return cpus;
}

OwnedTopology load_topology() {
  hwloc_topology_t topology = nullptr;
  if (XRUN_LAZY(hwloc, hwloc_topology_init)(&topology) != 0) fail_with_errno("hwloc cannot start");
  OwnedTopology owner(topology, XRUN_LAZY(hwloc, hwloc_topology_destroy));
  if (XRUN_LAZY(hwloc, hwloc_topology_load)(topology) != 0)
    fail_with_errno("hwloc cannot read the topology");
  return owner;
}

Topology read_topology(const CpuList& allowed) { return units_of(load_topology().get(), allowed); }

std::optional<Topology> described_topology() {
  if (std::getenv("HWLOC_XMLFILE") == nullptr && std::getenv("HWLOC_SYNTHETIC") == nullptr)
    return {};
  const OwnedTopology owner = load_topology();
  hwloc_topology_t topology = owner.get();
  if (XRUN_LAZY(hwloc, hwloc_topology_is_thissystem)(topology) != 0) return {};
  CpuList all;
  const int depth = depth_of(topology, HWLOC_OBJ_PU);
  for (hwloc_obj_t thread = XRUN_LAZY(hwloc, hwloc_get_obj_by_depth)(topology, depth, 0);
       thread != nullptr; thread = thread->next_cousin) {
    all.push_back(static_cast<int>(thread->os_index));
  }
  std::ranges::sort(all);
  return units_of(topology, all);
}

}  // namespace xrun
