#include "launcher/job/spawned_worlds.hpp"

#include <csignal>
#include <utility>

#include "common/error.hpp"
#include "common/rank_set.hpp"
#include "launcher/plan/shown_ranks.hpp"

namespace xrun {
namespace {

// A program that spawns again just after MPI_Comm_disconnect finds the old ranks still ending.
constexpr Duration time_for_slots_to_free = 10s;
// By then every query about its ranks has been closed.
constexpr Duration time_to_keep_ended_world = 15s;

}  // namespace

SpawnedWorlds::World::World(SpawnPlan planned, const RootEffects& effects,
                            std::shared_ptr<WorldFamily> family, StoreServer::ToNode to_node)
    : plan(std::move(planned.plan)),
      places(std::move(planned.places)),
      state(plan, plan.ranks.nodes(), effects, std::move(family)),
      store(std::move(to_node)) {}

SpawnedWorlds::SpawnedWorlds(Context context)
    : context_(std::move(context)),
      services_({.find_world = std::bind_front(&SpawnedWorlds::find_world, this),
                 .to_node = std::bind_front(&SpawnedWorlds::to_node, this),
                 .after = context_.root.after,
                 .say = context_.root.say,
                 .is_ending = [this] { return context_.first.ending(); }}) {}

bool SpawnedWorlds::receive(const Frame& frame) {
  if (frame.type == SpawnRequest::type) {
    take_request(decode<SpawnRequest>(frame));
  } else if (frame.type == Hold::type && slots_) {
    const int node = decode<Hold>(frame).node;
    check_node(context_.first.plan().ranks, node);
    if ((*slots_)[node].agent) (*slots_)[node].is_held = true;
    serve_requests();
  } else if (frame.type == SpawnFrame::type) {
    const auto message = decode<SpawnFrame>(frame);
    const auto world = worlds_.find(message.spawn);
    if (world != worlds_.end() && !receive(message.frame)) from_world(world->second, message.frame);
  } else {
    return services_.receive(frame);
  }
  return true;
}

std::vector<JobState*> SpawnedWorlds::states() {
  std::vector<JobState*> all;
  all.reserve(worlds_.size());
  for (auto& [spawn, world] : worlds_) all.push_back(&world.state);
  return all;
}

std::optional<WorldView> SpawnedWorlds::find_world(int spawn) {
  const auto found = worlds_.find(spawn);
  if (spawn != 0 && (found == worlds_.end() || found->second.nodes_left == 0)) return std::nullopt;
  JobState& state = spawn == 0 ? context_.first : found->second.state;
  return WorldView{state.plan(), state.collector().ended()};
}

void SpawnedWorlds::to_node(int spawn, int node, const Frame& frame) {
  if (spawn == 0) return context_.to_first_world(node, frame);
  const auto found = worlds_.find(spawn);
  if (found == worlds_.end()) return;
  check_node(found->second.plan.ranks, node);
  const AgentId agent = (*slots_)[found->second.places[node]].agent.value();
  context_.effects.to_agent({agent, spawn, encode(Routed{node, frame})});
}

void SpawnedWorlds::to_world(const World& world, const Frame& frame) {
  for (const int place : world.places)
    context_.effects.to_agent({(*slots_)[place].agent.value(), world.plan.launch.spawn, frame});
}

void SpawnedWorlds::take_request(SpawnRequest request) {
  if (context_.first.all_ranks_ended()) return;  // its rank has ended too, and the agents may have
  if (!slots_) make_roster();
  count_spawns(+1);
  queue_.push_back({std::move(request)});
  serve_requests();
}

void SpawnedWorlds::make_roster() {
  slots_.emplace(context_.options, context_.first.plan(), context_.idle_hosts);
  for (const auto& [rank, end] : context_.first.collector().ended()) free_first_worlds_slot(rank);
  context_.first.note_relatives();
  context_.root.broadcast(encode(Hold{true}));
}

// One at a time, so that they get slots in the order in which they came.
void SpawnedWorlds::serve_requests() {
  while (!queue_.empty() && !awaits_agents_ && !context_.first.ending()) {
    try {
      if (!try_to_serve(queue_.front())) return;
    } catch (const Error& error) {
      refuse(queue_.front().request, diagnostic_of(error));
      count_spawns(-1);
    }
    queue_.pop_front();
    ++requests_served_;
  }
}

// False if it has to wait.
bool SpawnedWorlds::try_to_serve(Waiting& waiting) {
  if (!waiting.order) waiting.order = read_order(waiting.request);
  const SpawnOrder& order = *waiting.order;
  const std::optional<std::vector<int>> places = slots_->place(order.slots);
  if (!places) {
    if (waiting.has_waited || !slots_->would_fit_without_spawned_ranks(order.slots))
      refuse_input("{}", slots_->explain_lack_of_slots(order.slots));
    wait_for_slots(waiting);
    return false;
  }
  std::set<int> bare;
  for (const int place : *places) {
    const SlotTable::Entry& entry = (*slots_)[place];
    if (entry.agent && !entry.is_held) return false;  // it is about to say so, or to end
    if (!entry.agent) bare.insert(place);
  }
  if (!bare.empty()) {
    start_agents({bare.begin(), bare.end()});
    return false;
  }
  launch(std::move(waiting.request),
         plan_spawn(context_.first.plan(), ++last_spawn_, order, *places, *slots_));
  return true;
}

SpawnOrder SpawnedWorlds::read_order(const SpawnRequest& request) {
  const MpiCaller& caller = request.caller;
  const std::optional<WorldView> world = find_world(caller.spawn);
  if (!world) refuse_input("that rank has ended");
  check_rank(world->plan.ranks, caller.rank);
  const int node = world->plan.ranks.node_of(caller.rank);
  const SpawnParent parent{world->plan, caller.rank,
                           caller.spawn == 0 ? node : worlds_.at(caller.spawn).places[node]};
  SpawnOrder order =
      read_spawn_request(request, parent, *slots_, context_.options.placement.map_by);
  for (const std::string& remark : order.remarks) {
    if (remarks_.insert(remark).second) context_.root.say(remark);
  }
  return order;
}

void SpawnedWorlds::wait_for_slots(Waiting& waiting) {
  if (std::exchange(waiting.waits_for_slots, true)) return;
  context_.root.after(time_for_slots_to_free, [this, served = requests_served_] {
    if (served != requests_served_) return;
    queue_.front().has_waited = true;
    serve_requests();
  });
}

void SpawnedWorlds::start_agents(const std::vector<int>& places) {
  std::vector<Host> hosts;
  hosts.reserve(places.size());
  for (const int place : places) hosts.push_back((*slots_)[place].host);
  awaits_agents_ = true;
  context_.effects.start_agents(context_.first.plan(), hosts, [=, this](const NewAgents& result) {
    awaits_agents_ = false;
    SlotTable& slots = *slots_;
    if (result.failure) {
      refuse(queue_.front().request, *result.failure);
      count_spawns(-1);
      queue_.pop_front();
      ++requests_served_;
      return serve_requests();
    }
    for (size_t i = 0; i < places.size(); ++i) {
      slots[places[i]].agent = result.agents[i];
      slots[places[i]].is_held = true;
      slots[places[i]].address = result.addresses[i];
    }
    // A job that began on one host has known it only by loopback.
    for (int place = 0; place < context_.first.plan().ranks.nodes(); ++place) {
      NodeAddress& address = slots[place].address;
      if (!address.address.is_loopback() || !result.address_of_first_host) continue;
      address = *result.address_of_first_host;
      address.host = slots[place].host.name;
      check_interface(queue_.front().request, address);
    }
    serve_requests();
  });
}

// The agent had to guess it.
void SpawnedWorlds::check_interface(const SpawnRequest& request, const NodeAddress& proved) const {
  if (request.interface.empty() || request.interface == proved.interface ||
      proved.address.is_loopback())
    return;
  context_.root.say(fmt::format(
      "Open MPI on {} was started on {}, but the spawned ranks' hosts use its {}; if they cannot "
      "connect, name that network with --nic",
      proved.host, request.interface, proved.interface));
}

void SpawnedWorlds::launch(SpawnRequest request, SpawnPlan&& planned) {
  const int spawn = planned.plan.launch.spawn;
  choose_shown_ranks(context_.options, planned.plan.ranks, planned.plan.launch);
  RootEffects effects = context_.root;
  effects.after = context_.make_timers();
  effects.broadcast = std::bind_front(&SpawnedWorlds::from_state, this, spawn);
  World& world = worlds_
                     .try_emplace(spawn, std::move(planned), effects, context_.family,
                                  std::bind_front(&SpawnedWorlds::to_node, this, spawn))
                     .first->second;
  const Plan& plan = world.plan;
  for (int rank = 0; rank < plan.ranks.size(); ++rank) {
    slots_->take_slot(world.places[plan.ranks.node_of(rank)]);
    world.ranks_with_slots.insert(rank);
  }
  if (plan.launch.verbose) {
    context_.root.say(fmt::format("spawn {}: {} starts {} on {}", spawn,
                                  services_.name_rank({request.caller.rank, request.caller.spawn}),
                                  describe(request),
                                  plan.name_nodes(RankSet::all(plan.ranks.nodes()).list())));
  }
  world.unanswered = std::move(request);
  world.state.note_relatives();
  // The parent waits for MPI_Init, so a rank that never calls it is named like a late one.
  world.state.from_tree(encode(FenceOpened{{Scope::of_mpi(plan.launch.attempt, 0)}}));
  context_.effects.on_spawn(plan);
  for (int node = 0; node < plan.ranks.nodes(); ++node) {
    context_.effects.to_agent({(*slots_)[world.places[node]].agent.value(), spawn,
                               encode(SpawnLaunch{node, context_.effects.job_id, plan.launch})});
  }
}

void SpawnedWorlds::refuse(const SpawnRequest& request, const Diagnostic& reason) {
  if (context_.first.ending()) return;
  context_.root.say({fmt::format("{} cannot spawn {}: {}",
                                 services_.name_rank({request.caller.rank, request.caller.spawn}),
                                 describe(request), reason.text),
                     reason.cause});
  services_.reply({request.caller, MpiReply::Outcome::failed});
}

void SpawnedWorlds::from_world(World& world, const Frame& frame) {
  if (frame.type == SubtreeDone::type) {
    if (--world.nodes_left == 0) finish(world);
  } else if (frame.type == Failure::type) {
    const auto failure = decode<Failure>(frame);
    // That agent's spawner may never return, and then no world there can start or end.
    if (failure.status == exit_status::deadline && !failure.culprit)
      return context_.take_failure(context_.first, frame);
    if (world.unanswered && !failure.culprit && !context_.first.ending())
      return abandon(world, failure);
    if (!world.is_abandoned) context_.take_failure(world.state, frame);
  } else if (!world.store.receive(frame)) {
    world.state.from_tree(frame);
    if (frame.type != RankEnded::type) return;
    free_slot(world, decode<RankEnded>(frame).rank);
    serve_requests();
  }
}

// What a world's JobState sends to all of its agents.
void SpawnedWorlds::from_state(int spawn, const Frame& frame) {
  if (frame.type == Stop::type)
    return context_.root.broadcast(encode(Stop{decode<Stop>(frame).signal}));
  World& world = worlds_.at(spawn);
  to_world(world, frame);
  if (!world.unanswered || frame.type != FenceRelease::type) return;
  if (!decode<FenceRelease>(frame).fence.scope.is_mpi()) return;
  services_.reply({.caller = std::exchange(world.unanswered, {})->caller,
                   .source = {0, spawn},
                   .worlds = {layout_of(world.plan.launch)}});
}

void SpawnedWorlds::free_slot(World& world, int rank) {
  if (world.ranks_with_slots.erase(rank) > 0)
    slots_->free_slot(world.places[world.plan.ranks.node_of(rank)], true);
}

void SpawnedWorlds::free_first_worlds_slot(int rank) {
  const int node = context_.first.plan().ranks.node_of(rank);
  slots_->free_slot(node, false);
  SlotTable::Entry& entry = (*slots_)[node];
  if (entry.ranks == 0 && !entry.is_held) entry.agent.reset();  // it may have left
}

void SpawnedWorlds::first_worlds_rank_ended(int rank) {
  if (!slots_) return;
  free_first_worlds_slot(rank);
  serve_requests();
  count_spawns(0);
}

// The parent may be able to do without them.
void SpawnedWorlds::abandon(World& world, const Failure& failure) {
  world.is_abandoned = true;
  world.state.abandon();
  to_world(world, encode(Stop{SIGKILL}));
  refuse(*std::exchange(world.unanswered, {}), {failure.text, failure.cause});
}

void SpawnedWorlds::finish(World& world) {
  for (int rank = 0; rank < world.plan.ranks.size(); ++rank) free_slot(world, rank);
  world.state.settle();
  serve_requests();
  count_spawns(-1);
  context_.root.after(time_to_keep_ended_world, [this, spawn = world.plan.launch.spawn] {
    if (!context_.first.ending()) worlds_.erase(spawn);
  });
}

void SpawnedWorlds::count_spawns(int change) {
  context_.family->spawns_under_way += change;
  if (context_.first.all_ranks_ended()) context_.root.broadcast(encode(Hold{false}));
}

}  // namespace xrun
