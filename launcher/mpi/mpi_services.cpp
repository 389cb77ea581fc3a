#include "launcher/mpi/mpi_services.hpp"

#include <optional>
#include <utility>
#include <vector>

#include "common/text/text.hpp"
#include "rendezvous/protocol/wait_report.hpp"

namespace xrun {
namespace {

// Also the time in which a rank that failed is blamed, before its peers get errors of their own.
constexpr Duration time_between_checks = 2s;
constexpr Duration warn_after = 60s;
// The fence does not say which.
constexpr const char* fence_calls =
    "MPI_Comm_connect, MPI_Comm_disconnect or the making of a communicator";

}  // namespace

MpiServices::MpiServices(Effects effects)
    : effects_(std::move(effects)),
      names_(std::bind_front(&MpiServices::reply, this)),
      fences_(effects_.find_world, std::bind_front(&MpiServices::reply, this)) {}

bool MpiServices::receive(const Frame& frame) {
  switch (frame.type) {
    case NameRequest::type: take_name_request(decode<NameRequest>(frame)); break;
    case SubsetFence::type: fences_.arrive(decode<SubsetFence>(frame)); break;
    case ModexRequest::type: forward(decode<ModexRequest>(frame)); break;
    case MpiReply::type: pass_data_on(decode<MpiReply>(frame)); break;
    default: return false;
  }
  keep_watch();
  return true;
}

void MpiServices::reply(const MpiReply& reply) const {
  effects_.to_node(reply.caller.spawn, reply.caller.node, encode(reply));
}

std::string MpiServices::name_rank(RankId rank) const {
  const std::optional<WorldView> world = effects_.find_world(rank.spawn);
  if (!world) return name_ranks({rank.rank}, {}, std::string::npos, rank.spawn);
  check_rank(world->plan.ranks, rank.rank);
  return world->plan.name_ranks({rank.rank});
}

void MpiServices::take_name_request(NameRequest request) {
  const Lookup lookup{{request.caller.rank, request.caller.spawn}, request.timeout};
  if (const auto number = names_.apply(std::move(request))) lookups_[*number] = lookup;
}

void MpiServices::forward(const ModexRequest& request) const {
  const auto [rank, spawn] = request.owner;
  const std::optional<WorldView> world = effects_.find_world(spawn);
  if (!world || rank < 0 || rank >= world->plan.ranks.size())
    return reply({request.caller, MpiReply::Outcome::not_found});
  effects_.to_node(spawn, world->plan.ranks.node_of(rank), encode(request));
}

// A rank can hear of another world from a third, so its server may not know that world yet.
void MpiServices::pass_data_on(MpiReply data) const {
  const std::optional<WorldView> world = effects_.find_world(data.source.spawn);
  if (world && data.source.spawn != data.caller.spawn)
    data.worlds.push_back(layout_of(world->plan.launch));
  reply(data);
}

void MpiServices::keep_watch() {
  if ((fences_.empty() && lookups_.empty()) || std::exchange(is_watching_, true)) return;
  effects_.after(time_between_checks, [this] {
    if (effects_.is_ending()) return;
    age_lookups();
    age_fences();
    is_watching_ = false;
    keep_watch();
  });
}

void MpiServices::age_fences() {
  for (const RankId& rank : fences_.fail_deserted())
    effects_.say(describe_departure(name_rank(rank), fence_calls));
  const std::vector<RankId> awaited = fences_.age(time_between_checks, warn_after);
  if (awaited.empty() || std::exchange(has_warned_of_fence_, true)) return;
  // A node's server speaks only when all of its members have come.
  std::vector<std::string> names;
  names.reserve(awaited.size());
  for (const RankId& rank : awaited) names.push_back(name_rank(rank));
  const WaitReport wait{.awaited = (names.size() > 1 ? "one or more of " : "") + list_some(names),
                        .until = WaitReport::Until::it_finishes,
                        .call = fence_calls,
                        .waited = warn_after};
  effects_.say({wait.as_warning(), Cause::still_waiting});
}

void MpiServices::age_lookups() {
  std::erase_if(lookups_, [this](const auto& each) { return !names_.is_waiting(each.first); });
  for (auto& [number, lookup] : lookups_) {
    if (lookup.timeout > 0s && lookup.waited >= lookup.timeout) names_.time_out(number);
    if (lookup.waited >= warn_after && !std::exchange(has_warned_of_lookup_, true)) {
      const WaitReport wait{.awaited = "the other side",
                            .until = WaitReport::Until::it_finishes,
                            .call = "MPI_Comm_connect or MPI_Comm_accept",
                            .detail = "Open MPI's ranks can connect only within one xrun job",
                            .waited = warn_after,
                            .waiter = name_rank(lookup.caller)};
      effects_.say({wait.as_warning(), Cause::still_waiting});
    }
    lookup.waited += time_between_checks;
  }
}

}  // namespace xrun
