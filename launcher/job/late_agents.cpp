#include "launcher/job/late_agents.hpp"

#include <algorithm>
#include <csignal>
#include <numeric>
#include <optional>

#include "common/error.hpp"
#include "common/net/socket.hpp"
#include "launcher/diagnosis/kill_tally.hpp"
#include "launcher/plan/this_machine.hpp"
#include "rendezvous/net/address_choice.hpp"
#include "rendezvous/protocol/silence.hpp"
#include "scheduler_adapters/start_options.hpp"

namespace xrun {
namespace {

constexpr Duration time_for_late_agents_to_end = 10s;

// An address is proved by another host's probe. So a host of the running job takes part as node 0,
// with a second agent that is dismissed afterwards. A scheduler may not allow that second one, and
// this machine then stands in.
struct Witness {
  Host host;
  Route route = Route::local;
  bool is_first_host = false;
  bool runs_jobs_agent = false;  // --agent-path may exist only in a container, or on the workers
};

Witness choose_witness(const Plan& job) {
  const auto here = std::ranges::find(job.is_here, true);
  if (here != job.is_here.end()) {
    const auto node = here - job.is_here.begin();
    return {job.nodes[node], Route::local, true, job.routes[node] == Route::local};
  }
  if (job.routes[0] == Route::ssh) return {job.nodes[0], Route::ssh, true, true};
  return {{this_host_name()}};
}

Startup::Addition describe_addition(const Plan& job, const Witness& witness) {
  return {.witness_path = witness.runs_jobs_agent ? "" : agent_beside_this_program(),
          .has_stand_in = !witness.is_first_host,
          .job_is_elsewhere = !job.is_all_here()};
}

Plan plan_batch(const Plan& job, const Witness& witness, const std::vector<Host>& hosts,
                const Options& options, const Environment& environment) {
  ThisMachine here(environment);
  const auto is_here = [&](const Host& host) { return here.is(host); };
  Plan plan{.scheduler = job.scheduler,
            .nodes = {witness.host},
            .routes = {witness.route},
            .is_here = {witness.route == Route::local},
            .remote_shell = job.remote_shell,
            .agent_path = job.agent_path,
            .launch = job.launch};
  const std::vector<Route> routes =
      choose_routes_for(hosts, {options.start_method, options.ssh, options.srun_arguments},
                        environment, is_here)
          .routes;
  for (size_t i = 0; i < hosts.size(); ++i) {
    plan.nodes.push_back(hosts[i]);
    plan.routes.push_back(routes[i]);
    plan.is_here.push_back(routes[i] == Route::local || is_here(hosts[i]));
  }
  std::vector<int> one_each(plan.nodes.size());
  std::iota(one_each.begin(), one_each.end(), 0);
  plan.ranks = RankMap(std::move(one_each));
  plan.launch.tf_config = false;
  return plan;
}

}  // namespace

struct LateAgents::Batch {
  enum class Phase { starting, running, ending, over };

  Options options;
  Plan plan;
  bool has_first_host = false;
  SpawnedWorlds::OnNewAgents on_done;
  std::optional<AgentProcesses> processes;
  std::optional<Startup> startup;
  std::optional<ChildLinks> links;
  Phase phase = Phase::starting;
};

LateAgents::LateAgents(const EventLoop& loop, const Options& options,
                       const Environment& environment, Console& console, Handlers handlers)
    : loop_(loop),
      options_(options),
      environment_(environment),
      console_(console),
      handlers_(std::move(handlers)) {}

LateAgents::~LateAgents() = default;

void LateAgents::start(const Plan& job, const std::vector<Host>& hosts,
                       SpawnedWorlds::OnNewAgents on_done) {
  Batch& batch = *batches_.emplace_back(std::make_unique<Batch>());
  batch.on_done = std::move(on_done);
  batch.options = options_;
  batch.options.fanout = static_cast<int>(hosts.size()) + 1;
  batch.options.verbose = false;  // it would speak of ranks that do not exist
  const auto give_up = [this, &batch](int /*status*/, const Diagnostic& message) {
    if (batch.phase != Batch::Phase::starting) return;
    wind_up(batch, 0s);
    batch.on_done({.failure = message});
  };
  const auto say = [this](const Diagnostic& message) {
    if (message.cause != Cause::gpus_unused) console_.say(message);
  };
  try {
    const Witness witness = choose_witness(job);
    batch.has_first_host = witness.is_first_host;
    batch.processes.emplace(loop_);
    batch.plan = plan_batch(job, witness, hosts, options_, environment_);
    const Startup::Addition addition = describe_addition(job, witness);
    // This machine would reach itself at any address, even a containers' bridge.
    if (addition.job_is_elsewhere && batch.plan.is_all_here() && options_.nics.empty())
      batch.options.nics = {likeliest_interface(list_interfaces())};
    batch.startup.emplace(
        loop_, batch.options, batch.plan, environment_, *batch.processes, nullptr,
        Startup::Handlers{.say = say,
                          .on_failure = give_up,
                          .on_ready = std::bind_front(&LateAgents::adopt, this, std::ref(batch))},
        addition);
    batch.startup->begin();
  } catch (const Error& error) {
    loop_.post(std::bind_front(give_up, error.status(), diagnostic_of(error)));
  }
}

void LateAgents::adopt(Batch& batch, const Launch& wired,
                       std::vector<std::unique_ptr<Link>> links) {
  batch.phase = Batch::Phase::running;
  const auto on_fewer = [this, &batch] {
    if (batch.links->empty()) wind_up(batch, time_for_late_agents_to_end);
  };
  batch.links.emplace(
      TreeShape{batch.plan.ranks.nodes(), batch.options.fanout}, root_node,
      ChildLinks::Handlers{std::bind_front(&LateAgents::from_agent, this, std::ref(batch)),
                           on_fewer});
  NewAgents result;
  if (batch.has_first_host) result.address_of_first_host = wired.nodes.front();
  for (int node = 1; node < std::ssize(links); ++node) {
    batch.links->add(node, std::move(links[node]));
    agents_.emplace_back(&batch, node);
    result.agents.push_back(-static_cast<int>(agents_.size()));
    result.addresses.push_back(wired.nodes[node]);
    if (!options_.verbose) continue;
    console_.say(fmt::format("{}: agent started for a spawn, address {} on {}",
                             wired.nodes[node].host, wired.nodes[node].address.text(),
                             wired.nodes[node].interface));
  }
  batch.links->broadcast(
      encode(Launch{.attempt = wired.attempt, .umask = wired.umask, .grace = wired.grace}));
  batch.on_done(result);
}

void LateAgents::from_agent(Batch& batch, int agent, Frame frame) {
  const std::string host = batch.plan.name_nodes({agent});
  switch (frame.type) {
    case Output::type: {
      handlers_.on_output();
      const int64_t cost = output_cost(frame);
      return console_.show(take_output(std::move(frame)),
                           [&batch, agent, cost] { batch.links->return_credit(agent, cost); });
    }
    case AgentLost::type: {
      const auto lost = decode<AgentLost>(frame);
      return handlers_.on_loss(exit_status::own_failure,
                               {batch.plan.describe_loss(lost), lost.cause()});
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
      tally.add({.node = agent, .leftovers = decode<Killed>(frame).leftovers});
      for (const std::string& line : tally.describe(batch.plan, SIGTERM)) console_.say(line);
      return;
    }
    default: return handlers_.on_frame(std::move(frame));
  }
}

void LateAgents::send(SpawnFrame message) {
  const auto [batch, number] = agents_.at(-1 - message.agent);
  message.agent = number;
  batch->links->send_toward(number, encode(message));
}

void LateAgents::broadcast(const Frame& frame) {
  if (frame.type != Signal::type && frame.type != Stop::type && frame.type != Hold::type) return;
  for (const auto& batch : batches_) {
    if (batch->phase == Batch::Phase::running) batch->links->broadcast(frame);
    if (batch->phase == Batch::Phase::starting && frame.type == Stop::type) wind_up(*batch, 0s);
  }
}

void LateAgents::wind_up(Batch& batch, Duration timeout) {
  batch.phase = Batch::Phase::ending;
  if (batch.startup) batch.startup->close();
  batch.processes->wind_up(timeout, [this, &batch] {
    // Not now, because that may end the attempt whose business this is.
    loop_.post([this, &batch] {
      batch.phase = Batch::Phase::over;
      handlers_.on_fewer();
    });
  });
}

bool LateAgents::any() const {
  return std::ranges::any_of(batches_,
                             [](const auto& batch) { return batch->phase != Batch::Phase::over; });
}

}  // namespace xrun
