#include "agent/binding/topology.hpp"

#include <hwloc.h>

#include <algorithm>
#include <memory>

#include "common/error.hpp"
#include "common/os/cpu_mask.hpp"
#include "common/os/lazy_library.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

using OwnedTopology = std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)>;

OwnedTopology load_topology() {
  hwloc_topology_t topology = nullptr;
  if (XRUN_LAZY(hwloc, hwloc_topology_init)(&topology) != 0) fail_with_errno("hwloc cannot start");
  OwnedTopology owner(topology, XRUN_LAZY(hwloc, hwloc_topology_destroy));
  if (XRUN_LAZY(hwloc, hwloc_topology_load)(topology) != 0)
    fail_with_errno("hwloc cannot read the topology");
  return owner;
}

// The logical numbers of the objects of that type that hold any of the CPUs.
std::vector<int> objects_touching(hwloc_topology_t topology, hwloc_obj_type_t type,
                                  const CpuList& cpus) {
  std::vector<int> numbers;
  const int depth = XRUN_LAZY(hwloc, hwloc_get_type_depth)(topology, type);
  for (hwloc_obj_t object = XRUN_LAZY(hwloc, hwloc_get_obj_by_depth)(topology, depth, 0);
       object != nullptr; object = object->next_cousin) {
    const auto is_inside = [&](int cpu) {
      return XRUN_LAZY(hwloc, hwloc_bitmap_isset)(object->cpuset, cpu) != 0;
    };
    if (std::ranges::any_of(cpus, is_inside))
      numbers.push_back(static_cast<int>(object->logical_index));
  }
  return numbers;
}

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

}  // namespace

CpuList allowed_cpus() {
  CpuList cpus = read_cpu_mask();
  if (cpus.empty()) fail_with_errno("cannot read the CPU mask");
  return cpus;
}

Topology read_topology(const CpuList& allowed) {
  const OwnedTopology owner = load_topology();
  hwloc_topology_t topology = owner.get();
  const auto units = [&](hwloc_obj_type_t type) {
    return units_at(topology, depth_of(topology, type), allowed);
  };
  return {.cores = units(HWLOC_OBJ_CORE),
          .sockets = units(HWLOC_OBJ_PACKAGE),
          .numa_nodes = innermost(units_at(topology, HWLOC_TYPE_DEPTH_NUMANODE, allowed))};
}

std::vector<std::string> locality_strings(const std::vector<CpuList>& lists) {
  static constexpr std::pair<const char*, hwloc_obj_type_t> levels[] = {
      {"SK", HWLOC_OBJ_PACKAGE}, {"L3", HWLOC_OBJ_L3CACHE}, {"L2", HWLOC_OBJ_L2CACHE},
      {"L1", HWLOC_OBJ_L1CACHE}, {"CR", HWLOC_OBJ_CORE},    {"HT", HWLOC_OBJ_PU},
      {"NM", HWLOC_OBJ_NUMANODE}};
  const OwnedTopology topology = load_topology();
  std::vector<std::string> strings;
  for (const CpuList& cpus : lists) {
    std::vector<std::string> parts;
    for (const auto& [tag, type] : levels) {
      const std::vector<int> numbers = objects_touching(topology.get(), type, cpus);
      if (!numbers.empty()) parts.push_back(tag + fold_numbers(numbers));
    }
    strings.push_back(join(parts, ":"));
  }
  return strings;
}

}  // namespace xrun
