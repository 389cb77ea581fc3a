#include "launcher/startup/startup.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "common/os/random.hpp"
#include "common/os/resource_limits.hpp"
#include "common/text/text.hpp"
#include "rendezvous/protocol/ticket.hpp"
#include "scheduler_adapters/remote_shell/remote_shell_process.hpp"
#include "scheduler_adapters/start/local_starter.hpp"

namespace xrun {
namespace {

constexpr Duration warn_after = 10s;

Ticket make_ticket(const Options& options, const Plan& plan, const Startup::Addition& addition) {
  const bool all_here = !addition.job_is_elsewhere && plan.is_all_here();
  return {.job_id = addition.job_id.empty() ? random_hex(12) : addition.job_id,
          .key = random_bytes(JobKey::bytes),
          .tree = {plan.ranks.nodes(), options.fanout},
          .loopback_only = all_here && (options.nics.empty() || plan.ranks.nodes() == 1),
          .nics = options.nics,
          .ports = options.ports,
          // Half, so that an agent's own account of a dead address beats the bare deadline.
          .dial_timeout = options.start_timeout / 2,
          .heartbeat_timeout = options.heartbeat_timeout,
          .find_gpus = options.gpu_binding != GpuBinding::none,
          .check_gpus = options.gpu_binding != GpuBinding::none && !options.doctor};
}

void check_open_file_limit(const Plan& plan) {
  const int usual = plan.remote_shell == "ssh" ? Starter::usual_open_files_per_host
                                               : RemoteShellProcess::open_files;
  size_t needed = 32;
  for (const Route route : plan.routes) {
    needed +=
        route == Route::scheduler ? plan.scheduler->traits.starter.open_files_per_host : usual;
  }
  const size_t limit = raise_open_file_limit();
  if (needed <= limit) return;
  fail("starting {} takes {} open files, but the hard limit (ulimit -Hn) is {}",
       count_of(plan.ranks.nodes(), "host"), needed, limit);
}

std::string with_advice(const std::string& text, const std::string& advice) {
  return advice.empty() ? text : text + "; " + advice;
}

std::string describe_gpus(const NodeGpus& gpus) {
  return gpus.tokens.empty() ? "no GPU" : "GPUs " + join(gpus.tokens, ",");
}

}  // namespace

Startup::Startup(const EventLoop& loop, const Options& options, const Plan& plan,
                 const Environment& environment, AgentProcesses& agents, Members* members,
                 Handlers handlers, std::optional<Addition> addition)
    : loop_(loop),
      options_(options),
      plan_(plan),
      environment_(environment),
      agents_(agents),
      handlers_(std::move(handlers)),
      addition_(std::move(addition).value_or(Addition{})),
      starters_(start_context(members), *plan.scheduler, options.start_method, options.ssh),
      ticket_(make_ticket(options, plan, addition_)),
      key_(ticket_.job_id, ticket_.key),
      wireup_(plan, ticket_.tree),
      links_(plan.nodes.size()),
      warning_(loop),
      deadline_(loop) {}

void Startup::begin() {
  check_open_file_limit(plan_);
  if (options_.start_timeout > 0s) {
    deadline_.start(options_.start_timeout, [this] {
      WaitReport wait = current_wait();
      wait.waited = options_.start_timeout;
      wait.setting = "--start-timeout";
      fail_start(exit_status::deadline, {wait.as_failure(), cause_of_delay()});
    });
  }
  warning_.start(warn_after, [this] {
    handlers_.say({current_wait().as_warning(), Cause::still_waiting});
  });
  const bool may_have_orphans = handlers_.on_orphan && plan_.ranks.nodes() > options_.fanout;
  if (may_have_orphans || std::ranges::count(plan_.routes, Route::local) < plan_.ranks.nodes())
    open_listener();
  agents_.on_agent_gone(std::bind_front(&Startup::agent_gone, this));
  start_agents();
}

void Startup::start_agents() {
  if (!addition_.witness_path.empty()) {
    witness_context_.emplace(start_context(nullptr)).agent_path = addition_.witness_path;
    witness_starter_ = make_local_starter(*witness_context_);
    witness_starter_->start({0});
  }
  starters_.start(plan_.routes, witness_starter_ ? 1 : 0);
}

Starter& Startup::starter_of(int node) const {
  return node == 0 && witness_starter_ ? *witness_starter_ : starters_.of(plan_.routes[node]);
}

// A login node often has neither the network that --nic names nor a route to it.
bool Startup::may_lack_nics(std::optional<int> node) const {
  return node == 0 && addition_.has_stand_in && !options_.nics.empty();
}

StartContext Startup::start_context(Members* members) {
  return {.loop = loop_,
          .environment = environment_,
          .hosts = plan_.nodes,
          .agent_path = plan_.agent_path,
          .start_timeout = options_.start_timeout,
          .processes = agents_,
          .write_ticket = std::bind_front(&Startup::ticket_for, this),
          .on_local_agent = std::bind_front(&Startup::admit_local, this),
          .say =
              [this](const Diagnostic& notice) {
                if (!closed_) handlers_.say(notice);
              },
          .srun_arguments = options_.srun_arguments,
          .survives_lost_hosts = plan_.launch.is_elastic(),
          .make_joined_starter = std::bind_front(&Members::make_starter, members)};
}

void Startup::open_listener() {
  listener_.emplace(loop_, key_, root_node, ticket_.loopback_only, options_.ports,
                    std::bind_front(&Startup::check_in, this));
  std::vector<Interface> candidates = {loopback_interface()};
  if (!ticket_.loopback_only) {
    // A login node often lacks the network that --nic names for the workers.
    const std::vector<Interface> all = list_interfaces();
    candidates = select_interfaces(all, options_.nics);
    if (candidates.empty()) candidates = select_interfaces(all, {});
  }
  // Every agent may call at once, at each of our addresses.
  listener_->expect_callers(plan_.nodes.size() * candidates.size());
  ticket_.root = {root_node, this_host_name(), listener_->port(), std::move(candidates)};
}

std::string Startup::ticket_for(std::optional<int> node, Route route) const {
  Ticket ticket = ticket_;
  ticket.node = node;
  if (may_lack_nics(node)) ticket.nics.clear();
  if (route == Route::local) ticket.root.reset();
  if (route == Route::ssh) ticket.limits = soft_limits_to_forward();
  ticket.has_member = route == Route::joined;
  return write_ticket(ticket);
}

void Startup::admit_local(Fd socket) {
  std::unique_ptr<Link>& link =
      local_callers_.emplace_back(std::make_unique<Link>(loop_, std::move(socket)));
  // If it closes first, its process has more to say than the link.
  link->receive([this, &link](const Frame& frame) { check_in(link, frame); }, [](const auto&) {});
}

void Startup::check_in(std::unique_ptr<Link>& link, const Frame& frame) {
  if (closed_ && handlers_.on_orphan)
    return handlers_.on_orphan(decode<Attach>(frame).agent, std::move(link));
  auto message = decode<CheckIn>(frame);
  const int node =
      message.node ? *message.node : starters_.node_named(message.name_in_scheduler).value_or(-1);
  wireup_.check_in(node, std::move(message));
  starter_of(node).agent_checked_in(node);
  links_[node] = std::move(link);
  links_[node]->keep_heartbeat(options_.heartbeat_timeout, Link::Peer::child);
  links_[node]->receive(
      std::bind_front(&Startup::from_agent, this, node), [this, node](const std::string& reason) {
        from_agent(node, encode(AgentLost{AgentId{node}, reason, links_[node]->how_it_ended()}));
      });
  if (wireup_.all_checked_in()) assign();
}

void Startup::assign() {
  const auto held_on = [this](int node) { return starter_of(node).gpus_held(node); };
  try {
    for (const Diagnostic& notice : wireup_.settle_gpus(options_, environment_, held_on))
      handlers_.say(notice);
  } catch (const Error& error) {
    return fail_start(error.status(), diagnostic_of(error));
  }
  for (int node = 0; node < plan_.ranks.nodes(); ++node) {
    Assignment assignment = wireup_.assignment(node);
    assignment.agent = agent_of(node);
    if (assignment.parent && handlers_.on_orphan) assignment.adopter = ticket_.root;
    if (may_lack_nics(node)) assignment.probes.clear();
    if (options_.verbose) {
      handlers_.say(fmt::format(
          "{}: agent started by {}, {}", assignment.host,
          plan_.routes[node] == Route::local ? "xrun itself" : agents_.process_of(node).name(),
          describe_gpus(assignment.gpus)));
    }
    links_[node]->send(encode(assignment));
  }
}

void Startup::from_agent(int node, const Frame& frame) {
  if (frame.type == Failure::type) {
    const auto failure = decode<Failure>(frame);
    return fail_start(failure.status, {failure.text, failure.cause});
  }
  if (frame.type == AgentLost::type) {
    const auto lost = decode<AgentLost>(frame);
    return fail_start(exit_status::own_failure,
                      describe_loss(plan_.nodes.at(number_of(lost.agent)), lost));
  }
  try {
    wireup_.take_probe_report(node, decode<ProbeReport>(frame));
  } catch (const Error& error) {
    return fail_start(error.status(), diagnostic_of(error));
  }
  if (wireup_.all_have_probed()) finish();
}

void Startup::finish() {
  const Launch launch = wireup_.launch();
  for (int node = 0; node < plan_.ranks.nodes() && options_.verbose; ++node) {
    const std::span<const int> ranks = plan_.ranks.ranks_on(node);
    handlers_.say(fmt::format("{}: address {} on {}",
                              plan_.name_ranks({ranks.begin(), ranks.end()}),
                              launch.nodes[node].address.text(), launch.nodes[node].interface));
  }
  StartedAgents started{launch, wireup_.ports(), wireup_.has_gpus()};
  for (int node = 0; node < ticket_.tree.child_count(root_node); ++node)
    started.links[agent_of(node)] = std::move(links_[node]);
  handlers_.on_orphan ? stop_waiting() : close();
  handlers_.on_ready(std::move(started));
}

void Startup::agent_gone(const std::vector<int>& nodes, const std::string& how) {
  if (closed_) return;
  std::vector<int> missing;
  std::copy_if(nodes.begin(), nodes.end(), std::back_inserter(missing),
               [this](int node) { return !wireup_.has_checked_in(node); });
  if (missing.empty()) return;  // their links tell
  const std::string text = with_last_words(
      fmt::format("cannot start the agent on {}: {}", plan_.name_nodes(missing), how),
      missing.front());
  fail_start(exit_status::own_failure,
             {with_advice(text, starter_of(missing.front()).advice_on_failure()),
              agents_.process_of(missing.front()).cause()});
}

int Startup::agents_up() const {
  const int missing = wireup_.all_checked_in() ? 0 : static_cast<int>(wireup_.awaited().size());
  return plan_.ranks.nodes() - missing;
}

WaitReport Startup::current_wait() const {
  const std::vector<int> awaited = wireup_.awaited();
  const std::string hosts = plan_.name_nodes(awaited);
  if (wireup_.all_checked_in()) return {hosts, WaitReport::Until::it_does, "reach the other hosts"};
  const int node = awaited.front();
  return {.awaited = agents_.process_of(node).name(),
          .until = WaitReport::Until::it_does,
          .call = with_last_words("start the agent on " + hosts, node),
          .detail = starter_of(node).advice_on_delay()};
}

std::string Startup::with_last_words(std::string text, int node) const {
  const std::string last_words = agents_.process_of(node).last_words();
  if (!last_words.empty()) text += ": " + last_words;
  return text;
}

Cause Startup::cause_of_delay() const {
  const Cause known = wireup_.all_checked_in()
                          ? Cause::other
                          : agents_.process_of(wireup_.awaited().front()).cause();
  return known != Cause::other ? known : Cause::host_down;
}

void Startup::fail_start(int status, const Diagnostic& message) {
  close();
  handlers_.on_failure(status, message);
}

void Startup::stop_waiting() {
  closed_ = true;
  warning_.cancel();
  deadline_.cancel();
  links_.clear();
  local_callers_.clear();
}

void Startup::close() {
  stop_waiting();
  handlers_.on_orphan = nullptr;
  // Not now, because the listener may be the one calling.
  loop_.post([this] { listener_.reset(); });
}

}  // namespace xrun
