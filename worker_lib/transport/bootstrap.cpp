#include "worker_lib/transport/bootstrap.hpp"

#include <poll.h>

#include <set>

#include "common/error.hpp"
#include "common/os/random.hpp"
#include "common/text/text.hpp"

namespace xrun::worker {
namespace {

constexpr size_t token_bytes = 16;

RankMap dissolve(const RankMap& map, const std::set<int>& groups) {
  std::vector<int> group_of_rank(map.size());
  int last = -1;
  for (const int rank : map.ranks_by_node()) {
    if (map.local_rank(rank) == 0 || groups.contains(map.node_of(rank))) ++last;
    group_of_rank[rank] = last;
  }
  return RankMap(std::move(group_of_rank));
}

}  // namespace

Bootstrap::Bootstrap(const World& world, const Place& place, const Watchdog& watchdog,
                     Switchboard& switchboard, size_t segment_override)
    : world_(world), place_(place), watchdog_(watchdog), rendezvous_(*world.rendezvous) {
  if (place.rank == 0) {
    rendezvous_.put(key("token"), random_bytes(token_bytes));
    rendezvous_.put(key("segment"), to_bytes(uint64_t{segment_override}));
  }
  if (place.local_rank == 0 && place.local_size() > 1) {
    try {
      const std::string name = "xrun-memory-" + random_hex(24);
      local_listener_ = listen_local(name);
      rendezvous_.put(key("memory", place.node), name);
    } catch (const Error& error) {
      local_listener_problem_ = error.what();
    }
  }
  if (place.local_rank == 0) publish_address(switchboard);
  rendezvous_.fence();
  // Only now, so that a short range of ports goes to the leaders. agree_on_memory has the fence.
  if (place.local_rank != 0) publish_address(switchboard);
  token_ = fetch(key("token"));
  switchboard.open(token_, key("address/"), from_bytes<uint64_t>(fetch(key("segment"))));
}

void Bootstrap::publish_address(Switchboard& switchboard) {
  rendezvous_.put(key("address", place_.rank), switchboard.listen(place_));
}

// Each try has more groups than the last, and so keys of its own.
std::string Bootstrap::key(std::string_view name, std::optional<int> group) const {
  const int added = place_.nodes() - world_.nodes();
  return fmt::format("libxrun{}/{}{}", added > 0 ? fmt::format("+{}", added) : "", name,
                     group ? fmt::format("/{}", *group) : "");
}

std::string Bootstrap::fetch(const std::string& name) {
  std::optional<std::string> value = rendezvous_.get(name);
  if (!value) fail("no rank published {}", name);
  return std::move(*value);
}

void Bootstrap::share_memory(size_t bytes, Fd& memory) {
  if (place_.local_size() == 1) return;
  if (place_.local_rank == 0) {
    Fd listener = std::move(local_listener_);  // if it closes, the others stop waiting
    if (!listener) throw NoSharedMemory(local_listener_problem_);
    memory = make_shared_memory(bytes);
    memory_server_.emplace(std::move(listener), memory.get(), token_);
    return;
  }
  const std::optional<std::string> name = rendezvous_.get(key("memory", place_.node));
  if (!name) throw NoSharedMemory("the node's first rank offers none");
  const Fd socket = ask_for_memory(*name, token_);
  await_socket(watchdog_, socket.get(), POLLIN, place_.leader_of(place_.node));
  memory = take_memory(socket.get());
}

std::optional<RankMap> Bootstrap::agree_on_memory(const std::optional<std::string>& problem) {
  if (place_.nodes() == place_.size()) return std::nullopt;
  if (problem) {
    rendezvous_.put(key("unshared"), "");
    rendezvous_.put(key(place_.local_rank == 0 ? "leaders-problem" : "problem", place_.node),
                    fmt::format("{}: {}", world_.name_of(world_.rank), *problem));
  }
  rendezvous_.fence();
  memory_server_.reset();
  if (!rendezvous_.get(key("unshared"))) return std::nullopt;

  std::set<int> groups;
  std::vector<std::string> hosts;
  std::string reason;
  for (int group = 0; group < place_.nodes(); ++group) {
    // The others' problems may merely follow from the leader's.
    std::optional<std::string> reported = rendezvous_.get(key("leaders-problem", group));
    if (!reported) reported = rendezvous_.get(key("problem", group));
    if (!reported) continue;
    groups.insert(group);
    hosts.push_back(world_.host_of(place_.leader_of(group)));
    if (reason.empty()) reason = *reported;
  }
  if (place_.rank == 0) {
    rendezvous_.notify("shared memory",
                       fmt::format("the ranks on {} cannot share memory, and use TCP, which is "
                                   "slower ({})",
                                   list_some(hosts), reason));
  }
  return dissolve(place_.map, groups);
}

}  // namespace xrun::worker
