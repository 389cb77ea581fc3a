#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "scheduler_adapters/host.hpp"

namespace xrun {

// Refuses anything but a whole number from 0 to max_slots_per_host.
int parse_slot_count(std::string_view text);

// Gathers hosts in order of first appearance and sums their slots. Every host of every allocation
// passes through here, and has its names and the limits checked.
class HostTally {
 public:
  // Case does not tell hosts apart, and the first spelling is kept.
  void add(std::string_view name, int slots, std::string_view user = {});

  // Leaves out hosts with no slots. Refuses, naming `origin`, when none is left.
  std::vector<Host> finish(std::string_view origin) &&;

 private:
  std::vector<Host> hosts_;
  std::unordered_map<std::string, size_t> index_by_lower_name_;
  int total_slots_ = 0;
  int mentions_ = 0;
};

}  // namespace xrun
