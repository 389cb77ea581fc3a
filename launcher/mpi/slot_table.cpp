#include "launcher/mpi/slot_table.hpp"

#include <algorithm>
#include <climits>
#include <cstdint>
#include <numeric>
#include <set>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/net/socket.hpp"
#include "common/os/cpu_mask.hpp"
#include "common/text/text.hpp"
#include "launcher/plan/slots.hpp"
#include "scheduler_adapters/hosts/host_index.hpp"

namespace xrun {
namespace {

// Then nobody has said how many ranks fit, and -np takes any number too.
bool has_no_host_list(const Options& options, const Plan& plan) {
  if (options.torchrun.stays_here) return true;
  return !options.host_list && !options.hostfile && !options.placement.rank_file &&
         !options.has_hosts_for_one_program() && plan.scheduler == Scheduler::none;
}

int total_ranks(const std::vector<SlotRequest>& requests) {
  int total = 0;
  for (const SlotRequest& request : requests) total += request.ranks;
  return total;
}

}  // namespace

int universe_size(const Options& options, const Plan& plan) {
  if (options.universe_size) return *options.universe_size;
  int64_t slots = count_slots(plan.allocation.hosts);
  if (has_no_host_list(options, plan)) slots = std::ssize(read_cpu_mask());
  return static_cast<int>(std::clamp<int64_t>(slots, plan.ranks.size(), max_ranks));
}

std::vector<Host> idle_hosts(const Plan& plan) {
  if (plan.may_grow) return {};  // they are there to grow on
  const std::vector<Host>& all = plan.allocation.hosts;
  return {all.begin() + std::min(std::ssize(all), std::ssize(plan.nodes)), all.end()};
}

SlotTable::SlotTable(const Options& options, const Plan& plan, const std::vector<Host>& idle)
    : options_(options),
      source_(plan.allocation.source),
      is_unlimited_(options.placement.oversubscribe || options.placement.wrap ||
                    has_no_host_list(options, plan)),
      has_members_(!plan.commands.empty()) {
  for (int node = 0; node < plan.ranks.nodes(); ++node) {
    entries_.push_back({.host = plan.nodes[node],
                        .is_here = plan.is_here[node],
                        .agent = plan.launch.agent_of(node),
                        .address = plan.launch.nodes.at(node),
                        .ranks = plan.ranks.local_size(node)});
  }
  for (const Host& host : idle) entries_.push_back({host});
}

int SlotTable::find(std::string_view name) const {
  auto found = std::ranges::find_if(
      entries_, [&](const Entry& entry) { return same_host(entry.host.name, name); });
  // MPI_Get_processor_name gives that, whatever the list calls this machine.
  if (found == entries_.end() && same_host(name, this_host_name()))
    found = std::ranges::find_if(entries_, &Entry::is_here);
  if (found == entries_.end()) refuse_input("{} is not a host of {}", quote(name), source_);
  return static_cast<int>(found - entries_.begin());
}

std::optional<std::vector<int>> SlotTable::place(const std::vector<SlotRequest>& requests) const {
  std::vector<int> used(size());
  std::ranges::transform(entries_, used.begin(), &Entry::ranks);
  return place(requests, std::move(used));
}

bool SlotTable::would_fit_without_spawned_ranks(const std::vector<SlotRequest>& requests) const {
  std::vector<int> used(size());
  std::ranges::transform(entries_, used.begin(),
                         [](const Entry& entry) { return entry.ranks - entry.spawned_ranks; });
  return place(requests, std::move(used)).has_value();
}

std::optional<std::vector<int>> SlotTable::place(const std::vector<SlotRequest>& requests,
                                                 std::vector<int> used) const {
  const int64_t running = std::accumulate(used.begin(), used.end(), int64_t{0});
  const bool may_overfill =
      is_unlimited_ || running + total_ranks(requests) <= options_.universe_size.value_or(0);
  std::vector<int> places;
  for (const SlotRequest& request : requests) {
    int left = request.ranks;
    // False if the round placed nothing.
    const auto go_round = [&](bool overfills) {
      const int before = left;
      for (const auto& [place, turn] : request.turns) {
        if (has_left(entries_[place])) continue;
        const Host& host = entries_[place].host;
        const int surplus = turn == INT_MAX ? 1 : turn;
        const bool takes_surplus = overfills && (may_overfill || !host.is_counted);
        const int room = takes_surplus ? surplus : host.slots - used[place];
        const int taken = std::clamp(room, 0, std::min(turn, left));
        places.insert(places.end(), taken, place);
        used[place] += taken;
        left -= taken;
      }
      return left < before;
    };
    if (request.is_one_round) {
      go_round(true);
    } else {
      while (left > 0 && go_round(false)) continue;
      while (left > 0 && go_round(true)) continue;
    }
    if (left > 0) return std::nullopt;
  }
  return places;
}

std::string SlotTable::explain_lack_of_slots(const std::vector<SlotRequest>& requests) const {
  std::set<int> places;
  for (const SlotRequest& request : requests) {
    for (const auto& [place, turn] : request.turns) places.insert(place);
  }
  int64_t free = 0;
  bool has_no_limit = is_unlimited_;
  std::vector<std::string> hosts;
  std::vector<std::string> gone;
  for (const int place : places) {
    const Entry& entry = entries_[place];
    free += std::max(0, entry.host.slots - entry.ranks);
    has_no_limit = has_no_limit || !entry.host.is_counted;
    hosts.push_back(entry.host.name);
    if (has_left(entry)) gone.push_back(entry.host.name);
  }
  if (!gone.empty()) {
    return fmt::format("the xrun on {} takes no more ranks, since its own have ended",
                       list_some(gone));
  }
  if (has_no_limit || free >= total_ranks(requests))
    return fmt::format("they do not fit on {} in the way that the info keys ask", list_some(hosts));
  return fmt::format("{} has {} on {}; give more slots, or add --oversubscribe", source_,
                     free == 0 ? "no free slot" : "only " + count_of(free, "free slot"),
                     list_some(hosts));
}

void SlotTable::take_slot(int place) {
  ++entries_[place].ranks;
  ++entries_[place].spawned_ranks;
}

void SlotTable::free_slot(int place, bool was_spawned) {
  --entries_[place].ranks;
  if (was_spawned) --entries_[place].spawned_ranks;
}

}  // namespace xrun
