#include "launcher/membership/recruiter.hpp"

#include <algorithm>

#include "common/text/text.hpp"
#include "launcher/membership/elastic_plan.hpp"
#include "launcher/plan/torchrun_plan.hpp"

namespace xrun {

Recruiter::Recruiter(const EventLoop& loop, const Options& options, const Environment& environment,
                     Roster& roster, std::string job_id, Handlers handlers)
    : loop_(loop),
      options_(options),
      environment_(environment),
      roster_(roster),
      job_id_(std::move(job_id)),
      handlers_(std::move(handlers)),
      timers_(loop),
      pool_(options, std::bind_front(&TimerSet::after, &timers_), [this] { recruit_soon(); }),
      next_round_(loop) {}

void Recruiter::begin(const Plan& first) {
  is_open_ = first.may_grow;
  if (!is_open_) return;
  recruit_soon();
  if (!first.commands.empty()) return;
  std::vector<Host> hosts = first.allocation.hosts;
  for (const Spare& spare : first.spares) hosts.push_back(spare.host);
  hosts = with_usable_slots(std::move(hosts), options_);
  for (int node = 0; node < first.ranks.nodes(); ++node)
    hosts[node].slots = std::max(hosts[node].slots, first.ranks.local_size(node));
  pool_.list(std::move(hosts));
  if (!options_.membership.discovery_script) return;
  const auto on_failure = [this](const Error& error) {
    if (std::exchange(discovery_failure_, error.what()) != error.what())
      handlers_.say(fmt::format("{}; keeping the hosts that it listed last", error.what()));
  };
  discovery_.emplace(
      loop_, options_, environment_, HostDiscovery::time_between_runs,
      HostDiscovery::Handlers{std::bind_front(&Recruiter::take_hosts, this), on_failure});
}

void Recruiter::take_hosts(std::vector<Host> hosts) {
  discovery_failure_.clear();
  pool_.list(std::move(hosts));
  for (const AgentId id : roster_.those(&Roster::Agent::is_fit)) {
    const Host& host = roster_[id].host;
    if (pool_.lists(host.name, host.slots)) continue;
    handlers_.on_withdrawn(id, fmt::format("--host-discovery-script has stopped listing {} with {}",
                                           host.name, count_of(host.slots, "slot")));
  }
  recruit_soon();
}

void Recruiter::take_latecomer(JoinRequest request, std::unique_ptr<Link> link) {
  if (pool_.is_left_out(request.host))
    handlers_.say(fmt::format("{} asks to join, but is left out for a while", request.host));
  const auto entry = latecomers_.insert(latecomers_.end(), {std::move(request), std::move(link)});
  entry->link->receive(reject_unexpected,
                       [this, entry](const std::string&) { latecomers_.erase(entry); });
  recruit_soon();
}

void Recruiter::note_departure(AgentId agent, bool has_failed) {
  if (has_failed) pool_.note_failure(roster_[agent].host.name);
  recruit_soon();
}

// Not now, since the roster may be in the middle of a change.
void Recruiter::recruit_soon() {
  if (is_open_) next_round_.start(0s, [this] { recruit(); });
}

void Recruiter::recruit() {
  std::vector<AgentBatch::Newcomer> newcomers = admit_latecomers();
  std::vector<Host> starting;
  starting.reserve(starting_.size());
  for (const auto& [agent, host] : starting_) starting.push_back(host);
  for (const Host& host : pool_.choose(roster_, starting)) newcomers.push_back({host, host.slots});
  if (!newcomers.empty()) start(std::move(newcomers));
}

std::vector<AgentBatch::Newcomer> Recruiter::admit_latecomers() {
  std::vector<AgentBatch::Newcomer> newcomers;
  std::vector<Host> admitted;
  std::erase_if(latecomers_, [&](Latecomer& each) {
    JoinRequest& request = each.request;
    if (pool_.is_left_out(request.host)) return false;
    const Host& host =
        admitted.emplace_back(Host{unused_name(request.host, admitted), request.ranks});
    newcomers.push_back({host, request.ranks, std::move(request.command), std::move(each.link)});
    return true;
  });
  return newcomers;
}

std::string Recruiter::unused_name(const std::string& host, const std::vector<Host>& others) const {
  std::set<std::string> used;
  for (const AgentId id : roster_.those(&Roster::Agent::is_fit)) used.insert(roster_[id].host.name);
  for (const auto& [agent, other] : starting_) used.insert(other.name);
  for (const Host& other : others) used.insert(other.name);
  return unique_node_name(host, used);
}

// Only a host that is still there can be the witness.
Plan Recruiter::living_plan() const {
  const Plan& current = handlers_.current_plan();
  Plan plan{.scheduler = current.scheduler,
            .may_grow = true,
            .remote_shell = current.remote_shell,
            .agent_path = current.agent_path,
            .launch = current.launch};
  for (const AgentId id : roster_.those(&Roster::Agent::is_present)) {
    plan.nodes.push_back(roster_[id].host);
    plan.routes.push_back(roster_[id].route);
    plan.is_here.push_back(roster_[id].is_here);
  }
  return plan;
}

void Recruiter::start(std::vector<AgentBatch::Newcomer> newcomers) {
  const int count = static_cast<int>(newcomers.size());
  AgentBatch& batch =
      batches_.emplace_back(loop_, options_, environment_, job_id_, roster_.reserve(count + 1));
  for (int i = 0; i < count; ++i) starting_[batch.agent_of(i + 1)] = newcomers[i].host;
  batch.start(living_plan(), std::move(newcomers),
              {.say = handlers_.say,
               .on_failure = std::bind_front(&Recruiter::fail_batch, this, std::ref(batch)),
               .on_ready = std::bind_front(&Recruiter::enrol, this, std::ref(batch)),
               .on_left_out = std::bind_front(&Recruiter::turn_down, this, std::ref(batch))});
  if (Members* members = batch.members()) members->listen(batch.plan(), handlers_.members);
}

void Recruiter::enrol(AgentBatch& batch, StartedAgents started) {
  if (started.links.empty()) return fail_batch(batch, {});
  if (batch.has_jobs_witness()) {
    if (const auto fault = learn_witness(started.launch.nodes.front()))
      return fail_batch(batch, *fault);
  }
  for (const auto& [id, link] : started.links) {
    const int node = batch.node_of(id).value();
    Roster::Agent& agent = roster_.enrol(id, batch.plan(), node);
    agent.address = started.launch.nodes[node];
    agent.ports = started.ports[node];
    starting_.erase(id);
    if (!options_.verbose) continue;
    handlers_.say(fmt::format("{}: agent started, address {} on {}", agent.host.name,
                              agent.address.address.text(), agent.address.interface));
  }
  handlers_.on_arrived(std::move(started.links));
}

// Returns why the newcomers cannot be used, if they share another network with it than the job's.
std::optional<Diagnostic> Recruiter::learn_witness(const NodeAddress& proved) {
  for (const AgentId id : roster_.those(&Roster::Agent::is_present)) {
    NodeAddress& known = roster_[id].address;
    // A job that began on one host has known it only by loopback.
    if (known.address.is_loopback()) {
      const std::string host = known.host;
      (known = proved).host = host;
    } else if (known.host == proved.host && known.address != proved.address) {
      return Diagnostic(fmt::format("it reaches {} at {}, but the job uses {}; name one network "
                                    "with --nic",
                                    known.host, proved.address.text(), known.address.text()),
                        Cause::unreachable);
    }
  }
  return std::nullopt;
}

void Recruiter::fail_batch(AgentBatch& batch, const Diagnostic& fault) {
  for (int node = 1; node < std::ssize(batch.plan().nodes); ++node) turn_down(batch, node, fault);
  batch.wind_up(0s, [] {});
}

void Recruiter::turn_down(AgentBatch& batch, int node, const Diagnostic& fault) {
  const auto entry = starting_.extract(batch.agent_of(node));
  if (entry.empty()) return;
  const std::string& name = entry.mapped().name;
  const Duration cooldown = pool_.note_failure(name);
  const std::string text = fmt::format("{} cannot join, and is left out for {}: {}", name,
                                       format_duration(cooldown), fault.text);
  handlers_.say({text, fault.cause});
  if (Members* members = batch.members()) members->dismiss(node, {exit_status::own_failure, text});
  recruit_soon();
}

void Recruiter::dismiss_member(AgentId agent, const JobEnded& ending) {
  for (AgentBatch& batch : batches_) {
    const std::optional<int> node = batch.node_of(agent);
    if (node && batch.members() != nullptr) batch.members()->dismiss(*node, ending);
  }
}

void Recruiter::close(const JobEnded& ending) {
  is_open_ = false;
  next_round_.cancel();
  discovery_.reset();
  for (const Latecomer& each : std::exchange(latecomers_, {})) each.link->send(encode(ending));
  for (AgentBatch& batch : batches_) {
    if (Members* members = batch.members()) members->dismiss(ending);
  }
}

void Recruiter::wind_up(Duration timeout, const Callback& on_done) {
  const Callback count_one = after_calls(batches_.size() + 1, on_done);
  for (AgentBatch& batch : batches_) batch.wind_up(batch.is_starting() ? 0s : timeout, count_one);
  count_one();
}

}  // namespace xrun
