#include "agent/attempt.hpp"

#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>

#include "agent/binding/cpu_binding.hpp"
#include "agent/binding/gpus.hpp"
#include "agent/binding/rank_binding.hpp"
#include "agent/frontends/frameworks/front_ends.hpp"
#include "agent/frontends/frameworks/rank_hooks.hpp"
#include "agent/frontends/mpi/mpi_front_end.hpp"
#include "agent/frontends/mpi/mpi_variables.hpp"
#include "agent/rank_environment.hpp"
#include "common/error.hpp"

namespace xrun {
namespace {

constexpr int looks_for_remains = 250;
constexpr Duration time_between_looks = 20ms;

bool has_children() {
  siginfo_t ignored{};
  return waitid(P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT) == 0;
}

}  // namespace

Attempt::Attempt(Context context, Assignment assignment, Launch launch)
    : context_(std::move(context)),
      assignment_(std::move(assignment)),
      launch_(std::move(launch)),
      map_(RankMap::from_blocks(launch_.rank_map)),
      oversubscribed_(map_.local_size(node()) > usable_cpu_count()),
      timers_(context_.loop),
      relay_(context_.agent, context_.children,
             {context_.to_parent, std::bind_front(&TimerSet::after, &timers_)}),
      next_look_(context_.loop) {
  umask(launch_.umask);
  open_sockets();
  if (launch_.input_rank && map_.node_of(*launch_.input_rank) == node()) {
    input_.emplace(context_.loop, [this] { context_.to_parent(encode(InputWanted{})); });
  }
  // With one rank there is nobody to cut into a line, so nothing is held back.
  if (map_.size() == 1) context_.output.pass_fragments();
  start_ranks();
}

void Attempt::from_parent(const Frame& frame) {
  if (frame.type == Signal::type) return ranks_->signal(decode<Signal>(frame).signal);
  if (frame.type == Stop::type) {
    is_stopping_ = true;
    return ranks_->stop(decode<Stop>(frame).signal);
  }
  if (frame.type == StatusQuery::type) return inspector_->answer(decode<StatusQuery>(frame));
  if (frame.type == CallQuery::type) {
    const auto query = decode<CallQuery>(frame);
    relay_.begin(query);
    return inspector_->answer(query, std::bind_front(&CallRelay::answer, &relay_, query.id));
  }
  if (!server_->rendezvous().from_parent(frame)) reject_unexpected(frame);
}

void Attempt::deliver(const Frame& frame) {
  if (server_->rendezvous().from_root(frame)) return;
  for (const auto& front_end : front_ends_) {
    if (front_end->receive(frame)) return;
  }
  reject_unexpected(frame);
}

void Attempt::feed_input(std::string bytes) {
  if (input_) input_->feed(std::move(bytes));
}

void Attempt::rank_wrote(int rank, Stream stream, std::string_view bytes) {
  inspector_->rank_wrote(rank, stream, bytes);
}

void Attempt::open_sockets() {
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
      std::vector<int>(own_ranks.begin(), own_ranks.end()), context_.children, context_.to_parent,
      [this](int rank) { inspector_->rank_joined(rank); },
      [this] { report(exit_status::own_failure, "cannot accept a rank: " + errno_text(EMFILE)); });

  // MPI's complaints about peers that xrun is ending would come last, and name a victim.
  const auto to_parent = [this](const Frame& frame) {
    if (frame.type != Notice::type || !is_stopping_) context_.to_parent(frame);
  };
  const FrontEnd::Context context{context_.loop,          launch_,  map_, node(),
                                  context_.ticket.job_id, to_parent};
  front_ends_.push_back(make_mpi_front_end(context, server_->rendezvous().mpi_fences()));
  add_framework_front_ends(context, front_ends_);
}

void Attempt::start_ranks() {
  std::vector<RankPlan> planned = plan_ranks();
  inspector_.emplace(
      Inspector::Context{
          .loop = context_.loop,
          .launch = launch_,
          .job_id = context_.ticket.job_id,
          .socket_name = server_->socket_name(),
          .job_size = map_.size(),
          .node = node(),
          .phase_of = [this](int rank) { return server_->rendezvous().phase_of(rank); },
          .uses_libxrun = [this] { return server_->has_clients(); },
          .to_parent = context_.to_parent,
          .on_alarm = [this] { relay_.raise_alarm(); }},
      planned);
  ranks_.emplace(context_.loop, launch_.grace, rank_handlers());
  const auto token = std::make_shared<char>();
  spawners_task_ = token;
  ranks_->start(
      std::move(planned),
      [this, token](std::vector<RankPlan>& plans) {
        const NodeAddress& here = launch_.nodes[node()];
        if (launch_.serves_mpi) {
          add_mpi_defaults({here.interface, map_.nodes() == 1, oversubscribed_}, plans);
        }
        const std::vector<std::string> unwatched = add_hooks(launch_, plans);
        const std::vector<std::string> lines =
            finish_binding(launch_, here, assignment_.gpus, plans);
        std::vector<Diagnostic> notices(lines.begin(), lines.end());
        notices.insert(notices.end(), unwatched.begin(), unwatched.end());
        tell_of_binding(plans);
        if (context_.ticket.check_gpus) check_gpus(assignment_.gpus, launch_.attempt, notices);
        return notices;
      },
      launch_.start_timeout);
}

// Runs on the spawner thread.
void Attempt::tell_of_binding(const std::vector<RankPlan>& plans) {
  std::vector<CpuList> cpus;
  cpus.reserve(plans.size());
  for (const RankPlan& plan : plans) cpus.push_back(plan.process.cpus);
  if (std::ranges::all_of(cpus, &CpuList::empty)) return;
  context_.loop.post([this, cpus = std::move(cpus)] {
    for (const auto& front_end : front_ends_) front_end->ranks_bound(cpus);
  });
}

LocalRanks::Handlers Attempt::rank_handlers() {
  return {.on_started =
              [this](int rank, pid_t pid, RankPipes pipes) {
                inspector_->rank_started(rank, pid);
                context_.output.add(rank, Stream::out, std::move(pipes.output));
                context_.output.add(rank, Stream::err, std::move(pipes.errors));
                if (pipes.input) input_->connect(std::move(pipes.input));
              },
          .on_failure = std::bind_front(&Attempt::report, this),
          .on_ended =
              [this](int rank, ProcessEnd end) {
                context_.output.drain(rank);
                inspector_->rank_ended(rank, end);
                for (const auto& each : front_ends_) each->rank_ended(rank);
                context_.to_parent(encode(RankEnded{rank, end}));
              },
          .on_notice =
              [this](const Diagnostic& message) {
                context_.to_parent(encode(Notice{.topic = message.text,
                                                 .text = assignment_.host + ": " + message.text,
                                                 .cause = message.cause}));
              },
          .on_all_gone =
              [this](Killed killed) {
                context_.output.close_all();
                killed.node = node();
                if (!killed.ranks.empty() || !killed.leftovers.empty())
                  context_.to_parent(encode(killed));
                look_for_remains(looks_for_remains);
              }};
}

std::vector<RankPlan> Attempt::plan_ranks() {
  const RankEnvironment environments(context_.environment, launch_, map_, assignment_,
                                     context_.ticket.job_id, server_->socket_name());
  std::vector<RankPlan> plans;
  for (const int rank : map_.ranks_on(node())) {
    const Program& program = launch_.programs[program_of(launch_.programs, rank)];
    plans.push_back({.rank = rank,
                     .process = {.argv = program.argv,
                                 .environment = environments.of(rank),
                                 .directory = launch_.directory},
                     .takes_input = launch_.input_rank == rank});
    apply_own_settings(program, plans.back().process);
    for (const auto& front_end : front_ends_)
      front_end->describe(rank, plans.back().process.environment);
  }
  return plans;
}

// LocalRanks gives up on what outlives SIGKILL, but another attempt must not start beside that.
// The spawner may need a moment to return, even when nothing is stuck.
void Attempt::look_for_remains(int looks_left) {
  has_remains_ = launch_.may_restart() && (!spawners_task_.expired() || has_children());
  if (has_remains_ && looks_left > 0) {
    return next_look_.start(time_between_looks, [=, this] { look_for_remains(looks_left - 1); });
  }
  over_ = true;
  context_.on_over();
}

void Attempt::report(int status, const Diagnostic& message) const {
  context_.to_parent(encode(Failure{
      .status = status, .text = assignment_.host + ": " + message.text, .cause = message.cause}));
}

}  // namespace xrun
