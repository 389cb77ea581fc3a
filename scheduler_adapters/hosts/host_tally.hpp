#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "scheduler_adapters/hosts/host.hpp"

namespace xrun {

// Refuses anything but a whole number from 0 to max_slots_per_host.
int parse_slot_count(std::string_view text);

// Gathers hosts in order of first appearance and sums their slots. Every host of every allocation
// passes through here, and has its names and the limits checked.
class HostTally {
 public:
  // Case does not tell hosts apart, and the first spelling is kept.
  void add(std::string_view name, int slots, std::string_view user = {}, int port = 0);
  // It gets one slot. A list that repeats such a host counts by repeating, so all its hosts have
  // counts.
  void add_uncounted(std::string_view name, std::string_view user, int port);

  bool has_slots() const { return total_slots_ > 0; }
  // Leaves out hosts with no slots. Refuses, naming `origin`, when none is left.
  std::vector<Host> finish(std::string_view origin) &&;

 private:
  struct Bucket {
    uint32_t hash = 0;
    int host = -1;  // an index into hosts_, or -1 when free
  };

  Host& add_slots(std::string_view name, int slots, std::string_view user, int port);
  Host& find_or_insert(std::string_view name);
  void grow_buckets();

  std::vector<Host> hosts_;
  // Open addressing, at most half full: with a million hosts, std::unordered_map's nodes cost more
  // than all the parsing.
  std::vector<Bucket> buckets_ = std::vector<Bucket>(16);
  int total_slots_ = 0;
  int mentions_ = 0;
  bool counts_by_repeating_ = false;
};

}  // namespace xrun
