#include "agent/binding/topology.hpp"

#include <hwloc.h>

#include <algorithm>

#include "common/os/lazy_library.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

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

}  // namespace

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
