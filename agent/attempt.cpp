#include "agent/attempt.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "agent/node_command.hpp"
#include "common/error.hpp"
#include "rendezvous/protocol/mpi_messages.hpp"

namespace xrun {
namespace {

constexpr int looks_for_remains = 250;
constexpr Duration time_between_looks = 20ms;
constexpr Duration time_between_retirements = 5ms;

}  // namespace

Attempt::Attempt(Context context, Assignment assignment, Launch launch)
    : context_(std::move(context)),
      assignment_(std::move(assignment)),
      launch_(std::move(launch)),
      ranks_(context_.loop, launch_.grace, context_.preloader.serve(launch_, node()),
             rank_handlers()),
      next_look_(context_.loop),
      next_retirement_(context_.loop),
      is_held_(launch_.programs.empty()) {
  umask(launch_.umask);
  if (is_held_) return;
  add_world(node(), context_.ticket.job_id, launch_);
  // With one rank there is nobody to cut into a line, so nothing is held back.
  context_.output.pass_fragments(first_world().size() == 1);
}

void Attempt::add_world(int node, const std::string& job_id, Launch launch) {
  const int spawn = launch.spawn;
  LocalWorld::Context context{.loop = context_.loop,
                              .environment = context_.environment,
                              .ticket = context_.ticket,
                              .job_id = job_id,
                              .agent = number_of(context_.agent),
                              .children = context_.children,
                              .to_parent = context_.to_parent,
                              .is_stopping = is_stopping_};
  context.window = context_.output.window().value_or(launch.streams.window);
  // A job that begins on one host has proved only loopback, which would keep its spawns there.
  context.has_unproved_interface =
      launch_.may_add_hosts && launch_.nodes.at(assignment_.node).address.is_loopback();
  context.to_keyboard = context_.to_keyboard;
  context.drain_output = [this, spawn](int rank) { context_.output.drain({rank, spawn}); };
  if (spawn > 0) {
    context.agent = node;
    context.children = 0;
    context.to_parent = [this, spawn](const Frame& frame) {
      context_.to_parent(encode(SpawnFrame{context_.agent, spawn, frame}));
    };
  }
  for (const auto& [number, other] : worlds_) context.slots_in_use.merge(other->slots_in_use());
  Assignment assignment = assignment_;
  assignment.node = node;
  auto world =
      std::make_unique<LocalWorld>(std::move(context), std::move(assignment), std::move(launch));
  world->pause_deadlines(deadlines_are_paused_);
  all_gone_ = false;
  next_look_.cancel();
  (worlds_[spawn] = std::move(world))->start(ranks_);
}

void Attempt::from_parent(const Frame& frame) {
  if (frame.type == Signal::type) return ranks_.signal(decode<Signal>(frame).signal);
  if (frame.type == Stop::type) return stop(decode<Stop>(frame).signal);
  if (frame.type == Hold::type) return hold(decode<Hold>(frame).holds);
  if (frame.type == DeadlinePause::type)
    return pause_deadlines(decode<DeadlinePause>(frame).is_paused);
  first_world().from_parent(frame);
}

void Attempt::pause_deadlines(bool pauses) {
  deadlines_are_paused_ = pauses;
  for (const auto& [spawn, world] : worlds_) world->pause_deadlines(pauses);
}

void Attempt::deliver(const SpawnFrame& addressed) {
  const Frame& frame = addressed.frame;
  if (frame.type == SpawnLaunch::type) {
    auto message = decode<SpawnLaunch>(frame);
    if (is_stopping_) return;
    if (assignment_.command) adopt_command(*assignment_.command, message.launch);
    try {
      add_world(message.node, message.job_id, std::move(message.launch));
    } catch (const Error& error) {  // such as for lack of descriptors
      const Failure failure{error.status(), assignment_.host + ": " + error.what()};
      for (const Frame& news : {encode(failure), encode(SubtreeDone{})})
        context_.to_parent(encode(SpawnFrame{context_.agent, addressed.spawn, news}));
    }
    return;
  }
  const auto found = worlds_.find(addressed.spawn);
  if (found == worlds_.end()) return answer_for_ended_world(addressed);
  if (frame.type == Stop::type) return ranks_.abandon(addressed.spawn);
  if (frame.type == Routed::type) return found->second->deliver(decode<Routed>(frame).frame);
  found->second->from_parent(frame);
}

void Attempt::answer_for_ended_world(const SpawnFrame& addressed) const {
  if (addressed.frame.type != Routed::type) return;
  const Frame frame = decode<Routed>(addressed.frame).frame;
  if (frame.type != ModexRequest::type) return;
  const MpiReply reply{decode<ModexRequest>(frame).caller, MpiReply::Outcome::not_found};
  context_.to_parent(encode(reply));
}

bool Attempt::rank_wrote(RankId rank, Stream stream, std::string_view bytes) {
  // What a rank has left behind may write after its world is gone.
  const auto found = worlds_.find(rank.spawn);
  return found == worlds_.end() || found->second->rank_wrote(rank.rank, stream, bytes);
}

void Attempt::send_last_calls() {
  for (const auto& [spawn, world] : worlds_) world->send_last_calls();
}

void Attempt::stop(int signal, Duration at_most) {
  is_stopping_ = true;
  ranks_.stop(signal, at_most);
  for (const auto& [spawn, world] : worlds_) world->hang_up_debuggers();
  if (is_held_) hold(false);
}

void Attempt::hold(bool holds) {
  is_held_ = holds && !is_stopping_;
  if (is_held_) {
    context_.output.pass_fragments(false);
    context_.to_parent(encode(Hold{true, node()}));
  }
  if (is_over()) context_.on_over();
}

LocalRanks::Handlers Attempt::rank_handlers() {
  return {.on_started =
              [this](RankId rank, pid_t pid, RankPipes pipes) {
                worlds_.at(rank.spawn)->rank_started(rank.rank, pid, std::move(pipes.input));
                const auto add = [&](Stream stream, RankPipes::Output& end) {
                  if (end.fd) context_.output.add(rank, stream, std::move(end.fd), end.is_terminal);
                };
                add(Stream::out, pipes.output);
                add(Stream::err, pipes.errors);
              },
          .on_failure =
              [this](int spawn, int status, const Diagnostic& message) {
                worlds_.at(spawn)->report(status, message);
              },
          .on_start_over =
              [this](int spawn) {
                worlds_.at(spawn)->start_is_over();
                if (spawn > 0) retire_spawned_worlds();
              },
          .on_ended =
              [this](RankId rank, ProcessEnd end) {
                context_.output.drain(rank);
                worlds_.at(rank.spawn)->rank_ended(rank.rank, end);
                if (rank.spawn > 0) retire_spawned_worlds();
              },
          .on_notice =
              [this](const Diagnostic& message) {
                context_.to_parent(encode(Notice{.topic = message.text,
                                                 .text = assignment_.host + ": " + message.text,
                                                 .cause = message.cause}));
              },
          .on_all_gone =
              [this](const std::vector<RankId>& killed, std::vector<std::string> leftovers) {
                context_.output.close_all();
                tell_of_kills(killed, std::move(leftovers));
                look_for_remains(looks_for_remains);
              }};
}

void Attempt::tell_of_kills(const std::vector<RankId>& ranks, std::vector<std::string> leftovers) {
  std::map<int, Killed> by_spawn;
  if (!leftovers.empty()) by_spawn[0].leftovers = std::move(leftovers);
  for (const RankId& rank : ranks) by_spawn[rank.spawn].ranks.push_back(rank.rank);
  for (auto& [spawn, killed] : by_spawn) {
    killed.node = spawn == 0 ? node() : 0;  // it matters only for leftovers
    const Frame frame = encode(killed);
    context_.to_parent(spawn == 0 ? frame : encode(SpawnFrame{context_.agent, spawn, frame}));
  }
}

// A job may spawn thousands of worlds, one after another, and each holds descriptors and threads.
void Attempt::retire_spawned_worlds() {
  next_retirement_.start(time_between_retirements, [this] {
    bool must_look_again = false;
    std::erase_if(worlds_, [&](const auto& each) {
      LocalWorld& world = *each.second;
      if (each.first == 0 || !world.has_ended()) return false;
      must_look_again = must_look_again || world.is_busy();
      if (world.is_busy()) return false;
      world.send_last_calls();
      world.say_goodbye();
      return true;
    });
    if (must_look_again) retire_spawned_worlds();
  });
}

// LocalRanks gives up on what outlives SIGKILL, but another attempt must not start beside that.
// The spawner may need a moment to return, even when nothing is stuck.
void Attempt::look_for_remains(int looks_left) {
  const auto is_starting = [](const auto& each) { return each.second->is_in_spawner(); };
  has_remains_ =
      launch_.may_restart() && (std::ranges::any_of(worlds_, is_starting) || ranks_.has_children());
  if (has_remains_ && looks_left > 0) {
    return next_look_.start(time_between_looks, [=, this] { look_for_remains(looks_left - 1); });
  }
  all_gone_ = true;
  context_.on_over();
}

}  // namespace xrun
