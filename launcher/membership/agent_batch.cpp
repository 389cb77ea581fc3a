#include "launcher/membership/agent_batch.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "common/net/socket.hpp"
#include "launcher/plan/host_routes.hpp"
#include "launcher/plan/this_machine.hpp"
#include "rendezvous/net/address_choice.hpp"

namespace xrun {
namespace {

// A scheduler may not allow a second agent on a host, and this machine then stands in.
struct Witness {
  Host host;
  Route route = Route::local;
  bool is_jobs_host = false;
  bool runs_jobs_agent = false;  // --agent-path may exist only in a container, or on the workers
};

Witness choose_witness(const Plan& job) {
  const auto here = std::ranges::find(job.is_here, true);
  if (here != job.is_here.end()) {
    const auto node = here - job.is_here.begin();
    return {job.nodes[node], Route::local, true, job.routes[node] == Route::local};
  }
  if (!job.nodes.empty() && job.routes[0] == Route::ssh)
    return {job.nodes[0], Route::ssh, true, true};
  return {{this_host_name()}};
}

}  // namespace

AgentBatch::AgentBatch(const EventLoop& loop, const Options& options,
                       const Environment& environment, const std::string& job_id,
                       AgentId first_agent)
    : loop_(loop),
      options_(options),
      environment_(environment),
      addition_{.job_id = job_id, .first_agent = first_agent},
      processes_(loop) {
  options_.verbose = false;  // it would speak of ranks that do not exist
}

void AgentBatch::start(const Plan& job, std::vector<Newcomer> newcomers, Handlers handlers) {
  handlers_ = std::move(handlers);
  Startup::Handlers own{
      .say =
          [this](const Diagnostic& message) {
            if (message.cause != Cause::gpus_unused) handlers_.say(message);
          },
      .on_failure = [this](int /*status*/, const Diagnostic& message) { give_up(message); },
      .on_ready =
          [this](StartedAgents started) {
            end_start();
            started.links.erase(agent_of(0));
            handlers_.on_ready(std::move(started));
          }};
  if (handlers_.on_left_out) own.may_go_without = std::bind_front(&AgentBatch::leave_out, this);
  try {
    plan_start(job, std::move(newcomers));
    startup_.emplace(loop_, options_, plan_, environment_, processes_, members(), std::move(own),
                     addition_);
    startup_->begin();
  } catch (const Error& error) {
    loop_.post([this, message = diagnostic_of(error)] { give_up(message); });
  }
}

void AgentBatch::plan_start(const Plan& job, std::vector<Newcomer> newcomers) {
  const Witness witness = choose_witness(job);
  addition_.witness_path = witness.runs_jobs_agent ? "" : agent_beside_this_program();
  addition_.has_stand_in = !witness.is_jobs_host;
  addition_.job_is_elsewhere = !job.is_all_here();
  options_.fanout = static_cast<int>(newcomers.size()) + 1;
  plan_ = {.scheduler = job.scheduler,
           .nodes = {witness.host},
           .routes = {witness.route},
           .is_here = {witness.route == Route::local},
           .may_grow = job.may_grow,
           .remote_shell = job.remote_shell,
           .agent_path = job.agent_path,
           .launch = job.launch};
  plan_.launch.tf_config = job.launch.tf_config && job.may_grow;

  std::vector<int> node_of_rank = {0};
  std::vector<std::unique_ptr<Link>> links(1);
  for (Newcomer& newcomer : newcomers) {
    node_of_rank.insert(node_of_rank.end(), newcomer.ranks, static_cast<int>(plan_.nodes.size()));
    plan_.nodes.push_back(newcomer.host);
    links.push_back(std::move(newcomer.member));
  }
  plan_.ranks = RankMap(std::move(node_of_rank));
  if (newcomers.front().command) {
    members_.emplace(loop_, std::move(links));
    plan_.commands = {NodeCommand{}};
    for (const Newcomer& newcomer : newcomers) plan_.commands.push_back(newcomer.command.value());
    plan_.routes.resize(plan_.nodes.size(), Route::joined);
    plan_.is_here.resize(plan_.nodes.size(), false);
    return;
  }
  const HostRoutes choice =
      route_hosts({plan_.nodes.begin() + 1, plan_.nodes.end()}, options_, environment_);
  std::ranges::copy(choice.routes, std::back_inserter(plan_.routes));
  std::ranges::copy(choice.is_here, std::back_inserter(plan_.is_here));
  // This machine would reach itself at any address, even a containers' bridge.
  if (addition_.job_is_elsewhere && plan_.is_all_here() && options_.nics.empty())
    options_.nics = {likeliest_interface(list_interfaces())};
}

bool AgentBatch::leave_out(const std::vector<int>& nodes, const Diagnostic& fault) const {
  if (std::ranges::count(nodes, 0) > 0) return false;
  for (const int node : nodes) handlers_.on_left_out(node, fault);
  return true;
}

void AgentBatch::give_up(const Diagnostic& message) {
  if (!is_starting_) return;
  end_start();
  handlers_.on_failure(message);
}

// A host that keeps failing costs a batch each time, and the launch is most of one.
void AgentBatch::end_start() {
  is_starting_ = false;
  plan_.launch = {};
}

void AgentBatch::wind_up(Duration timeout, Callback on_done) {
  is_starting_ = false;
  if (startup_) startup_->close();
  processes_.wind_up(timeout, std::move(on_done));
}

std::optional<int> AgentBatch::node_of(AgentId agent) const {
  const int node = number_of(agent) - number_of(addition_.first_agent);
  return node > 0 && node < std::ssize(plan_.nodes) ? std::optional(node) : std::nullopt;
}

}  // namespace xrun
