#include "launcher/job/late_agents.hpp"

#include <algorithm>
#include <csignal>

#include "common/error.hpp"
#include "launcher/diagnosis/kill_tally.hpp"
#include "rendezvous/protocol/silence.hpp"

namespace xrun {
namespace {

constexpr Duration time_for_late_agents_to_end = 10s;

}  // namespace

LateAgents::LateAgents(const EventLoop& loop, const Options& options,
                       const Environment& environment, Console& console, Handlers handlers)
    : loop_(loop),
      options_(options),
      environment_(environment),
      console_(console),
      handlers_(std::move(handlers)) {}

void LateAgents::start(const Plan& job, Roster& roster, const std::vector<Host>& hosts,
                       SpawnedWorlds::OnNewAgents on_done) {
  Batch& batch = batches_.emplace_back();
  batch.on_done = std::move(on_done);
  std::vector<AgentBatch::Newcomer> newcomers;
  newcomers.reserve(hosts.size());
  for (const Host& host : hosts) newcomers.push_back({host});
  const auto give_up = [this, &batch](const Diagnostic& message) {
    wind_up(batch, 0s);
    batch.on_done({.failure = message});
  };
  const AgentId first = roster.reserve(static_cast<int>(hosts.size()) + 1);
  batch.agents.emplace(loop_, options_, environment_, "", first)
      .start(job, std::move(newcomers),
             {.say = std::bind_front(&Console::say, &console_),
              .on_failure = give_up,
              .on_ready = std::bind_front(&LateAgents::adopt, this, std::ref(batch))});
}

void LateAgents::adopt(Batch& batch, StartedAgents started) {
  const Launch& wired = started.launch;
  const auto on_fewer = [this, &batch] {
    if (batch.links->empty()) wind_up(batch, time_for_late_agents_to_end);
  };
  batch.links.emplace(
      TreeShape{}, ChildLinks::Handlers{
                       std::bind_front(&LateAgents::from_agent, this, std::ref(batch)), on_fewer});
  NewAgents result;
  if (batch.agents->has_jobs_witness()) result.address_of_first_host = wired.nodes.front();
  Launch held{.attempt = wired.attempt,
              .umask = wired.umask,
              .grace = wired.grace,
              .agents = {batch.agents->agent_of(0)}};
  for (auto& [agent, link] : started.links) {
    const int node = batch.agents->node_of(agent).value();
    batch.links->add(agent, std::move(link));
    held.agents.push_back(agent);
    result.agents.push_back(agent);
    result.addresses.push_back(wired.nodes[node]);
    if (!options_.verbose) continue;
    console_.say(fmt::format("{}: agent started for a spawn, address {} on {}",
                             wired.nodes[node].host, wired.nodes[node].address.text(),
                             wired.nodes[node].interface));
  }
  batch.links->broadcast(encode(held));
  batch.on_done(result);
}

void LateAgents::from_agent(Batch& batch, AgentId agent, Frame frame) {
  const Plan& plan = batch.agents->plan();
  const int node = batch.agents->node_of(agent).value();
  const std::string host = plan.name_nodes({node});
  switch (frame.type) {
    case Output::type: {
      handlers_.on_output();
      const int64_t cost = output_cost(frame);
      return console_.show(take_output(std::move(frame)),
                           [&batch, agent, cost] { batch.links->return_credit(agent, cost); });
    }
    case AgentLost::type: {
      const auto lost = decode<AgentLost>(frame);
      return handlers_.on_loss(exit_status::own_failure, describe_loss(plan.nodes[node], lost));
    }
    case AgentSignalled::type: {
      const int signal = decode<AgentSignalled>(frame).signal;
      return handlers_.on_loss(
          exit_status::signal_base + signal,
          fmt::format("the agent on {} received {}", host, signal_name(signal)));
    }
    case ChildSilent::type:
      return console_.say(fmt::format("the agent on {} has been silent for {}", host,
                                      format_duration(ChildSilent::after)));
    case Killed::type: {
      KillTally tally;
      tally.add({.node = node, .leftovers = decode<Killed>(frame).leftovers});
      for (const std::string& line : tally.describe(plan, SIGTERM)) console_.say(line);
      return;
    }
    default: return handlers_.on_frame(std::move(frame));
  }
}

bool LateAgents::send(AgentId agent, const Frame& frame) {
  const auto batch = std::ranges::find_if(
      batches_, [=](const Batch& each) { return each.agents->node_of(agent).has_value(); });
  if (batch == batches_.end()) return false;
  batch->links->send_toward(agent, frame);
  return true;
}

void LateAgents::broadcast(const Frame& frame) {
  if (frame.type != Signal::type && frame.type != Stop::type && frame.type != Hold::type &&
      frame.type != Resize::type && frame.type != MessageType::deadline_pause) {
    return;
  }
  for (Batch& batch : batches_) {
    if (batch.links) batch.links->broadcast(frame);
    if (batch.agents->is_starting() && frame.type == Stop::type) wind_up(batch, 0s);
  }
}

void LateAgents::wind_up(Batch& batch, Duration timeout) {
  batch.agents->wind_up(timeout, [this, &batch] {
    // Not now, because that may end the attempt whose business this is.
    loop_.post([this, &batch] {
      batch.is_over = true;
      handlers_.on_fewer();
    });
  });
}

bool LateAgents::any() const { return !std::ranges::all_of(batches_, &Batch::is_over); }

}  // namespace xrun
