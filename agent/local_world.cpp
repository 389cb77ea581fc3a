#include "agent/local_world.hpp"

#include <algorithm>
#include <cerrno>
#include <span>
#include <utility>

#include "agent/binding/cpu_binding.hpp"
#include "agent/binding/gpus.hpp"
#include "agent/binding/rank_binding.hpp"
#include "agent/frontends/frameworks/front_ends.hpp"
#include "agent/frontends/frameworks/rank_hooks.hpp"
#include "agent/frontends/frameworks/torchrun_habits.hpp"
#include "agent/frontends/mpi/mpi_front_end.hpp"
#include "agent/frontends/mpi/mpi_variables.hpp"
#include "agent/rank_environment.hpp"
#include "agent/spawned_ranks.hpp"
#include "common/error.hpp"
#include "common/net/interfaces.hpp"
#include "rendezvous/net/address_choice.hpp"

namespace xrun {

LocalWorld::LocalWorld(Context context, Assignment assignment, Launch launch)
    : context_(std::move(context)),
      assignment_(std::move(assignment)),
      launch_(std::move(launch)),
      map_(RankMap::from_blocks(launch_.rank_map)),
      slots_(
          choose_slots(launch_, assignment_.gpus, context_.slots_in_use, map_.local_size(node()))),
      oversubscribed_(std::ssize(slots_) + std::ssize(context_.slots_in_use) > usable_cpu_count()),
      timers_(context_.loop),
      relay_(context_.agent, context_.children,
             {context_.to_parent, std::bind_front(&TimerSet::after, &timers_)}),
      debuggers_({.loop = context_.loop,
                  .host = assignment_.host,
                  .to_keyboard = context_.to_keyboard,
                  .is_running = [this](int rank) { return is_running(rank); },
                  .drain_output = context_.drain_output,
                  .say = [this](const Notice& notice) { context_.to_parent(encode(notice)); }},
                 assignment_.agent, launch_.spawn) {
  open_sockets();
  if (launch_.input_rank && map_.node_of(*launch_.input_rank) == node()) {
    input_.emplace(context_.loop, [this] { context_.to_parent(encode(InputWanted{})); });
  }
  plans_ = plan_ranks();
  inspector_.emplace(
      Inspector::Context{
          .loop = context_.loop,
          .launch = launch_,
          .job_id = context_.job_id,
          .socket_name = server_->socket_name(),
          .job_size = map_.size(),
          .node = node(),
          .phase_of = [this](int rank) { return server_->rendezvous().phase_of(rank); },
          .libxrun_clients = [this] { return server_->client_processes(); },
          .to_parent = context_.to_parent,
          .on_alarm = [this] { relay_.raise_alarm(); },
          .on_debugger = std::bind_front(&Debuggers::admit, &debuggers_),
          .on_stopped_by_tracer = std::bind_front(&Debuggers::note_stop_by_tracer, &debuggers_),
          .is_in_debugger = std::bind_front(&Debuggers::has_stopped, &debuggers_)},
      plans_);
}

void LocalWorld::from_parent(const Frame& frame) {
  if (frame.type == StatusQuery::type) return inspector_->answer(decode<StatusQuery>(frame));
  if (frame.type == CallQuery::type) {
    const auto query = decode<CallQuery>(frame);
    relay_.begin(query);
    return inspector_->answer(query, std::bind_front(&CallRelay::answer, &relay_, query.id));
  }
  if (debuggers_.from_keyboard(frame)) return;
  if (!server_->rendezvous().from_parent(frame)) reject_unexpected(frame);
}

void LocalWorld::deliver(const Frame& frame) {
  if (server_->deliver(frame)) return;
  for (const auto& front_end : front_ends_) {
    if (front_end->receive(frame)) return;
  }
  reject_unexpected(frame);
}

void LocalWorld::feed_input(std::string bytes) {
  if (input_) input_->feed(std::move(bytes));
}

void LocalWorld::pause_deadlines(bool pauses) {
  server_->rendezvous().sessions().pause_deadlines(pauses);
  inspector_->pause_deadlines(pauses);
}

void LocalWorld::open_sockets() {
  const std::span<const int> own_ranks = map_.ranks_on(node());
  Welcome welcome{.scope = {.attempt = launch_.attempt},
                  .rank_map = launch_.rank_map,
                  .nodes = launch_.nodes,
                  .ports = context_.ticket.ports,
                  .cores_to_spare = !oversubscribed_,
                  .init_timeout = launch_.init_timeout,
                  .stall_timeout = launch_.stall_timeout};
  server_.emplace(
      context_.loop, std::move(welcome), node(),
      std::vector<int>(own_ranks.begin(), own_ranks.end()), context_.children,
      [this](const Frame& frame) {
        frame.type == CallAlarm::type ? relay_.raise_alarm() : context_.to_parent(frame);
      },
      [this](int rank) { inspector_->rank_joined(rank); },
      [this] { report(exit_status::own_failure, "cannot accept a rank: " + errno_text(EMFILE)); });
  // MPI's complaints about peers that xrun is ending would come last, and name a victim.
  const auto to_parent = [this](const Frame& frame) {
    if (frame.type != Notice::type || !context_.is_stopping) context_.to_parent(frame);
  };
  const FrontEnd::Context context{context_.loop,   launch_,   map_,  node(),
                                  context_.job_id, to_parent, slots_};
  front_ends_.push_back(make_mpi_front_end(context, server_->rendezvous().mpi_fences()));
  add_framework_front_ends(context, front_ends_);
}

std::vector<RankPlan> LocalWorld::plan_ranks() {
  const RankEnvironment environments(context_.environment, launch_, map_, assignment_,
                                     context_.job_id, server_->socket_name());
  std::vector<RankPlan> plans;
  for (const int rank : map_.ranks_on(node())) {
    const Program& program = launch_.programs[program_of(launch_.programs, rank)];
    plans.push_back({.rank = rank,
                     .process = {.argv = program.argv,
                                 .environment = environments.of(rank, slots_[plans.size()]),
                                 .directory = launch_.directory},
                     .takes_input = launch_.input_rank == rank});
    apply_own_settings(program, plans.back().process);
    plans.back().output = plan_output(launch_, rank, map_.local_rank(rank), context_.window);
    follow_torchrun(launch_, map_, rank, plans.back().process);
    for (const auto& front_end : front_ends_)
      front_end->describe(rank, plans.back().process.environment);
  }
  return plans;
}

void LocalWorld::start(LocalRanks& ranks) {
  const auto token = std::make_shared<char>();
  spawners_task_ = token;
  ranks.start(
      launch_.spawn, std::move(plans_),
      [this, token](std::vector<RankPlan>& plans) { return prepare(plans); },
      launch_.start_timeout);
}

// Runs on the spawner thread.
std::vector<Diagnostic> LocalWorld::prepare(std::vector<RankPlan>& plans) {
  const NodeAddress& here = launch_.nodes[node()];
  if (launch_.serves_mpi) {
    const bool is_guess = context_.has_unproved_interface;
    const bool is_alone = map_.nodes() == 1 && (launch_.spawn == 0 || here.address.is_loopback());
    add_mpi_defaults({is_guess ? likeliest_interface(list_interfaces()) : here.interface,
                      is_guess || is_alone, oversubscribed_},
                     plans);
  }
  if (launch_.spawn > 0) search_own_paths(launch_, plans);
  const std::vector<std::string> unwatched = add_hooks(launch_, plans);
  const std::vector<std::string> lines =
      launch_.spawn == 0
          ? finish_binding(launch_, here, assignment_.gpus, plans)
          : bind_in_slots(launch_, here, assignment_.gpus, context_.slots_in_use, slots_, plans);
  std::vector<Diagnostic> notices(lines.begin(), lines.end());
  notices.insert(notices.end(), unwatched.begin(), unwatched.end());
  allow_for_containers(launch_.serves_mpi, map_.size(), plans, notices);
  tell_front_ends(plans);
  if (context_.ticket.check_gpus) check_gpus(assignment_.gpus, launch_.attempt, notices);
  return notices;
}

// Runs on the spawner thread.
void LocalWorld::tell_front_ends(const std::vector<RankPlan>& plans) {
  std::vector<CpuList> cpus;
  cpus.reserve(plans.size());
  for (const RankPlan& plan : plans) cpus.push_back(plan.process.cpus);
  if (std::ranges::all_of(cpus, &CpuList::empty)) cpus.clear();
  context_.loop.post([this, cpus = std::move(cpus), first = plans.front().process.environment] {
    for (const auto& front_end : front_ends_) front_end->ranks_prepared(cpus, first);
  });
}

void LocalWorld::rank_started(int rank, pid_t pid, Fd input) {
  running_.insert(rank);
  inspector_->rank_started(rank, pid);
  if (input) debuggers_.note_input(input.get());
  if (input) input_->connect(std::move(input));
}

bool LocalWorld::rank_wrote(int rank, Stream stream, std::string_view bytes) {
  inspector_->rank_wrote(rank, stream, bytes);
  return !(launch_.streams.drops_hidden_output && launch_.streams.hides(rank));
}

void LocalWorld::rank_ended(int rank, ProcessEnd end) {
  running_.erase(rank);
  debuggers_.rank_ended(rank);
  inspector_->rank_ended(rank, end);
  for (const auto& each : front_ends_) each->rank_ended(rank);
  context_.to_parent(encode(RankEnded{rank, end}));
}

void LocalWorld::report(int status, const Diagnostic& message) const {
  context_.to_parent(encode(Failure{
      .status = status, .text = assignment_.host + ": " + message.text, .cause = message.cause}));
}

// A rank may call before the spawner has told of its start.
bool LocalWorld::is_running(int rank) const {
  return is_starting_ ? std::ranges::count(map_.ranks_on(node()), rank) > 0
                      : running_.contains(rank);
}

std::set<int> LocalWorld::slots_in_use() const {
  std::set<int> slots;
  for (const int rank : map_.ranks_on(node())) {
    if (is_starting_ || running_.contains(rank)) slots.insert(slots_[map_.local_rank(rank)]);
  }
  return slots;
}

bool LocalWorld::is_busy() const { return std::ranges::any_of(front_ends_, &FrontEnd::is_busy); }

}  // namespace xrun
